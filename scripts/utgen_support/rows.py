"""Users' text files, as people save them: inputs one a line, and pairs of input and output."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from utgen_support.errors import InputError
from utgen_support.output import PathLike

MAX_TEXT_BYTES = 256 << 20
MAX_TITLES = 5
SEPARATORS = "\t;,|"  # The one that divides the most rows is the file's; the first wins a tie.
# Only these say which column is which: words and phonemes could each be either.
ROLES = (
    {"input", "source", "src", "prompt", "question"},
    {"output", "target", "tgt", "completion", "answer", "expected", "label"},
)
HEADINGS = {*ROLES[0], *ROLES[1], "word", "spelling", "grapheme", "phoneme", "pronunciation", "text", "id"}
_ROW_RULE = "each row needs an input, a tab and an output"


class Row(NamedTuple):
    line: int
    text: str


class Pair(NamedTuple):
    line: int
    input: str
    output: str


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        if Path(path).stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text; save it as UTF-8, or from a spreadsheet as CSV UTF-8"
        ) from None


def read_inputs(path: PathLike) -> list[Row]:
    """The inputs in a file that has one a line, perhaps under a heading."""
    rows = [Row(row.line, row.text.strip()) for row in _filled_lines(path)]
    return rows[1:] if len(rows) > 1 and _is_heading(rows[0].text) else rows


def read_pairs(path: PathLike) -> list[Pair]:
    """The rows of a file with two columns, or with headings that name an input and an output column.

    Titles and a row of headings may come first.
    """
    rows = _filled_lines(path)
    separator = max(SEPARATORS, key=lambda mark: sum(len(_cells(row.text, mark)) > 1 for row in rows[:200]))
    pairs: list[Pair] = []
    titles: list[Row] = []
    columns: list[int] = []
    for row in rows:
        match _cells(row.text, separator):
            case []:
                pass
            case [comment] if comment.startswith("#"):
                pass
            case _ if row.text.startswith("# "):
                warnings.warn(
                    f"{path}, line {row.line}: {row.text[:60]!r} is taken for a comment", stacklevel=2
                )
            case cells if columns:
                if len(cells) <= max(columns):
                    raise InputError(f"{path}, line {row.line}: {row.text[:60]!r} lacks a named column")
                pairs.append(Pair(row.line, cells[columns[0]], cells[columns[1]]))
            case cells if not pairs and (named := _named_columns(cells)):
                # In the plain case, a third cell is a stray separator, and is still refused below.
                columns = [] if (named, len(cells)) == ([0, 1], 2) else named
            case [_] if not pairs:
                titles.append(row)
            case [first, second] if not pairs and _is_heading(first) and _is_heading(second):
                pass
            case [first, second]:
                pairs.append(Pair(row.line, first, second))
            case [_]:
                raise InputError(f"{path}, line {row.line}: {row.text[:60]!r} has no output; {_ROW_RULE}")
            case cells:
                raise InputError(
                    f"{path}, line {row.line}: {row.text[:60]!r} has {len(cells)} columns; keep two, "
                    'or give the file a row of headings that include "input" and "output"'
                )
    if len(titles) > MAX_TITLES or (titles and not pairs):
        raise InputError(f"{path}, line {titles[0].line}: {titles[0].text[:60]!r} has no output; {_ROW_RULE}")
    if not pairs:
        raise InputError(f"{path} has no pairs; {_ROW_RULE}")
    for title in titles:
        warnings.warn(
            f"{path}, line {title.line}: {title.text[:60]!r} has no output, so it is taken for a title",
            stacklevel=2,
        )
    return pairs


@contextmanager
def at_line(path: PathLike, line: int) -> Iterator[None]:
    """Say where in a file the bad input lies."""
    try:
        yield
    except InputError as error:
        hint = " (if this line is a title or a heading, remove it)" if line == 1 else ""
        raise InputError(f"{path}, line {line}{hint}: {error}") from None


def _filled_lines(path: PathLike) -> list[Row]:
    lines = enumerate(read_text(path).split("\n"), start=1)
    return [Row(number, line) for number, line in lines if line.strip()]


def _cells(line: str, separator: str) -> list[str]:
    """A line's cells, without the empty ones that a spreadsheet leaves at the end."""
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # The quotation marks are not a spreadsheet's, so they belong to the text.
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _named_columns(cells: list[str]) -> list[int]:
    """Where the input and the output are, if `cells` are headings that name exactly one of each."""
    found = [
        [at for at, cell in enumerate(cells) if _is_heading(cell) and _words(cell) & role] for role in ROLES
    ]
    match found:
        case [[source], [target]] if source != target:
            return [source, target]
    return []


def _is_heading(cell: str) -> bool:
    words = _words(cell)
    return bool(words) and words <= HEADINGS


def _words(cell: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", cell.casefold())}
