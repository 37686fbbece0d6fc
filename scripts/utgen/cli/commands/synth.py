"""`utgen synth`."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

import utgen
from utgen.cli.arguments import CoreArgument, PlacerSeedOption, TargetOption
from utgen.cli.outcome import Outcome, table
from utgen.synthesis.targets import DEFAULT_SEED, PartName


def synth(
    core: CoreArgument,
    target: TargetOption = "ecp5",
    route: Annotated[bool, typer.Option("--route", help="Also place and route.")] = False,
    part: Annotated[PartName, typer.Option(help="The ECP5 to fit and to route on.")] = "LFE5U-85F",
    seed: PlacerSeedOption = None,
    clock: Annotated[float, typer.Option(metavar="MHZ", help="The clock that the router tries for.")] = 125,
    plain: Annotated[
        bool,
        typer.Option("--plain", help="Leave out utgen's rewriting of the netlist, and its router flags."),
    ] = False,
    liberty: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Map to these standard cells: area, clock and energy.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep the netlist and logs here.")
    ] = None,
) -> Outcome:
    """Synthesize a core, and count its cells."""
    result = utgen.synth(
        core,
        target=target,
        route=route,
        part=part,
        seed=DEFAULT_SEED if seed is None else seed,
        clock_mhz=clock,
        plain=plain,
        liberty=liberty,
        output=output,
    )
    text: list[RenderableType] = [result.units, table(None, _counts(result)), *result.warnings]
    if result.modules:
        areas = [(name, *astuple(area)) for name, area in result.modules.items() if any(astuple(area))]
        text += ["", table(("module", "LUTs", "flip-flops", "DSPs", "block RAMs"), areas)]
    if result.deepest_paths and result.fmax_mhz is None:
        text += ["", table(("LUTs deep", "from", "to"), list(map(astuple, result.deepest_paths)))]
    if result.fmax_mhz is not None:
        how = f"Routed on the {result.part}, with seed {result.seed}" if result.part else "Timed by OpenSTA"
        speed = f"{result.fmax_mhz} MHz, about {result.tokens_per_second:,.0f} tokens a second"
        path = [(signal, f"{time:5.2f}") for signal, time in result.critical_path]
        text += ["", f"{how}: {speed}", table(("critical path", "   ns"), path)]
    if energy := result.energy:
        rows = [
            ("nJ in the logic, without glitches", energy.nanojoules),
            ("  of which clock pins and leakage", energy.clock_nanojoules),
            ("bits read from the RAMs", energy.ram_bits_read),
            ("bits written to them", energy.ram_bits_written),
            ("cycles", energy.cycles),
        ]
        text += ["", f"For a token, over {energy.tokens_simulated} that were simulated:", table(None, rows)]
    return Outcome(result, text)


def _counts(result: "utgen.Synthesis") -> list[tuple[str, int]]:
    if result.area is not None:
        return [
            ("cells", sum(result.cells.values())),
            ("flip-flops", result.flip_flops),
            ("area, in the library's unit", round(result.area)),
            ("bits of RAM, left out", result.ram_bits or 0),
        ]
    return [
        ("LUTs", result.luts),
        ("carry cells", result.carries),
        ("LUT RAM cells", result.lut_rams),
        ("flip-flops", result.flip_flops),
        ("DSPs", result.dsps),
        ("block RAMs", result.block_rams),
        *([("UltraRAMs", result.ultra_rams)] if result.ultra_rams else []),
    ]
