"""What operations read and make: values, which are found at run time, and constants."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Formats
from utgen_golden.support.large import make_room

Numeric = NDArray[Any]  # floats until the program is quantized, and then integers


class Kind(Enum):
    """How a value's number format is chosen."""

    OWN = auto()  # by its own range, or to suit its reader
    STREAM = auto()  # the residual stream: a side's values of this kind share a format, if they are alike
    ADDEND = auto()  # in the stream's format, within whose headroom it lies
    NORMED = auto()  # a norm's result on its way to products: of the stream, unless numbers are dynamic
    NARROW = auto()  # an operand's width, with an exponent found at run time
    CACHED = auto()  # a K or V, which other positions read
    LOGIT = auto()  # a base-2 logarithm in a fixed format
    PROBABILITY = auto()
    GATE = auto()  # between 0 and 1, in the format of a scale
    STEP_WEIGHT = auto()  # what the halting unit holds

    def bits(self, formats: Formats) -> int:
        if self is Kind.CACHED:
            return WEIGHT_BITS
        return OPERAND_BITS if self in (Kind.NARROW, Kind.PROBABILITY, Kind.GATE) else formats.activation_bits

    @property
    def clips_by_design(self) -> bool:
        """At a probability of 1, far out on a curve, or by a last half rounded up. That is not counted."""
        return self in (Kind.NARROW, Kind.PROBABILITY, Kind.GATE)


class Keys(IntEnum):
    """The positions that an attention sees."""

    NONE = 0
    SOURCE = 1  # the whole source
    PREFIX = 2  # the decoder's, up to its own
    WINDOW = 3  # the last `Options.window` of those


@dataclass(frozen=True, eq=False)
class Value:
    """A vector at each position. It is made once, unless it is a `variable`. The label is only for people."""

    label: str
    size: int  # of all heads together; 0 where each head has an element for each of `keys`
    kind: Kind = Kind.OWN
    heads: int = 1
    keys: Keys = Keys.NONE
    variable: bool = False

    @property
    def head_size(self) -> int:
        return self.size // self.heads


@dataclass(frozen=True, eq=False)
class Constant:
    """An array that is worked out whenever it is called for.

    So passes can rewrite a model that is larger than memory, or that has no weights yet.
    """

    shape: tuple[int, ...]
    compute: Callable[[], Numeric]

    @classmethod
    def of(cls, array: Numeric, dtype: type[np.generic] | None = None) -> "Constant":
        return cls(tuple(array.shape), lambda: np.asarray(array, dtype))

    def __call__(self) -> Numeric:
        make_room(8 * self.size)  # It may become floats.
        return self.compute()

    def map(self, function: Callable[[Numeric], Numeric], shape: tuple[int, ...] | None = None) -> "Constant":
        return Constant(shape or self.shape, lambda: function(self()))

    @cached_property
    def size(self) -> int:
        return prod(self.shape)


class Index(Enum):
    """What picks the row of a table."""

    NONE = auto()
    TOKEN = auto()
    POSITION = auto()
    STEP = auto()
    DISTANCE = auto()  # A row for each head, with an element for each distance from the query to a key.


@dataclass(frozen=True, eq=False)
class Table:
    """[rows, size]. A row of one head's size serves every head."""

    rows: Constant
    index: Index = Index.NONE

    @classmethod
    def of(cls, rows: Numeric, index: Index = Index.NONE) -> "Table":
        """A single row may be a vector."""
        return cls(Constant.of(rows if len(rows.shape) == 2 else rows[None], np.float64), index)

    def map(self, function: Callable[[Numeric], Numeric]) -> "Table":
        return Table(self.rows.map(function), self.index)
