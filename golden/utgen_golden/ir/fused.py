"""A chain of small operations that the datapath does in one go. It becomes one instruction.

    saturate(function(narrow(feed - offset) * factor * gains + bias + residual))

The fields are in the order in which the data meets them.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property

from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Constant, Keys, Kind, Numeric, Table, Value
from utgen_golden.numbers import VECTOR_GUARD, Formats


class Feed(IntEnum):
    """What enters the vector stage."""

    NOTHING = 0
    VECTOR = 1  # the source itself
    WEIGHTS = 2  # the matrix times the source
    KEYS = 3
    VALUES = 4
    ROW = 5  # the token's row of the matrix, times that row's scale
    FRAME = 8  # one of the request's. To a core it is a spilled vector.

    @property
    def is_product(self) -> bool:
        return self in (Feed.WEIGHTS, Feed.KEYS, Feed.VALUES)


class Statistic(Enum):
    """What a unit finds out about a vector as it goes by."""

    MOMENTS = auto()
    MAXIMUM = auto()
    SUM = auto()
    EXPONENT = auto()
    PEAK = auto()


class Scalar(IntEnum):
    """The offset and the factor that are found at run time, for each head."""

    ONE = 0
    NORM = 1  # subtract the mean, multiply by the inverse root
    ROOT = 2  # the inverse root alone, for a norm that is folded into the weights
    STEP_WEIGHT = 3
    MAXIMUM = 4  # subtract it
    RECIPROCAL = 5  # divide by the sum
    TEMPERATURE = 6  # subtract the maximum, multiply by the inverse temperature
    NARROW = 7  # drop the bits that an operand has no room for
    RESTORE = 8  # make up for those that the multiplier dropped
    PEAK = 9  # divide by the scale under which a K or V is kept
    PENALTY = 10  # give the logits their level back, and penalise the ids seen. The gains, if any, are bans.
    CUTOFF = 11  # subtract the maximum, and drop what lies deeper than the cutoff. So does TEMPERATURE.

    @property
    def statistic(self) -> Statistic | None:
        return _STATISTICS.get(self)


_STATISTICS = {
    Scalar.NORM: Statistic.MOMENTS,
    Scalar.ROOT: Statistic.MOMENTS,
    Scalar.MAXIMUM: Statistic.MAXIMUM,
    Scalar.TEMPERATURE: Statistic.MAXIMUM,
    Scalar.PENALTY: Statistic.MAXIMUM,
    Scalar.CUTOFF: Statistic.MAXIMUM,
    Scalar.RECIPROCAL: Statistic.SUM,
    Scalar.NARROW: Statistic.EXPONENT,
    Scalar.PEAK: Statistic.PEAK,
}


class Decision(Enum):
    """What is decided from the result, besides keeping it."""

    NONE = auto()
    HALT = auto()
    BEST = auto()  # the token is the id of the greatest element
    DRAW = auto()  # or it is drawn from these powers
    REPLY = auto()  # the token leaves, with its element of this distribution
    TOP_K = auto()  # the cutoff that leaves so many of the source's elements
    TOP_P = auto()  # or such a share of their powers, and only those that min-p allows
    FOLLOWER = auto()  # it is the id that a guess falls back on


@dataclass(frozen=True, eq=False)
class Rounding:
    """What the quantizer adds, besides turning the constants into integers."""

    shift: int = VECTOR_GUARD
    epsilon: int = 0
    scale: Numeric | None = None  # [size]: what a 1 in the result stands for, where that is fixed
    zero_point: Numeric | None = None  # [size]: what a 0 stands for

    def dequantize(self, values: Numeric) -> Numeric:
        """What a result stands for in the float program."""
        assert self.scale is not None
        return values * self.scale + (0 if self.zero_point is None else self.zero_point)


@dataclass(frozen=True, eq=False)
class Fused(Operation):
    feed: Feed = Feed.NOTHING
    source: Value | None = None
    tap: int = 0
    frame: int = 0  # which of its position's
    swapped: bool = False
    weight: Constant | None = None  # [size, inputs]
    cache: Value | None = None  # the K or V that takes the weight's place
    score_scale: float = 1  # The quantizer puts it in the query's format
    scalar: Scalar = Scalar.ONE
    measured: Value | None = None  # what the scalar is found from
    keeps_mean: bool = False  # whether a layer norm does
    gains: Table | None = None  # for each element; of a product, each row's scale
    multiplier: Value | None = None  # in the gains' place: a vector, or the scales of a K or V
    bias: Table | None = None
    residual: Value | None = None
    function: Function = Function.NONE
    decision: Decision = Decision.NONE
    variable: Value | None = None  # that the result is assigned to
    rounding: Rounding = Rounding()
    block_scales: Constant | None = None  # [size, blocks], where the weight is made of codes

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        found = (self.source, self.cache, self.measured, self.multiplier, self.residual)
        return tuple(dict.fromkeys(value for value in found if value is not None))

    @cached_property
    def vectors(self) -> tuple[Value, ...]:
        """The inputs whose elements are read from a position's own memory."""
        own = None if self.multiplier is None or self.multiplier.kind is Kind.CACHED else self.multiplier
        return tuple(dict.fromkeys(value for value in (self.source, own, self.residual) if value is not None))

    @property
    def target(self) -> Value:
        return self.variable or self.result

    @property
    def label(self) -> str:
        return self.result.label

    @property
    def is_cached(self) -> bool:
        return self.result.kind is Kind.CACHED

    def is_coded(self, formats: Formats) -> bool:
        """What a decision rests on directly keeps its 8 bits."""
        return formats.has_codes and self.feed is Feed.WEIGHTS and self.result.kind is not Kind.LOGIT

    @property
    def keys(self) -> Keys:
        return self.result.keys or (self.source.keys if self.source else Keys.NONE)

    @property
    def counts_saturation(self) -> bool:
        shapes_logits = self.scalar in (Scalar.TEMPERATURE, Scalar.PENALTY, Scalar.CUTOFF)
        return not (self.result.kind.clips_by_design or shapes_logits)

    @property
    def is_probe(self) -> bool:
        """It is done again and again, to find a cutoff, and nothing reads its result."""
        return self.decision in (Decision.TOP_K, Decision.TOP_P)


def shared_values(side: Side[Fused]) -> set[Value]:
    """What other positions read: K, V and a convolution's input."""
    cached = {operation.result for operation in side if operation.is_cached}
    return cached | {operation.source for operation in side if operation.tap and operation.source}
