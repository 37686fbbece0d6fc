"""`utgen.sweep`: what each number of lanes or steps would cost and give, with no build or simulation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from markupsafe import Markup

from utgen.analysis.cost import (
    Request,
    multiplier_use,
    replays,
    sample_requests,
    token_cost,
    warn_if_estimated,
)
from utgen.analysis.depth import Measure, choose_measure
from utgen.analysis.scoring import check_limit
from utgen.choices import PlacementChoices, takes_choices
from utgen.cores.subject import ModelLike, Subject
from utgen.notebook import html
from utgen.reporting import charts
from utgen.reporting.plot_file import require_plot_file, write_plot
from utgen.synthesis import parts
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import track
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import MOST_LANES
from utgen_hdl.perf.estimate import Estimate

LANES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)


@dataclass(frozen=True)
class Choice:
    """The figures of `utgen.info` for one number of lanes. In a sweep of `steps`, it has a `quality`."""

    lanes: int
    dsps: int
    block_rams: int
    cycles_per_token: float
    multiplier_use: float
    fits: list[str]
    slots: int
    cycles_to_first_token: int
    cycles_per_generated_token: int
    steps: int | None = None
    quality: float | None = None


@dataclass(frozen=True)
class Sweep:
    """`measure` says what each choice's `quality` is."""

    choices: list[Choice]
    plot: Path | None
    measure: str | None = None

    def _repr_html_(self) -> str:
        return str(_plot(self) + html(self.choices))


@takes_choices()
def sweep(
    model: ModelLike,
    *,
    lanes: Sequence[int] = (),
    output: PathLike | None = None,
    steps: Sequence[int] = (),
    pairs: PathLike | None = None,
    text: PathLike | None = None,
    ids: bool = False,
    limit: int | None = None,
    **choices: Unpack[PlacementChoices],
) -> Sweep:
    """Predict speed, DSPs and block RAM for each of `lanes`, and plot them in the SVG file `output`.

    By default the lanes run from a twelfth of the model's width to four times it.

    steps: Depths to sweep instead, on one number of lanes. Each gets the integer model's quality on a file of
        `pairs` or of `text`, as `evaluate` reads them, or else its divergence from float at its own depth.
    """
    if output is not None:
        require_plot_file(output)
    for count in lanes:
        if count not in range(1, MOST_LANES + 1):
            raise InputError(f"LANES holds {count}; give 1 to {MOST_LANES}")
    check_limit(limit)
    if not steps and (pairs or text):
        raise InputError("--pairs and --text give quality against depth; give --steps too")
    if steps and len(set(lanes)) > 1:
        raise InputError("--steps sweeps the depth on one core; give at most one number of lanes")
    subject = Subject.to_measure(model, download=bool(steps), **choices)
    if steps:
        measure = choose_measure(subject.model, pairs, text, ids, limit)
        result = Sweep(_by_depth(subject, sorted(set(steps)), lanes, measure), None, measure.name)
    else:
        requests = sample_requests(subject)
        counts = track(sorted(set(lanes)) or _usual_lanes(subject), "Sweeping")
        result = Sweep([_choice(subject.design(count, outlined=True), requests) for count in counts], None)
    if output is None:
        return result
    write_plot(output, _plot(result))
    return replace(result, plot=Path(output))


def _by_depth(subject: Subject, steps: list[int], lanes: Sequence[int], measure: Measure) -> list[Choice]:
    """Every depth has the same kind of numbers, so that only the depth differs."""
    models = [subject.model.with_steps(count) for count in steps]
    choices = subject.choices | {"numbers": subject.numbers}
    rows = []
    for count, model in track(list(zip(steps, models, strict=True)), "Sweeping"):
        limited = Subject(model, **choices)
        choice = _choice(limited.design(lanes[0] if lanes else None), sample_requests(limited))
        rows.append(replace(choice, steps=count, quality=round(measure.of(limited.integer), 6)))
    return rows


def _choice(design: Design, requests: list[Request]) -> Choice:
    warn_if_estimated(design)
    estimates = replays(design, requests)
    cost = token_cost(design, requests, estimates)
    return Choice(
        lanes=design.geometry.lanes,
        dsps=design.multipliers,
        block_rams=parts.block_rams(design),
        cycles_per_token=cost.cycles_per_token,
        multiplier_use=multiplier_use(design, Estimate.total(estimates)),
        fits=parts.fitting(design),
        slots=design.slots.count,
        cycles_to_first_token=cost.cycles_to_first_token,
        cycles_per_generated_token=cost.cycles_per_generated_token or cost.cycles_to_first_token,
    )


def _usual_lanes(subject: Subject) -> list[int]:
    """Four-bit weights need a power of two, and one burst must bring a word for all the lanes."""
    counts = [count for count in LANES if subject.weight_bits == 8 or count.bit_count() == 1]
    counts = [count for count in counts if subject.port is None or count <= subject.port.burst_bytes]
    width = min(subject.model.width, counts[-1])
    return [count for count in counts if width / 12 <= count <= 4 * width]


def _plot(result: Sweep) -> Markup:
    choices = result.choices
    if result.measure:
        series = {
            "cycles a token": [float(choice.cycles_per_generated_token) for choice in choices],
            result.measure: [choice.quality or 0 for choice in choices],
        }
        return charts.against_depth([choice.steps or 0 for choice in choices], series)
    costs = {
        "DSPs": [choice.dsps for choice in choices],
        "block RAMs of 18 Kbit": [choice.block_rams for choice in choices],
    }
    speeds = [1e6 / choice.cycles_per_generated_token for choice in choices]
    return charts.speed_against_costs([choice.lanes for choice in choices], speeds, costs)
