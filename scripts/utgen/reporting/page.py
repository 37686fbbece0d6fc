"""A study's findings, and the page that shows them."""

from collections.abc import Iterator

import jinja2

from utgen.reporting import charts, pondering
from utgen.reporting.study import Study, spread
from utgen.synthesis import parts

MARK = '<meta name="generator" content="utgen report">'
SAMPLES, MAPPED_SAMPLES = 8, 2
MOST_STEP_COLUMNS = 12


def findings(study: Study) -> list[str]:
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
        f"{study.info.multiplier_use:.0%} busy: {study.info.cycles_to_first_token:,} to the first token, and "
        f"{study.info.cycles_per_generated_token:,} for each one after.",
        f"The K/V buffer saves {1 - study.cycles / study.without_buffer:.0%} of the cycles, against running "
        "each prefix again.",
        *([f"Drafts give {study.drafts}."] if study.drafts else []),
        *_against_fixed_depths(study),
        study.info.halting.summary,
    ]


def _against_fixed_depths(study: Study) -> Iterator[str]:
    if fixed := study.fixed_depth:
        caveat = " A model trained at a fixed depth may be cheaper: give one with --against."
        yield (
            f"With halting{' and no drafts' if study.drafts else ''}, an input takes "
            f"{study.without_drafts / fixed.cycles:.2f} times the cycles of the "
            f"cheapest fixed depth that is as accurate, to within a point: {fixed}, with "
            f"{fixed.accuracy:.1%} {'right' if study.has_answers else 'as in float'}."
            f"{'' if study.rivals else caveat}"
        )
    elif "threshold" in study.trials:
        yield "Too few sequences are right to weigh halting against a fixed depth."
    for rival in study.rivals:
        yield f"{str(rival).capitalize()} has {rival.accuracy:.1%} right, in {rival.cycles:,.0f} cycles."


def render(study: Study, name: str, origin: str) -> str:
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
        findings=findings(study),
        name=name,
        origin=origin,
        charts=charts,
        parts=parts,
        steps=[0, *(index + 1 for index in spread(study.design.max_steps, MOST_STEP_COLUMNS))],
        samples=[pondering.sample(study, index) for index in shown],
        maps=[(study.inputs[index], pondering.attention_maps(study, index)) for index in mapped],
    )
