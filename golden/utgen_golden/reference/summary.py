"""A model's shape and options as a table, which is how a notebook shows it."""

from collections.abc import Iterator, Mapping
from html import escape

from utgen_golden.model.options import Options
from utgen_golden.model.weights import Stack

_SHOWN_ITEMS = 8  # of a list


def summary_html(title: str, options: Options, stacks: list[Stack]) -> str:
    rows = [*((stack.name, _describe(stack)) for stack in stacks), *_flat(options.stated())]
    cells = "".join(
        f'<tr><th style="text-align: left">{escape(key)}</th>'
        f'<td style="text-align: left">{escape(text)}</td></tr>'
        for key, text in rows
    )
    return f"<table><caption>{escape(title)}</caption>{cells}</table>"


def _describe(stack: Stack) -> str:
    parts = [f"a prelude of {_count(len(stack.prelude), 'layer')}"] if stack.prelude else []
    block = _count(len(stack.layers), "layer")
    if stack.inner:
        inner = f"{_count(stack.inner.turns, 'turn')} of {_count(len(stack.inner.layers), 'inner layer')}"
        block = f"{inner} and {block}"
    steps = f"{'up to ' if stack.halting else ''}{stack.max_steps} steps"
    parts.append(block if stack.max_steps == 1 else f"{steps} of {block}")
    parts += [f"a coda of {_count(len(stack.coda), 'layer')}"] if stack.coda else []
    return f"{', then '.join(parts)}; {len(stack.embedding):,} ids"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _flat(keys: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif isinstance(value, tuple):
            more = [f"and {len(value) - _SHOWN_ITEMS:,} more"] if len(value) > _SHOWN_ITEMS else []
            yield prefix + key, ", ".join([*map(str, value[:_SHOWN_ITEMS]), *more])
        elif key != "format":
            yield prefix + key, str(value)
