"""`utgen train`."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from rich.console import RenderableType

import utgen
from utgen.cli.outcome import Outcome, table
from utgen.training.recipe import Recipe, Size
from utgen.training.results import Score, Training

_DATA = "A file of pairs, or of text with --text; or g2p, copy, reverse, addition, chains or prose."
_METAVARS: dict[object, str] = {
    int: "N",
    float: "X",
    Size | None: "N",
    float | None: "X",
    Path | None: "MODEL",
}


def train(
    data: Annotated[
        str,
        typer.Argument(metavar="DATA", help=_DATA),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The folder to write.")],
    **settings: str | bool | None,
) -> Outcome:
    """Train a model. The same command resumes an interrupted run.

    A[,B] is one value for both sides, or the encoder's and the decoder's. The defaults shown are for a
    file of pairs; --text and named data bring their own.
    """
    result = utgen.train(
        data, output, **{name: value for name, value in settings.items() if value is not None}
    )
    is_text = result.vocabularies["decoder"].split == "tokens"
    text: list[RenderableType] = [
        f"Wrote {result.folder}: {result.parameters:,} parameters, after {result.updates:,} updates "
        f"on {result.pairs:,} {'windows of text' if is_text else 'pairs'} ({result.device}).",
        *_vocabularies(result),
    ]
    if result.held_out:
        text += (_perplexities if is_text else _accuracy)(result.held_out)
    return Outcome(result, text)


def _vocabularies(result: Training) -> Iterator[str]:
    for side, vocabulary in result.vocabularies.items():
        shown = " ".join(symbol if symbol.strip() else repr(symbol) for symbol in vocabulary.first_symbols)
        more = " ..." if vocabulary.size > len(vocabulary.first_symbols) else ""
        split = f"from a split into {vocabulary.split}"
        yield f"The {side} has {vocabulary.size:,} symbols, {split}: {shown}{more}"


def _accuracy(score: Score) -> list[RenderableType]:
    sides = {"encoder": score.encoder_depths, "decoder": score.decoder_depths}
    steps = range(1, max(map(len, sides.values())) + 1)
    rows = [(side, *(f"{share:.0%}" for share in shares)) for side, shares in sides.items() if shares]
    return [
        f"Of {score.inputs:,} held-out inputs, {score.sequence_accuracy:.1%} are right, "
        f"and {score.symbol_accuracy:.1%} of their symbols.",
        table(["steps", *map(str, steps)], [row + ("",) * (len(steps) + 1 - len(row)) for row in rows]),
    ]


def _perplexities(score: Score) -> list[RenderableType]:
    *earlier, last = score.perplexities
    summary = f"On {score.inputs:,} held-out windows, its perplexity is {last:,.2f}."
    if not earlier:
        return [summary]
    rows = [
        ("perplexity", *(f"{perplexity:,.2f}" for perplexity in score.perplexities)),
        ("top token is the last step's", *(f"{share:.1%}" for share in score.agreements)),
    ]
    return [summary, table(["after step", *map(str, range(1, len(earlier) + 2))], rows)]


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """A setting as a flag. Its value stays text, for `Recipe` to check."""
    default = (
        ",".join(map(str, dict.fromkeys(field.default))) if type(field.default) is tuple else field.default
    )
    note = "" if default is None else f"  [default: {default}]"
    if get_origin(field.annotation) is Literal:
        metavar = "|".join(get_args(field.annotation))
    else:
        metavar = _METAVARS.get(field.annotation, "A[,B]")
    kind = bool | None if field.annotation is bool else str | None
    option = typer.Option(
        metavar=None if field.annotation is bool else metavar, help=f"{field.description}{note}"
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option]
    )


_flags = [_flag(name, field) for name, field in Recipe.model_fields.items()]
_signature = inspect.signature(train)
_arguments = [_signature.parameters["data"], _signature.parameters["output"]]
train.__signature__ = _signature.replace(parameters=[*_arguments, *_flags])  # type: ignore[attr-defined]
train.__annotations__ |= {flag.name: flag.annotation for flag in _flags}
