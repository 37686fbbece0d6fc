"""`utgen verify`."""

from pathlib import Path
from typing import Annotated

import typer

import utgen
from utgen.cli.arguments import CoreArgument, SeedOption, SimulatorOption
from utgen.cli.outcome import Outcome
from utgen.cli.summaries import verdict


def verify(
    core: CoreArgument,
    simulator: SimulatorOption = "verilator",
    seed: SeedOption = 0,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Inputs to try; the default suits the simulator.")
    ] = None,
    waves: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a VCD file of the run.")] = None,
) -> Outcome:
    """Run a core's Verilog against the integer model."""
    result = utgen.verify(core, simulator=simulator, seed=seed, count=count, waves=waves)
    return Outcome(result, [verdict(result)], "\n".join(result.failures) or None)
