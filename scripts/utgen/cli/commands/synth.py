"""`utgen synth`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

import utgen
from utgen.cli.arguments import CoreArgument, SeedOption, TargetOption
from utgen.cli.outcome import Outcome, table
from utgen.synthesis.targets import PartName


def synth(
    core: CoreArgument,
    target: TargetOption = "ecp5",
    route: Annotated[bool, typer.Option("--route", help="Also place and route.")] = False,
    part: Annotated[PartName, typer.Option(help="The ECP5 to fit and to route on.")] = "LFE5U-85F",
    seed: SeedOption = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep the netlist and logs here.")
    ] = None,
) -> Outcome:
    """Synthesize a core, and count its cells."""
    result = utgen.synth(core, target=target, route=route, part=part, seed=seed, output=output)
    counts = [
        ("LUTs", result.luts),
        ("carry cells", result.carries),
        ("LUT RAM cells", result.lut_rams),
        ("flip-flops", result.flip_flops),
        ("DSPs", result.dsps),
        ("block RAMs", result.block_rams),
    ]
    text: list[RenderableType] = [result.units, table(None, counts), *result.warnings]
    if result.fmax_mhz is not None:
        speed = f"{result.fmax_mhz} MHz, about {result.tokens_per_second:,.0f} tokens a second"
        path = [(signal, f"{time:5.2f}") for signal, time in result.critical_path]
        text += ["", f"Routed on the {result.part}: {speed}", table(("critical path", "   ns"), path)]
    return Outcome(result, text)
