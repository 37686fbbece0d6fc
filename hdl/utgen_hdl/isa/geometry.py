"""The shape of the datapath."""

from dataclasses import dataclass

from amaranth.utils import ceil_log2

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_golden.numbers.codes import BLOCK

MOST_ROWS = 16


def ceiling(count: int, size: int) -> int:
    return -(-count // size)


def sum_bits(longest: int) -> int:
    """Enough for a dot product of `longest` terms, whatever their values."""
    return WEIGHT_BITS + OPERAND_BITS + ceil_log2(longest)


@dataclass(frozen=True)
class Geometry:
    """`rows` dot products of `columns` multipliers each.

    A beat multiplies one tile of a matrix by one word of `columns` elements. Each run of tiles ends in a
    group of `rows` sums, which the vector stage takes at once, so no finished sum ever waits. `rows` is a
    power of two that divides `columns`, so that groups fill a word exactly.
    """

    rows: int
    columns: int

    @classmethod
    def choices(cls, lanes: int) -> list["Geometry"]:
        rows = (1 << power for power in range(MOST_ROWS.bit_length()))
        return [cls(count, lanes // count) for count in rows if lanes % count**2 == 0]

    @property
    def lanes(self) -> int:
        return self.rows * self.columns

    @property
    def banks(self) -> int:
        """Groups in a word."""
        return self.columns // self.rows

    @property
    def row_levels(self) -> int:
        """Levels of a tree over a group."""
        return ceil_log2(self.rows)

    @property
    def block_beats(self) -> int:
        """Beats that share the scales of a block of codes."""
        return ceiling(BLOCK, self.columns)

    @property
    def tile_blocks(self) -> int:
        """Such scales in a tile's row."""
        return ceiling(self.columns, BLOCK)

    def groups(self, elements: int) -> int:
        return ceiling(elements, self.rows)

    def words(self, elements: int) -> int:
        return ceiling(elements, self.columns)
