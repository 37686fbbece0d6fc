"""A core's logic in standard cells, and the energy that it takes for a token of the model's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from utgen.cores.inputs import short_inputs
from utgen.integration.image import image_path
from utgen.integration.vectors import CANDIDATES, LONGEST, Sample, vectors_text
from utgen.store.folder import Core
from utgen.synthesis import standard_cells
from utgen.synthesis.routing import Timing
from utgen.synthesis.switching import Meter, Run
from utgen_golden.model.settings import Settings

_MOST_CYCLES_A_TOKEN = 100_000  # The gates of 64 lanes run at about 500 cycles a second.
_ENOUGH_CYCLES = 20_000


@dataclass(frozen=True)
class Energy:
    """For each token. The nanojoules are the logic's; the RAMs' follow from the bits and their datasheets."""

    nanojoules: float
    clock_nanojoules: float  # of those, what the flip-flops' clock pins take and what leaks
    ram_bits_read: int
    ram_bits_written: int
    cycles: int
    tokens_simulated: int

    @classmethod
    def of(cls, meter: Meter, runs: Sequence[Run]) -> "Energy":
        tokens = sum(int(run.gives_token.sum()) for run in runs)
        cycles = sum(len(run.joules) for run in runs)
        return cls(
            nanojoules=round(float(sum(run.joules.sum() for run in runs)) * 1e9 / tokens, 1),
            clock_nanojoules=round(meter.prices.cycle * cycles * 1e9 / tokens, 1),
            ram_bits_read=round(sum(run.bits_read.sum() for run in runs) / tokens),
            ram_bits_written=round(sum(run.bits_written.sum() for run in runs) / tokens),
            cycles=round(cycles / tokens),
            tokens_simulated=tokens,
        )


class Figures(NamedTuple):
    """The `warnings` say why there is no `timing` or no `energy`."""

    logic: standard_cells.Logic
    timing: Timing | None
    energy: Energy | None
    warnings: list[str]


def in_standard_cells(core: Core, folder: Path) -> Figures:
    """The core's Verilog and the library must lie in `folder`."""
    manifest = core.manifest
    logic = standard_cells.map_to_library(folder, manifest.top)
    if (opensta := standard_cells.find_opensta()) is None:
        return Figures(logic, None, None, [standard_cells.NO_OPENSTA])
    timing, prices = standard_cells.analyse(folder, logic.netlist, opensta)
    if manifest.cycles_per_token > _MOST_CYCLES_A_TOKEN:
        too_long = (
            f"The energy is left out: a token takes {manifest.cycles_per_token:,.0f} cycles, and gates "
            f"are simulated only for up to {_MOST_CYCLES_A_TOKEN:,}."
        )
        return Figures(logic, timing, None, [too_long])
    parts = ["testbench", "memory"] if manifest.memory else ["testbench"]
    meter = Meter(folder, logic, prices, [core.read(f"testbench/{manifest.top}_{part}.v") for part in parts])
    return Figures(logic, timing, measure_energy(core, meter), [])


def measure_energy(core: Core, meter: Meter) -> Energy:
    design = core.design()
    samples = list[Sample]()
    for ids in short_inputs(core.model(), CANDIDATES, LONGEST):
        if sum(sample.cycles for sample in samples) < _ENOUGH_CYCLES:
            samples.append(Sample.of(design, ids, Settings(token_limit=LONGEST)))
    runs = meter.run(vectors_text(design, samples), core.read(image_path(core.manifest.top)))
    return Energy.of(meter, runs[: len(samples)])  # The vectors end with a request that is refused.
