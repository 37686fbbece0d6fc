"""Between text and ids."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from utgen_golden.support.errors import InputError


class Symbols:
    """One side's vocabulary of `size` ids. Without `names`, text is ids separated by spaces."""

    def __init__(self, size: int, names: Sequence[str] | None = None, separator: str = "") -> None:
        self.size = size
        self.names = None if names is None else tuple(names)
        self.separator = separator
        self._ids = {name: id_ for id_, name in enumerate(self.names or ())}
        folded = {_fold(name): id_ for name, id_ in self._ids.items()}
        # Letter case means nothing unless it tells two symbols apart.
        self._folded_ids = folded if len(folded) == len(self._ids) else {}
        if self.names is not None:
            self._check(self.names)

    def __len__(self) -> int:
        return self.size

    def parse(self, text: str, ids: bool = False) -> list[int]:
        """The ids that `text` spells or, with `ids`, lists."""
        if ids or self.names is None:
            return [self._number(word) for word in text.split()]
        return [self._look_up(piece) for piece in self._split(text)]

    def spell(self, ids: Iterable[int]) -> str:
        return (" " if self.names is None else self.separator).join(map(self.name, ids))

    def spell_in_parts(self, ids: Sequence[int], longest: int) -> list[str]:
        """Texts that each parse to at most `longest` ids. A tokenizer may find more than were spelt."""
        parts = []
        first = 0
        while first < len(ids):
            length = max(longest, 1)
            while length > 1 and len(self.parse(self.spell(ids[first : first + length]))) > longest:
                length -= 1
            parts.append(self.spell(ids[first : first + length]))
            first += length
        return [part for part in parts if part and 0 < len(self.parse(part)) <= longest]

    def settled(self, ids: Sequence[int]) -> str:
        """As much of their text as no later id can change."""
        return self.spell(ids)

    def names_in_utf8(self) -> list[bytes]:
        return [self.name(id_).encode() for id_ in range(self.size)]

    def name(self, id_: int) -> str:
        return str(id_) if self.names is None else self.names[id_]

    def _split(self, text: str) -> list[str]:
        if self.separator == "":
            text = text if " " in self._ids else text.strip(" \u00a0")
            # An accented letter may be typed as one code point or as two.
            return list(text if self._ids.keys() >= set(text) else unicodedata.normalize("NFC", text))
        pieces = text.split(self.separator)
        if self.separator == " ":
            return [word for piece in pieces for word in ([piece] if piece in self._ids else piece.split())]
        return [piece if piece in self._ids else piece.strip() for piece in pieces] if text else []

    def _look_up(self, piece: str) -> int:
        id_ = self._ids.get(piece, self._folded_ids.get(_fold(piece)))
        if id_ is None:
            known = [name for name in self._ids if self.separator or len(name) == 1]
            listed = " ".join(name if name.strip() else repr(name) for name in known[:60])
            raise InputError(
                f"{piece[:40]!r} is not one of the model's symbols, which are: "
                f"{listed}{' ...' if len(known) > 60 else ''}"
            )
        return id_

    def _number(self, word: str) -> int:
        if not (word.isascii() and word.isdecimal() and len(word) < 20 and int(word) < self.size):
            raise InputError(
                f"{word[:40]!r} is not an id; give whole numbers from 0 to {self.size - 1}, "
                "separated by spaces"
            )
        return int(word)

    def _check(self, names: Sequence[str]) -> None:
        if len(names) != self.size:
            raise InputError(f"{len(names)} symbols are listed, but the embedding has {self.size} rows")
        for name, count in Counter(names).items():
            if count > 1:
                raise InputError(f"{name!r} is listed {count} times; each id needs a symbol of its own")
            if not name:
                raise InputError(f"the symbol of id {names.index(name)} is empty")
            if self.separator and self.separator in name:
                raise InputError(f"{name!r} contains the separator, {self.separator!r}")


class Speller:
    """Gives a reply's text as its tokens come. The parts add up to what `spell` gives for all of them."""

    def __init__(self, symbols: Symbols, ends: Collection[int]) -> None:
        self._symbols = symbols
        self._ends = ends
        self._ended = False
        self._tokens: list[int] = []
        self._given = 0

    def add(self, token: int) -> str:
        """The text that `token` adds. What a later one could change, such as half a character, waits."""
        self._ended = self._ended or token in self._ends
        if not self._ended:
            self._tokens.append(token)
        return self._rest_of(self._symbols.settled(self._tokens))

    def finish(self) -> str:
        """What was still waiting."""
        return self._rest_of(self._symbols.spell(self._tokens))

    def _rest_of(self, text: str) -> str:
        rest = text[self._given :]
        self._given = max(self._given, len(text))
        return rest


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
