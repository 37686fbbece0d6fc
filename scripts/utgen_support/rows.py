"""Users' text files, as people save them: inputs one a line, and pairs of input and output."""

import csv
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from utgen_support.errors import InputError
from utgen_support.output import PathLike

MAX_TEXT_BYTES = 256 << 20
MAX_TITLES = 5
SEPARATORS = "\t;,|"  # The one that divides the most rows is the file's; the first wins a tie.
# Headings that say which column is the input and which the output.
ROLES = (
    {"input", "source", "src", "prompt", "question"},
    {"output", "target", "tgt", "completion", "answer", "expected", "label"},
)
# These find the two columns, but a model may go from either to the other.
COUNTERPARTS = ({"word", "spelling", "grapheme"}, {"phoneme", "pronunciation", "phone"})
HEADINGS = {"text", "id"}.union(*ROLES, *COUNTERPARTS)
_ROWS_TRIED = 50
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


def read_pairs(path: PathLike, fits: Callable[[Pair], bool] | None = None) -> list[Pair]:
    """The rows of a file with two columns, or with headings that name an input and an output column.

    Titles and a row of headings may come first. `fits` says whether the model can take a pair, which tells
    whether words or their pronunciations are its input.
    """
    rows = _filled_lines(path)
    separator = max(SEPARATORS, key=lambda mark: sum(len(_cells(row.text, mark)) > 1 for row in rows[:200]))
    pairs: list[Pair] = []
    titles: list[Row] = []
    columns: list[int] = []
    words_first: bool | None = None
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
            case cells if not pairs and (named := _named_columns(cells, ROLES)):
                # In the plain case, a third cell is a stray separator, and is still refused below.
                columns = [] if (named, len(cells)) == ([0, 1], 2) else named
            case cells if not pairs and (counterparts := _named_columns(cells, COUNTERPARTS)):
                columns = [] if len(cells) == 2 else sorted(counterparts)
                words_first = counterparts[0] < counterparts[1]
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
    return pairs if words_first is None else _turned_to_fit(path, pairs, words_first, fits)


def _turned_to_fit(
    path: PathLike, pairs: list[Pair], words_first: bool, fits: Callable[[Pair], bool] | None
) -> list[Pair]:
    """Whichever way round the model can take more of them. With no model yet, the first column is input."""
    if fits is None:
        if not words_first:
            warnings.warn(
                f"{path}: the pronunciation comes before the word, so it is taken for the input; to go from "
                'words to pronunciations, head the columns "output" and "input"',
                stacklevel=3,
            )
        return pairs
    turned = [Pair(pair.line, pair.output, pair.input) for pair in pairs]
    ways = (pairs, turned) if words_first else (turned, pairs)
    return max(ways, key=lambda way: sum(map(fits, way[:_ROWS_TRIED])))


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


def _named_columns(cells: list[str], roles: tuple[set[str], set[str]]) -> list[int]:
    """Where the input and the output are, if `cells` are headings that name exactly one of each."""
    found = [
        [at for at, cell in enumerate(cells) if _is_heading(cell) and _words(cell) & role] for role in roles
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
