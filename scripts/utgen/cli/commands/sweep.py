"""`utgen sweep`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import PlacementChoices
from utgen.cli.arguments import IdsOption, ModelArgument
from utgen.cli.outcome import Outcome, table
from utgen_golden.support.errors import InputError


def sweep(
    model: ModelArgument,
    lanes: Annotated[
        list[int] | None,
        typer.Argument(metavar="[LANES]...", help="Lane counts to try; the default suits the model."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="An SVG plot.")
    ] = None,
    steps: Annotated[
        list[str] | None, typer.Option(metavar="N,N...", help="Cycles and quality at each of these depths.")
    ] = None,
    pairs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --steps, score accuracy on these pairs.")
    ] = None,
    text: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --steps, score perplexity on this text.")
    ] = None,
    ids: IdsOption = False,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="The most inputs, or tokens of text.")
    ] = None,
    **choices: Unpack[PlacementChoices],
) -> Outcome:
    """Compare lane counts by speed and area, or a looped model's depths by cost and quality."""
    result = utgen.sweep(
        model,
        lanes=lanes or (),
        output=output,
        steps=_depths(steps or []),
        pairs=pairs,
        text=text,
        ids=ids,
        limit=limit,
        **choices,
    )
    wrote = [f"Wrote {result.plot}."] if result.plot else []
    if result.measure:
        depths = [
            (choice.steps, choice.cycles_to_first_token, choice.cycles_per_generated_token, choice.quality)
            for choice in result.choices
        ]
        return Outcome(
            result, [table(("steps", "first token", "cycles a token", result.measure), depths), *wrote]
        )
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
    return Outcome(result, [table(headings, rows), *wrote])


def _depths(lists: list[str]) -> list[int]:
    words = " ".join(lists).replace(",", " ").split()
    if lists and not (words and all(word.isascii() and word.isdigit() and len(word) < 10 for word in words)):
        raise InputError(f"--steps is {' '.join(lists)!r:.60}; give whole numbers, as in --steps 1,2,4")
    return list(map(int, words))
