"""`utgen.report`: the study's findings, and the page that shows them."""

from dataclasses import dataclass
from pathlib import Path

import jinja2

from utgen.commands.evaluate import first
from utgen.cores.subject import ModelLike, Subject
from utgen.reporting import charts, pondering
from utgen.reporting.study import Study, spread
from utgen.synthesis import parts
from utgen_golden.formats.samples import read_answers
from utgen_golden.reference.model import Model
from utgen_support.output import PathLike, require_replaceable_file, write_file
from utgen_support.progress import stage

MARK = '<meta name="generator" content="utgen report">'
SAMPLES, MAPPED_SAMPLES = 8, 2
MOST_STEP_COLUMNS = 12


@dataclass(frozen=True)
class Report:
    """The page's headline figures. The accuracies are None without pairs, and cycles are for each input."""

    page: Path
    inputs: int
    float_accuracy: float | None
    integer_accuracy: float | None
    agreement: float  # the share of inputs for which the two models give the same tokens
    worst_tensor: str
    worst_error: float
    saturations: dict[str, int]
    cycles: float
    cycles_without_buffer: float
    cycles_without_halting: float
    findings: list[str]


def report(
    model: ModelLike,
    pairs: PathLike | None = None,
    *,
    output: PathLike = "report.html",
    ids: bool = False,
    lanes: int | None = None,
    limit: int = 500,
) -> Report:
    """Write a self-contained HTML page from at most `limit` inputs of `pairs` or of the model's samples."""
    subject = Subject(model)
    require_replaceable_file(output, MARK)
    answers = None if pairs is None else first(limit, read_answers(pairs, subject.model, ids))
    inputs = list(answers or first(limit, {tuple(sample): [] for sample in subject.samples(max(limit, 1))}))
    study = Study(subject, subject.design(lanes), inputs, answers)
    error, tensor, _ = study.fidelity.worst
    result = Report(
        page=Path(output),
        inputs=len(inputs),
        float_accuracy=study.float_score.sequences if answers else None,
        integer_accuracy=study.integer_score.sequences if answers else None,
        agreement=study.agreement,
        worst_tensor=tensor,
        worst_error=error,
        saturations=study.fidelity.saturations,
        cycles=study.cycles,
        cycles_without_buffer=study.without_buffer,
        cycles_without_halting=study.without_halting,
        findings=_findings(study),
    )
    name = "a model" if isinstance(model, Model) else Path(model).resolve().name
    origin = (
        Path(pairs).name if pairs else "the calibration inputs" if subject.model.calibration else "random ids"
    )
    with stage("Drawing the page"):
        write_file(output, _render(study, result.findings, name, origin), mark=MARK)
    return result


def _findings(study: Study) -> list[str]:
    error, tensor, step = study.fidelity.worst
    same = f"The integer model gives the float model's tokens for {study.agreement:.1%} of the inputs."
    if study.has_answers:
        same = (
            f"Of {len(study.inputs):,} inputs, {study.integer_score.sequences:.1%} are right in integers "
            f"and {study.float_score.sequences:.1%} in float. {same}"
        )
    saturation = "Nothing saturates."
    if counts := study.fidelity.saturations:
        name, count = next(iter(counts.items()))
        elements = sum(tally.elements for tally in study.fidelity.tallies[name].values())
        saturation = f"Saturation is most frequent in {name}: {count:,} of {elements:,} values."
    return [
        same,
        f"The largest error is {error:.1%}, in {tensor}{f' at step {step}' if step else ''}. {saturation}",
        f"An input takes {study.cycles:,.0f} cycles on {study.info.lanes} lanes, which are "
        f"{study.info.multiplier_use:.0%} busy.",
        f"The K/V buffer saves {1 - study.cycles / study.without_buffer:.0%} of the cycles, against running "
        "each prefix again.",
        study.info.halting.summary,
    ]


def _render(study: Study, findings: list[str], name: str, origin: str) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,.0f}".format,
        "percent": lambda share, places=1: f"{share:.{places}%}",
    }
    shown = spread(len(study.inputs), SAMPLES)
    # The longest samples have the most to show.
    mapped = sorted(shown, key=lambda index: -len(study.inputs[index]))[:MAPPED_SAMPLES]
    return environment.get_template("page.html.jinja").render(
        study=study,
        findings=findings,
        name=name,
        origin=origin,
        charts=charts,
        parts=parts,
        steps=[0, *(index + 1 for index in spread(study.design.max_steps, MOST_STEP_COLUMNS))],
        samples=[pondering.sample(study, index) for index in shown],
        maps=[(study.inputs[index], pondering.attention_maps(study, index)) for index in mapped],
    )
