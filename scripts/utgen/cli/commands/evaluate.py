"""`utgen evaluate`."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.cli.arguments import LIMIT, IdsOption, ModelArgument
from utgen.cli.outcome import Outcome, table
from utgen.cores.choices import DesignChoices


def evaluate(
    model: ModelArgument,
    pairs: Annotated[
        Path, typer.Argument(metavar="PAIRS", help="A file of rows with an input, a tab and a right output.")
    ],
    on: Annotated[
        Literal["float", "integer", "verilator", "icarus"],
        typer.Option(help="What runs the model. A simulator also counts cycles."),
    ] = "integer",
    ids: IdsOption = False,
    limit: Annotated[int | None, LIMIT] = None,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Measure accuracy and depth on a file of pairs."""
    result = utgen.evaluate(model, pairs, on=on, ids=ids, limit=limit, **choices)
    rows = [
        ("inputs", result.inputs, ","),
        ("sequence accuracy", result.sequence_accuracy, ".2%"),
        ("symbol accuracy", result.symbol_accuracy, ".2%"),
        ("steps a token", result.mean_steps, ".2f"),
        ("steps a source symbol", result.mean_encoder_steps, ".2f"),
        ("cycles an input", result.mean_cycles, ",.0f"),
    ]
    shown = [(name, format(value, style)) for name, value, style in rows if value is not None]
    return Outcome(result, [table(None, [("on", result.on), *shown])])
