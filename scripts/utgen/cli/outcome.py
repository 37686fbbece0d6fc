"""What a command returns, and how that becomes text or JSON and an exit status."""

import dataclasses
import functools
import inspect
import json
import math
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console, RenderableType
from rich.table import Table

from utgen.choices import Choice, keywords, split_signature
from utgen.cli.display import tell, write
from utgen.cli.help import heading_of
from utgen_golden.support.errors import flag

FAILED_CHECK = 1

JsonSwitch = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
_JSON_SWITCH = inspect.Parameter(
    "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonSwitch
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`data`, a mapping or a dataclass, is for `--json`; `text` is for people, and is never read as markup.

    A `failure` goes to standard error in both forms, and makes the exit status 1.
    """

    data: object
    text: Sequence[RenderableType]
    failure: str | None = None


def table(headings: Sequence[str] | None, rows: Sequence[Sequence[object]]) -> Table:
    """A plain table, in which columns of numbers are aligned to the right."""
    result = Table(box=None, pad_edge=False, show_header=headings is not None)
    for index, heading in enumerate(headings or [""] * len(rows[0])):
        numeric = all(isinstance(row[index], int | float) for row in rows)
        result.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        result.add_row(*(f"{cell:,}" if isinstance(cell, int) else _escaped(str(cell)) for cell in row))
    return result


def _escaped(text: str) -> str:
    """A control character would break a table's row, or drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda match: repr(match[0])[1:-1], text)


def as_command(function: Callable[..., Outcome]) -> Callable[..., int]:
    """Give `function` a flag for each of its `**choices`, and `--json`, and print what it returns.

    One that prints as it works takes `as_json` itself.
    """
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    flags = []
    if "choices" in signature.parameters:
        parameters, choices = split_signature(function)
        flags = [_flag(*declared) for declared in keywords(choices)]

    @functools.wraps(function)
    def command(*, as_json: bool, **arguments: object) -> int:
        # A choice that was left out takes the Python function's default.
        left_out = {choice.name for choice in flags if arguments[choice.name] is None}
        if "as_json" in signature.parameters:
            arguments["as_json"] = as_json
        outcome = function(**{name: value for name, value in arguments.items() if name not in left_out})
        if as_json:
            print_json(outcome.data)
        else:
            _print(outcome.text)
        if outcome.failure is None:
            return 0
        tell(f"failed: {outcome.failure}")
        return FAILED_CHECK

    parameters = [
        *(parameter for parameter in parameters if parameter.name != "as_json"),
        *flags,
        _JSON_SWITCH,
    ]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _flag(keyword: inspect.Parameter, choice: Choice) -> inspect.Parameter:
    heading = heading_of(keyword.name)
    if keyword.annotation is bool:
        switch = typer.Option(flag(keyword.name), help=choice.help, rich_help_panel=heading)
        return keyword.replace(default=False, annotation=Annotated[bool, switch])
    kind = Path | None if choice.metavar in ("FILE", "CORE") else keyword.annotation
    note = "" if choice.default is None else f"  [default: {choice.default}]"
    least = 1 if choice.metavar == "N" else None
    option = typer.Option(
        metavar=choice.metavar, help=f"{choice.help}{note}", min=least, rich_help_panel=heading
    )
    return keyword.replace(default=None, annotation=Annotated[kind, option])


def print_json(data: object) -> None:
    write(sys.stdout, f"{json.dumps(_plain(data))}\n")


def _print(text: Sequence[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # A pipe has no width to fold at.
    with console.capture() as capture:
        for part in text:
            console.print(part, soft_wrap=isinstance(part, str))
    write(sys.stdout, re.sub(r" +\n", "\n", capture.get()))  # Tables pad their last column too.


def _plain(value: object) -> object:
    """`value` in JSON's own types."""
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PathLike) else value
