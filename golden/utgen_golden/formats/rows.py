"""Users' text files, as people save them: inputs one a line, and pairs of input and output."""

import csv
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike

MAX_TEXT_BYTES = 256 << 20
MAX_TITLES = 5
SEPARATORS = "\t;,|"  # The one that divides the rows best is the file's; the first wins a tie.
# Headings that say which column is the input and which the output.
ROLES = (
    {"input", "source", "src", "prompt", "question"},
    {"output", "target", "tgt", "completion", "answer", "expected", "label"},
)
# These find the two columns, but a model may go from either to the other.
COUNTERPARTS = ({"word", "spelling", "grapheme"}, {"phoneme", "pronunciation", "phone"})
LANGUAGES = {
    "arabic", "chinese", "czech", "danish", "dutch", "english", "finnish", "french", "german", "greek",
    "hebrew", "hindi", "italian", "japanese", "korean", "latin", "polish", "portuguese", "romanian",
    "russian", "spanish", "swedish", "turkish", "ukrainian", "deutsch", "español", "français",
}  # fmt: skip
HEADINGS = {"text", "id", "sentence", "original", "translation"}.union(*ROLES, *COUNTERPARTS, LANGUAGES)
_ROWS_TRIED = 200
_FEWEST_TO_COMPARE = 4  # rows, before one can be called unlike the others
_ROW_RULE = "each row needs an input, a tab and an output"


class Row(NamedTuple):
    line: int
    text: str


class Pair(NamedTuple):
    line: int
    input: str
    output: str


class _Record(NamedTuple):
    """A row's cells, and its first line. Unless it `is_csv`, its quotation marks are part of the text."""

    line: int
    text: str
    cells: list[str]
    is_csv: bool


Fits = Callable[[Pair], bool]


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


def read_running_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    """UTF-16 with no byte-order mark passes for UTF-8, and a tokenizer takes whatever it is given."""
    if "\0" in (text := read_text(path, limit)):
        raise InputError(f"{path} holds zero bytes, so it is not UTF-8 text; save it as UTF-8")
    return text


def read_inputs(path: PathLike) -> Iterator[Row]:
    """The inputs in a file that has one a line, perhaps under a heading."""
    lines = enumerate(re.finditer(r"^.*$", read_text(path), re.MULTILINE), start=1)
    rows = (Row(number, text) for number, line in lines if (text := line[0].strip()))
    first = list(islice(rows, 2))
    if len(first) == 2 and is_heading(first[0].text):
        _warn_of_skipped(path, first.pop(0), "is taken for a heading; if it is an input, move it down")
    return chain(first, rows)


def read_pairs(path: PathLike, fits: Fits | None = None) -> list[Pair]:
    """The rows of a file with two columns, or with headings that name an input and an output column.

    Titles and a row of headings may come first. `fits` says whether the model can take a pair, which tells
    a heading from data, and whether words or their pronunciations are its input.
    """
    lines = read_text(path).split("\n")
    separator = max(SEPARATORS, key=lambda mark: _share_divided(lines, mark))
    records = _without_comments(path, _records(lines, separator))
    titles = list(takewhile(lambda record: len(record.cells) == 1, records))
    if len(titles) > MAX_TITLES or (titles and len(titles) == len(records)):
        raise InputError(f"{_quoted(path, titles[0])} has no output; {_ROW_RULE}")
    for title in titles:
        _warn_of_skipped(path, title, "has no output, so it is taken for a title")
    rows = records[len(titles) :]
    headings = rows.pop(0).cells if rows and _is_row_of_headings(path, rows, fits) else []
    if not rows:
        raise InputError(f"{path} has no pairs; {_ROW_RULE}")

    named, counterparts = (_named_columns(headings, roles) for roles in (ROLES, COUNTERPARTS))
    columns = named or sorted(counterparts) or [0, 1]
    pairs = [_pair(path, row, columns, has_others=len(headings) > 2) for row in rows]
    if counterparts and not named:
        return _turned_to_fit(path, pairs, counterparts == columns, fits)
    return pairs


def is_heading(cell: str) -> bool:
    words = _words(cell)
    return bool(words) and all(_is_among(word, HEADINGS) for word in words)


@contextmanager
def at_line(path: PathLike, line: int) -> Iterator[None]:
    """Say where in a file the bad input lies."""
    try:
        yield
    except InputError as error:
        hint = " (if this line is a title or a heading, remove it)" if line == 1 else ""
        raise InputError(f"{path}, line {line}{hint}: {error}") from None


def _records(lines: Sequence[str], separator: str) -> Iterator[_Record]:
    """The rows that have anything in them, as `csv` reads them, so one may span several lines."""
    at = 0
    while at < len(lines):
        rest = (re.sub(r'" +$', '"', lines[later]) + "\n" for later in range(at, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
            # Two stray quotation marks in plain tab-separated text would swallow the rows between them.
            is_csv = reader.line_num == 1 or not any("\t" in cell for cell in cells)
        except csv.Error:
            is_csv = False
        cells = [cell.strip() for cell in (cells if is_csv else lines[at].split(separator))]
        while cells and not cells[-1]:  # A spreadsheet pads its rows.
            cells.pop()
        if cells:
            yield _Record(at + 1, lines[at], cells, is_csv)
        at += reader.line_num if is_csv else 1


def _share_divided(lines: Sequence[str], separator: str) -> float:
    """Of the first rows. Comments and titles have no say, and only a tab divides what is not good CSV."""
    rows = (record for record in _records(lines, separator) if not record.text.startswith("# "))
    divided = [len(row.cells) > 1 and (row.is_csv or separator == "\t") for row in islice(rows, _ROWS_TRIED)]
    if not any(divided):
        return 0
    titles = min(divided.index(True), MAX_TITLES, len(divided) // 2)
    return sum(divided) / (len(divided) - titles)


def _without_comments(path: PathLike, records: Iterator[_Record]) -> list[_Record]:
    kept = []
    for record in records:
        if len(record.cells) > 1 and record.text.startswith("# "):
            _warn_of_skipped(path, record, "is taken for a comment")
        elif len(record.cells) > 1 or not record.cells[0].startswith("#"):
            kept.append(record)
    return kept


def _is_row_of_headings(path: PathLike, rows: Sequence[_Record], fits: Fits | None) -> bool:
    """Whether the first of `rows` is. Where it could be a pair too, the user is told."""
    first = rows[0]
    if len(first.cells) > 2:
        return any(_named_columns(first.cells, roles) for roles in (ROLES, COUNTERPARTS))
    cure = 'if it is a pair, put a row of "input" and "output" above it'
    if all(map(is_heading, first.cells)):
        if fits is None or fits(Pair(first.line, *first.cells)):
            _warn_of_skipped(path, first, f"is taken for a heading; {cure}")
        return True
    if _is_unlike(first.cells, [row.cells for row in rows[1:]]):
        _warn_of_skipped(path, first, f"is unlike the other rows, so it is taken for a heading; {cure}")
        return True
    return False


def _is_unlike(cells: list[str], others: list[list[str]]) -> bool:
    """Whether most of a row's letters are its own, or it is two labels and the other rows are not."""
    if len(others) < _FEWEST_TO_COMPARE:
        return False
    own = set("".join(cells))
    usual = {letter for row in others for cell in row for letter in cell}
    if len(others) >= len(usual) and len(own - usual) > len(own) / 2:
        return True
    if not all(re.fullmatch(r"[^\W\d]{2,}( [^\W\d]{2,}){0,2}", cell) for cell in cells):
        return False
    columns = zip(*others[:_ROWS_TRIED], strict=False)
    return any(_form(cell) not in map(_form, column) for cell, column in zip(cells, columns, strict=False))


def _form(cell: str) -> tuple[bool, ...]:
    """Enough to tell a label from a number, a sentence or a row of symbols."""
    letters = cell.replace(" ", "")
    return letters.isalpha(), letters.islower(), letters.isupper(), cell.count(" ") > 2


def _pair(path: PathLike, row: _Record, columns: list[int], *, has_others: bool) -> Pair:
    """Unless the file `has_others` beside the two `columns`, a third cell is a stray separator."""
    if len(row.cells) <= max(columns):
        fault = "lacks a named column" if has_others else f"has no output; {_ROW_RULE}"
        raise InputError(f"{_quoted(path, row)} {fault}")
    if len(row.cells) > 2 and not has_others:
        raise InputError(
            f"{_quoted(path, row)} has {len(row.cells)} columns; keep two, or give the file a row of "
            'headings that include "input" and "output"'
        )
    return Pair(row.line, row.cells[columns[0]], row.cells[columns[1]])


def _turned_to_fit(path: PathLike, pairs: list[Pair], words_first: bool, fits: Fits | None) -> list[Pair]:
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


def _named_columns(cells: list[str], roles: tuple[set[str], set[str]]) -> list[int]:
    """Where the input and the output are, if `cells` are headings that name exactly one of each."""
    headings = {at: _words(cell) for at, cell in enumerate(cells) if is_heading(cell)}
    found = [
        [at for at, words in headings.items() if any(_is_among(word, role) for word in words)]
        for role in roles
    ]
    match found:
        case [[source], [target]] if source != target:
            return [source, target]
    return []


def _words(cell: str) -> list[str]:
    return re.findall(r"[^\W_]+", cell.lower())


def _is_among(word: str, words: set[str]) -> bool:
    return word in words or word.removesuffix("s") in words


def _quoted(path: PathLike, row: Row | _Record) -> str:
    return f"{path}, line {row.line}: {row.text[:60]!r}"


def _warn_of_skipped(path: PathLike, row: Row | _Record, reason: str) -> None:
    warnings.warn(f"{_quoted(path, row)} {reason}", stacklevel=1)
