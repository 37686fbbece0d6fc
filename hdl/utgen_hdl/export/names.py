"""Plain Verilog identifiers."""

import re
from collections.abc import Iterable, Sequence


class Names:
    """The names in one scope."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken

    def add(self, wanted: str) -> str:
        """`wanted` as words joined by single underscores, and numbered if that name is taken."""
        name = stem = "_".join(re.findall(r"[A-Za-z0-9]+", wanted))
        while name in self._taken:
            self._counts[stem] = count = self._counts.get(stem, 1) + 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def shared_words(paths: Sequence[Sequence[str]]) -> list[str]:
    """What a module's instances have in common: `exponential` for `exponential_0` and `exponential_1`."""
    first, *others = ("_".join(path).split("_") for path in paths)
    return [word for word in first if all(word in other for other in others)]
