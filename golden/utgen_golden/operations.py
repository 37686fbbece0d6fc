"""The integer model's one kind of step, and what follows from how such steps feed each other.

Every tensor of the model is one `Operation`: a matrix product or a plain pass over a vector, then

    saturate(relu(narrow(x - offset) * factor * scale + bias + residual))

The quantizer writes the equations as lists of operations. The integer model runs those lists in NumPy, and
the compiler turns each operation into one instruction. Nothing here knows of lanes, schedules or cycles.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from utgen_golden import numbers
from utgen_golden.model.weights import Array
from utgen_golden.numbers import Factor, Integers, Mask


class Role(IntEnum):
    """What an operation's result is, where that matters to whatever reads it."""

    PLAIN = 0
    QUERY = 1
    KEY = 2
    VALUE = 3
    SCORES = 4
    EXPONENTIAL = 5
    CONTEXT = 6
    HALTING = 7
    LOGITS = 8
    TEMPERED = 9
    DISTRIBUTION = 10


class Scalar(IntEnum):
    """The offset and the factor that are found at run time. All but the gate come from the source."""

    ONE = 0
    NORM = 1  # subtract the mean, multiply by the inverse root
    ROOT = 2  # the inverse root alone, for a norm that is folded into the weights
    GATE = 3  # the step's halting weight
    MAXIMUM = 4  # subtract each head's maximum
    RECIPROCAL = 5  # divide by each head's sum
    TEMPERATURE = 6  # subtract the maximum, multiply by the inverse temperature


class Index(IntEnum):
    """What picks the row of a bias table."""

    NONE = 0
    TOKEN = 1
    POSITION = 2
    STEP = 3


class Keys(IntEnum):
    """The positions that an attention sees."""

    NONE = 0
    SOURCE = 1  # the whole source
    PREFIX = 2  # the decoder's, up to its own


# A softmax clips by design, at a probability of 1 and far below its maximum, so that is not counted.
CLIPS_BY_DESIGN = (Role.EXPONENTIAL, Role.TEMPERED, Role.DISTRIBUTION)


@dataclass(frozen=True, eq=False)
class Operation:
    name: str  # the float model's name for the same tensor, where it has one
    target: str  # where the result is kept; later operations read it by this name
    size: int  # of the result; 0 where it has an element for each head and key
    role: Role = Role.PLAIN
    heads: int = 1
    source: str | None = None
    tap: int = 0  # the source is that of the position so far ahead, and zero beyond either end
    weight: Integers | None = None  # [size, inputs]
    cache: str | None = None  # the K or V that takes the weight's place
    keys: Keys = Keys.NONE
    scalar: Scalar = Scalar.ONE
    epsilon: int = 0
    shift: int = numbers.PASS_GUARD
    scale: Integers | None = None  # [size]; None is 1
    bias: Integers | None = None  # [rows, size]
    bias_index: Index = Index.NONE
    residual: str | None = None
    relu: bool = False
    unit: Array | None = None  # [size]: what a 1 in the result stands for
    origin: Array | None = None  # [steps or 1, size]: what a 0 stands for

    @property
    def is_product(self) -> bool:
        return self.weight is not None or self.cache is not None

    @property
    def is_cached(self) -> bool:
        return self.role in (Role.KEY, Role.VALUE)

    @property
    def bits(self) -> int:
        return numbers.WEIGHT_BITS if self.is_cached else numbers.ACTIVATION_BITS

    @property
    def reads(self) -> set[str]:
        return {name for name in (self.source, self.residual) if name is not None}

    @cached_property
    def matrix(self) -> Array:
        """The weight as floats, which hold every sum exactly and multiply far sooner than integers."""
        assert self.weight is not None
        return np.ascontiguousarray(self.weight.T, dtype=np.float64)

    def finish(self, wide: Integers, factor: Factor, addend: Integers | int) -> tuple[Integers, Mask]:
        """The result, from the guarded sums and bias plus residual, and which elements saturated."""
        x, saturated = numbers.narrow(wide, self.shift, factor)
        if self.role == Role.EXPONENTIAL:
            x = numbers.exponential(x)
        else:
            x = numbers.rescale(x, numbers.UNIT_SCALE if self.scale is None else self.scale, factor) + addend
        x, clipped = numbers.saturate(np.maximum(x, 0) if self.relu else x, self.bits)
        return x, (saturated | clipped) & (self.role not in CLIPS_BY_DESIGN)

    def real(self, values: Integers, step: int) -> Array:
        """What the result stands for in the float model. It needs a `unit`."""
        assert self.unit is not None
        origin = 0 if self.origin is None else self.origin[min(step, len(self.origin)) - 1]
        return np.asarray(values * self.unit + origin)


@dataclass(frozen=True, eq=False)
class IntegerStack:
    """The encoder or the decoder: what is done to a position before, in and after the loop over steps."""

    name: str
    embed: tuple[Operation, ...]
    step: tuple[Operation, ...]
    output: tuple[Operation, ...]
    evolves: bool  # whether a halted position's state goes on changing

    @property
    def state(self) -> str:
        return f"{self.name}.state"

    @property
    def mixed(self) -> str:
        return f"{self.name}.mixed"

    @cached_property
    def halts(self) -> bool:
        return any(operation.role == Role.HALTING for operation in self.step)

    @cached_property
    def shared(self) -> frozenset[str]:
        """The tensors that other positions read: K, V and a convolution's input."""
        cached = {operation.target for operation in self.step if operation.is_cached}
        return frozenset(
            cached | {operation.source for operation in self.step if operation.tap and operation.source}
        )

    @cached_property
    def tail(self) -> tuple[Operation, ...]:
        """What a halted position must still do at each step, because other positions read the results."""
        needed = {self.state} if self.evolves else set()
        tail = []
        for operation in reversed(self.step if self.halts else ()):
            if operation.target in needed | self.shared:
                needed = needed - {operation.target} | operation.reads
                tail.append(operation)
        return tuple(reversed(tail))

    @cached_property
    def tail_settles(self) -> bool:
        """Whether the tail gives the same K and V at every step, so that once is enough."""
        return not self.evolves and not any(
            operation.bias_index == Index.STEP or operation.cache or operation.tap for operation in self.tail
        )


def softmax_operations(vocabulary: int, *, tempered: bool) -> tuple[Operation, ...]:
    """From the logits to the distribution over the vocabulary, in the same way for every model."""
    temper = Operation(
        "tempered",
        "tempered",
        vocabulary,
        Role.TEMPERED,
        source="logits",
        scalar=Scalar.TEMPERATURE,
        shift=numbers.PASS_GUARD + numbers.TEMPERATURE_FRACTION - numbers.MANTISSA_FRACTION,
    )
    raise_to = Operation(
        "powers",
        "powers",
        vocabulary,
        Role.EXPONENTIAL,
        source="tempered" if tempered else "logits",
        scalar=Scalar.MAXIMUM,
    )
    divide = Operation(
        "distribution",
        "distribution",
        vocabulary,
        Role.DISTRIBUTION,
        source="powers",
        scalar=Scalar.RECIPROCAL,
        shift=numbers.PASS_GUARD - numbers.PROBABILITY_FRACTION,
    )
    return (temper, raise_to, divide) if tempered else (raise_to, divide)
