"""`utgen sweep`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import PlacementChoices
from utgen.cli.arguments import ModelArgument
from utgen.cli.outcome import Outcome, table


def sweep(
    model: ModelArgument,
    lanes: Annotated[
        list[int] | None, typer.Argument(metavar="[LANES]...", help="The default suits the model's width.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="An SVG plot.")
    ] = None,
    **choices: Unpack[PlacementChoices],
) -> Outcome:
    """Predict speed, DSPs and block RAM for several numbers of lanes."""
    result = utgen.sweep(model, lanes=lanes or (), output=output, **choices)
    rows = [
        (
            choice.lanes,
            choice.slots,
            choice.dsps,
            choice.block_rams,
            choice.cycles_to_first_token,
            choice.cycles_per_generated_token,
            f"{choice.multiplier_use:.0%}",
            " ".join(name.split()[-1] for name in choice.fits) or "none",
        )
        for choice in result.choices
    ]
    headings = ("lanes", "slots", "DSPs", "block RAMs", "first token", "cycles a token", "lanes busy", "fits")
    return Outcome(result, [table(headings, rows), *([f"Wrote {result.plot}."] if result.plot else [])])
