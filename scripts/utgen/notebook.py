"""How a result shows itself in a notebook."""

from dataclasses import fields, is_dataclass
from typing import Generic, TypeVar

import jinja2
from markupsafe import Markup

Item = TypeVar("Item")

_MOST_SHOWN = 200  # rows, or numbers in a cell

_TEMPLATE = jinja2.Environment(autoescape=True).from_string(
    "<table>"
    "{% if headings %}<tr>{% for heading in headings %}<th>{{ heading }}</th>{% endfor %}</tr>{% endif %}"
    "{% for row in rows %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>{% endfor %}"
    "</table>"
)


class Shown:
    """A dataclass that is shown as a table of its fields."""

    def _repr_html_(self) -> str:
        return str(html(self))


class ShownList(list[Item], Generic[Item]):
    """A list of such, shown with a row for each."""

    def _repr_html_(self) -> str:
        return str(html(self))


def html(value: object) -> Markup:
    """Fields that are None are left out, and all text is escaped."""
    if is_dataclass(value):
        return html({field.name: getattr(value, field.name) for field in fields(value)})
    if isinstance(value, dict):
        return _table([], [[_words(key), html(item)] for key, item in value.items() if item is not None])
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _MOST_SHOWN:,} more" if len(value) > _MOST_SHOWN else ""
        return _sequence(value[:_MOST_SHOWN]) + more
    if isinstance(value, float):
        return Markup.escape(f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}")
    return Markup.escape(value)


def _sequence(items: list | tuple) -> Markup:
    if not (items and is_dataclass(items[0])):
        return Markup(" ").join(map(html, items))
    names = [field.name for field in fields(items[0])]
    names = [name for name in names if any(getattr(item, name) not in (None, []) for item in items)]
    return _table(list(map(_words, names)), [[html(getattr(item, name)) for name in names] for item in items])


def _table(headings: list[str], rows: list[list]) -> Markup:
    return Markup(_TEMPLATE.render(headings=headings, rows=rows))


def _words(name: object) -> str:
    return str(name).replace("_", " ")
