"""`utgen.report`: an HTML page on what quantization and halting do to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from utgen.analysis.cost import warn_if_estimated
from utgen.analysis.fixed_depth import require_rival
from utgen.analysis.scoring import first
from utgen.choices import CoreChoices, DesignChoices, takes_choices
from utgen.cores.drafts import Drafts
from utgen.cores.inputs import require_text, sample_inputs
from utgen.cores.subject import ModelLike, Subject
from utgen.notebook import Shown
from utgen.reporting.page import MARK, findings, render
from utgen.reporting.study import Study
from utgen_golden.formats.samples import read_answers
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.output import PathLike, require_replaceable_file, write_file
from utgen_golden.support.progress import stage
from utgen_hdl.compiler.design import Design


@dataclass(frozen=True)
class Report(Shown):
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
    cycles_at_fixed_depth: float | None = None  # the cheapest that is as accurate, if the model halts
    cycles_to_first_token: int | None = None
    cycles_per_generated_token: int | None = None
    drafts: Drafts | None = None


@takes_choices()
def report(
    model: ModelLike,
    pairs: PathLike | None = None,
    *,
    output: PathLike = "report.html",
    ids: bool = False,
    limit: int = 500,
    against: Sequence[ModelLike] = (),
    **choices: Unpack[DesignChoices],
) -> Report:
    """Write a self-contained HTML page from at most `limit` inputs of `pairs` or of the model's samples.

    Halting is weighed `against` these models, which were trained at fixed depths, and its own weights.
    """
    subject = Subject.to_measure(model, **choices)
    require_text(subject.model, "report")
    require_replaceable_file(output, MARK)
    answers = None if pairs is None else first(limit, read_answers(pairs, subject.model, ids))
    samples = [] if answers else sample_inputs(subject.model, max(limit, 1))
    inputs = list(answers or first(limit, {tuple(sample): [] for sample in samples}))
    design = subject.design()
    warn_if_estimated(design)
    others = [against] if isinstance(against, str | Path | Model) else against
    rivals = [_rival(other, subject, design, inputs) for other in others]
    if rivals and answers is None:
        raise InputError("--against compares accuracies, so it needs the right outputs; give a file of pairs")
    study = Study(subject, design, inputs, answers, rivals)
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
        findings=findings(study),
        cycles_at_fixed_depth=study.fixed_depth.cycles if study.fixed_depth else None,
        cycles_to_first_token=study.info.cycles_to_first_token,
        cycles_per_generated_token=study.info.cycles_per_generated_token,
        drafts=study.drafts,
    )
    name = "a model" if isinstance(model, Model) else Path(model).resolve().name
    origin = (
        Path(pairs).name if pairs else "the calibration inputs" if subject.model.calibration else "random ids"
    )
    with stage("Drawing the page"):
        write_file(output, render(study, name, origin), mark=MARK)
    return result


def _rival(model: ModelLike, subject: Subject, design: Design, inputs: Sequence[Sequence[int]]) -> Subject:
    """With the same choices as the subject's core."""
    with prefixed("the model to compare with" if isinstance(model, Model) else model):
        size: CoreChoices = {"lanes": design.geometry.lanes, "slots": design.slots.count}
        rival = Subject(model, **subject.choices | size)
        require_rival(subject.model, rival.model)
        for ids in inputs:
            rival.model.check_input(ids)
    return rival
