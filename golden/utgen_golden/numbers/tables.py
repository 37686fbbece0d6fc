"""The functions that are looked up, each with its bound."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers.arithmetic import Factor, bit_length, round_shift, to_integers
from utgen_golden.numbers.formats import (
    CERTAIN,
    LOGIT_FRACTION,
    MANTISSA_FRACTION,
    PROBABILITY_FRACTION,
    SCALE_FRACTION,
    UNIT_SCALE,
    Integers,
)

_EXACT_BITS = 53  # `bit_length` goes through a float, and the widest norm's spread has more


def _table(values: NDArray[np.floating], fraction: int) -> Integers:
    return to_integers(values * (1 << fraction))


EXPONENTIAL_TABLE = _table(
    2 ** (np.arange(1 << LOGIT_FRACTION) / (1 << LOGIT_FRACTION)), PROBABILITY_FRACTION
)


def fine_exponential(x: Integers, fraction_bits: int) -> Integers:
    """`2**x` for logits `x` of at most 0, cut off after so many bits of fraction."""
    whole = x >> LOGIT_FRACTION
    fraction = x & (len(EXPONENTIAL_TABLE) - 1)
    entry = EXPONENTIAL_TABLE[fraction] << fraction_bits - PROBABILITY_FRACTION
    return entry >> np.minimum(np.maximum(-whole, 0), 31)


def exponential(x: Integers) -> Integers:
    """`2**x` as a probability, for logits `x` of at most 0. It is within 1 unit of the true value."""
    return round_shift(fine_exponential(x, PROBABILITY_FRACTION + 1), 1)


SIGMOID_DROP = 2  # low bits of a logit that the table does without
SIGMOID_TABLE = _table(
    1 / (1 + 2 ** -(np.arange(512) / 2 ** (LOGIT_FRACTION - SIGMOID_DROP))), PROBABILITY_FRACTION
)


def sigmoid(x: Integers) -> Integers:
    """`1 / (1 + 2**-x)` as a probability, within 0.003 of the true value."""
    upper = SIGMOID_TABLE[np.minimum(round_shift(np.abs(x), SIGMOID_DROP), len(SIGMOID_TABLE) - 1)]
    return np.where(x < 0, CERTAIN - upper, upper)


@dataclass(frozen=True)
class Gate:
    """What a smooth activation multiplies its input by, as a scale, within 0.0021. A 1 in `x` is `step`."""

    exact: Callable[[NDArray[np.floating]], NDArray[np.floating]]
    step: float

    @cached_property
    def table(self) -> Integers:
        """It ends in 1, so that however large an input is, it passes whole or not at all."""
        return np.append(_table(self.exact(self.step * np.arange(511)), SCALE_FRACTION), UNIT_SCALE)

    def __call__(self, x: Integers) -> Integers:
        upper = self.table[np.minimum(np.abs(x), len(self.table) - 1)]
        return np.where(x < 0, UNIT_SCALE - upper, upper)


GATES = {
    "silu": Gate(lambda x: 0.5 + 0.5 * np.tanh(x / 2), 1 / 64),
    "gelu": Gate(lambda x: 0.5 + 0.5 * np.vectorize(math.erf)(x / math.sqrt(2)), 1 / 128),
    "gelu_tanh": Gate(lambda x: 0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)), 1 / 128),
}


@dataclass(frozen=True)
class Inverse:
    """`x ** (-1 / degree)` of a positive integer, looked up by the bits that follow its leading one."""

    degree: int
    fraction_bits: int

    @cached_property
    def table(self) -> Integers:
        octave, fraction = np.divmod(np.arange(self.degree << self.fraction_bits), 1 << self.fraction_bits)
        middle = 2.0**octave * (1 + (fraction + 0.5) / (1 << self.fraction_bits))
        return _table(middle ** (-1 / self.degree), MANTISSA_FRACTION)

    def __call__(self, x: Integers) -> Factor:
        dropped = np.maximum(bit_length(x) - _EXACT_BITS, 0)
        x = x >> dropped
        leading = bit_length(x) - 1
        fraction = (x << self.fraction_bits >> leading) - (1 << self.fraction_bits)
        exponent, octave = np.divmod(leading + dropped, self.degree)
        return Factor(self.table[(octave << self.fraction_bits) + fraction], exponent)


# Each is within 0.1% of the true value.
reciprocal = Inverse(degree=1, fraction_bits=9)
inverse_root = Inverse(degree=2, fraction_bits=8)
