"""Parsing a long text a block at a time, since a tokenizer takes some 150 bytes for each character."""

import re
from collections.abc import Iterator

from utgen_golden.model.symbols import Symbols, common_prefix
from utgen_golden.model.tokenizer import Pieces

BLOCK = 1 << 14  # characters


def parse_lazily(symbols: Symbols, text: str, ids: bool = False) -> Iterator[int]:
    """The ids of `symbols.parse(text, ids)`, each found only a block or two before it is asked for."""
    if isinstance(symbols, Pieces) and not ids:
        yield from _tokenized(symbols, text)
        return
    separator = r"\s" if ids or symbols.names is None else re.escape(symbols.separator)
    for block in _blocks(text, separator):
        yield from symbols.parse(block, ids)


def _tokenized(pieces: Pieces, text: str) -> Iterator[int]:
    """A block's last ids can change with the text after them, so each is parsed again with the next."""
    before = ""
    held = pieces.parse("")
    for block in _blocks(text, ""):
        alone = pieces.parse(before)
        joined = pieces.parse(before + block)
        same = common_prefix(alone, joined)
        changed = len(alone) - same
        yield from held[: max(len(held) - changed, 0)]
        before = block
        held = joined[same:]
    yield from held


def _blocks(text: str, separator: str) -> Iterator[str]:
    """Cut at the pattern `separator`, which is left out, and never between a letter and its accent."""
    cut = re.compile(rf"{separator}(?![\u0300-\u036f])(?=.)", re.DOTALL)
    first = 0
    while first + BLOCK < len(text) and (found := cut.search(text, first + BLOCK)):
        yield text[first : found.start()]
        first = found.end()
    yield text[first:]
