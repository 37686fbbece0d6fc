"""The small operations that the front end writes. Each acts at every position, and makes one `result`."""

from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import ClassVar, Self

from utgen_golden.ir.values import Constant, Table, Value


class Function(IntEnum):
    NONE = 0
    RELU = 1
    EXPONENTIAL = 2  # of the distance below the head's greatest element
    GATE = 3  # what the model's smooth activation multiplies its input by


@dataclass(frozen=True, eq=False)
class Operation:
    has_effect: ClassVar[bool] = False  # so that it stays, even if nothing reads its result

    result: Value

    @cached_property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(
            value for field in fields(self)[1:] if isinstance(value := getattr(self, field.name), Value)
        )

    @property
    def target(self) -> Value:
        """What later operations read the result as."""
        return self.result

    def reading(self, old: Value, new: Value) -> Self:
        """The same operation, with another input."""
        changes = {field.name: new for field in fields(self)[1:] if getattr(self, field.name) is old}
        return replace(self, **changes)


@dataclass(frozen=True, eq=False)
class Lookup(Operation):
    """A row of a table, or without one zeros."""

    table: Table | None


@dataclass(frozen=True, eq=False)
class Pick(Operation):
    """The token's row of the head's matrix, which is stored once, or of what rounding took from that."""

    weight: Constant


@dataclass(frozen=True, eq=False)
class Frame(Operation):
    """The request's frame that is so far `ahead` of the position's first, and zeros beyond either end."""

    ahead: int


@dataclass(frozen=True, eq=False)
class Product(Operation):
    """`weight @ x + bias`."""

    x: Value
    weight: Constant
    bias: Table


@dataclass(frozen=True, eq=False)
class Scale(Operation):
    """`gains * x + bias`, element by element."""

    x: Value
    gains: Table
    bias: Table | None = None


@dataclass(frozen=True, eq=False)
class Add(Operation):
    x: Value
    y: Value


@dataclass(frozen=True, eq=False)
class Multiply(Operation):
    """`x * y`. If `y` is a V, it stands for the scales that V is kept under, which in floats are 1."""

    x: Value
    y: Value


@dataclass(frozen=True, eq=False)
class Normalize(Operation):
    """Each head, less its mean under a layer norm, over its root mean square."""

    x: Value
    keeps_mean: bool = False  # even so. It may then be narrower than the model.


@dataclass(frozen=True, eq=False)
class Apply(Operation):
    x: Value
    function: Function


@dataclass(frozen=True, eq=False)
class Move(Operation):
    """`x` of the position `tap` ahead, and zero beyond either end. `swapped` exchanges neighbours."""

    x: Value
    tap: int = 0
    swapped: bool = False


@dataclass(frozen=True, eq=False)
class Convert(Operation):
    """The same vector in the format of the result's kind. Other positions can read a `CACHED` one."""

    x: Value


@dataclass(frozen=True, eq=False)
class Score(Operation):
    """`score_scale` times each head's dot product with every visible K, plus `bias`. A group has one K."""

    query: Value
    cache: Value
    score_scale: float
    bias: Table | None = None


@dataclass(frozen=True, eq=False)
class Weigh(Operation):
    """The sum of the visible Vs, each times its weight, over the sum of `powers`."""

    weights: Value
    cache: Value
    powers: Value


@dataclass(frozen=True, eq=False)
class Halt(Operation):
    """Decides whether the position stops at this step. The result is the step's weight in its output."""

    has_effect = True

    logit: Value


@dataclass(frozen=True, eq=False)
class Assign(Operation):
    """The result is a variable."""

    has_effect = True

    x: Value
