"""`utgen report`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import DesignChoices
from utgen.cli.arguments import LIMIT, IdsOption, ModelArgument
from utgen.cli.outcome import Outcome


def report(
    model: ModelArgument,
    pairs: Annotated[
        Path | None,
        typer.Argument(metavar="[PAIRS]", help="Without pairs, the float model's outputs count as right."),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    ids: IdsOption = False,
    limit: Annotated[int, LIMIT] = 500,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL", help="A model trained at a fixed depth, to weigh halting against."),
    ] = None,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Write an HTML page on what quantization and halting do to a model, and what its core costs."""
    result = utgen.report(model, pairs, output=output, ids=ids, limit=limit, against=against or (), **choices)
    return Outcome(result, [*result.findings, f"Wrote {result.page}."])
