"""`utgen flow`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from rich.console import RenderableType

import utgen
from utgen.choices import CoreChoices
from utgen.cli import arguments
from utgen.cli.outcome import Outcome, table
from utgen.cli.summaries import against_float, lint_faults, replies_table, verdict

INPUTS_SHOWN = 5


def flow(
    model: arguments.ModelArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="CORE", help="The folder to write; by default MODEL-core."),
    ] = None,
    simulator: arguments.SimulatorOption = "verilator",
    seed: arguments.SeedOption = 0,
    target: arguments.TargetOption = "ecp5",
    board: arguments.BoardOption = None,
    **choices: Unpack[CoreChoices],
) -> Outcome:
    """Generate, lint, verify and synthesize a core."""
    result = utgen.flow(model, output, simulator=simulator, seed=seed, target=target, board=board, **choices)
    rows = [
        ("core", result.core),
        ("float", against_float(result)),
        ("lint", "clean under Verilator, Icarus and Yosys" if result.lint.passed else "not clean"),
        ("verify", verdict(result.verification)),
    ]
    if cells := result.synthesis:
        counts = f"{cells.luts:,} LUTs, {cells.flip_flops:,} flip-flops, {cells.dsps:,} DSPs"
        rows.append(("synth", f"{cells.target}: {counts}, {cells.block_rams:,} block RAMs"))
        rows += [("", warning) for warning in cells.warnings]
    text: list[RenderableType] = [table(None, rows)]
    if decoded := result.verification.results[:INPUTS_SHOWN]:
        text += ["", "From the RTL:", replies_table(decoded)]
    failures = [*lint_faults(result.lint), *result.verification.failures]
    return Outcome(result, text, "\n".join(failures) or None)
