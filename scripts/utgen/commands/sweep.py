"""`utgen.sweep`: what each number of lanes would cost and give, without building or simulating anything."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from utgen.analysis.cost import multiplier_use, replays, sample_requests, token_cost, warn_if_estimated
from utgen.choices import PlacementChoices, takes_choices
from utgen.cores.subject import ModelLike, Subject
from utgen.reporting import charts
from utgen.synthesis import parts
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_file, write_file
from utgen_golden.support.progress import track
from utgen_hdl.compiler.pipeline import MOST_LANES
from utgen_hdl.perf.estimate import Estimate

LANES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
PLOT_MARK = "<!-- utgen sweep -->"


@dataclass(frozen=True)
class Choice:
    """The figures of `utgen.info` for one number of lanes."""

    lanes: int
    dsps: int
    block_rams: int
    cycles_per_token: float
    multiplier_use: float
    fits: list[str]
    slots: int
    cycles_to_first_token: int
    cycles_per_generated_token: int


@dataclass(frozen=True)
class Sweep:
    choices: list[Choice]
    plot: Path | None


@takes_choices()
def sweep(
    model: ModelLike,
    *,
    lanes: Sequence[int] = (),
    output: PathLike | None = None,
    **choices: Unpack[PlacementChoices],
) -> Sweep:
    """Predict speed, DSPs and block RAM for each of `lanes`, and plot them in the SVG file `output`.

    By default the lanes run from a twelfth of the model's width to four times it.
    """
    if output is not None:
        if Path(output).suffix.lower() != ".svg":
            raise InputError(f"The plot is an SVG file, so give {output} a name that ends in .svg.")
        require_replaceable_file(output, PLOT_MARK)
    for count in lanes:
        if count not in range(1, MOST_LANES + 1):
            raise InputError(f"LANES holds {count}; give 1 to {MOST_LANES}")
    subject = Subject.to_measure(model, download=False, **choices)
    rows = []
    requests = sample_requests(subject)
    for count in track(sorted(set(lanes)) or _usual_lanes(subject), "Sweeping"):
        design = subject.design(count, outlined=True)
        warn_if_estimated(design)
        estimates = replays(design, requests)
        cost = token_cost(design, requests, estimates)
        choice = Choice(
            lanes=count,
            dsps=design.multipliers,
            block_rams=parts.block_rams(design),
            cycles_per_token=cost.cycles_per_token,
            multiplier_use=multiplier_use(design, Estimate.total(estimates)),
            fits=parts.fitting(design),
            slots=design.slots.count,
            cycles_to_first_token=cost.cycles_to_first_token,
            cycles_per_generated_token=cost.cycles_per_generated_token,
        )
        rows.append(choice)
    if output is not None:
        write_file(output, f"{PLOT_MARK}\n{_plot(rows)}", mark=PLOT_MARK)
    return Sweep(rows, None if output is None else Path(output))


def _usual_lanes(subject: Subject) -> list[int]:
    """Four-bit weights need a power of two, and one burst must bring a word for all the lanes."""
    counts = [count for count in LANES if subject.weight_bits == 8 or count.bit_count() == 1]
    counts = [count for count in counts if subject.port is None or count <= subject.port.burst_bytes]
    width = min(subject.model.width, counts[-1])
    return [count for count in counts if width / 12 <= count <= 4 * width]


def _plot(choices: list[Choice]) -> str:
    costs = {
        "DSPs": [choice.dsps for choice in choices],
        "block RAMs of 18 Kbit": [choice.block_rams for choice in choices],
    }
    speeds = [1e6 / choice.cycles_per_generated_token for choice in choices]
    return charts.speed_against_costs([choice.lanes for choice in choices], speeds, costs)
