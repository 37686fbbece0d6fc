"""What is found at run time for a whole vector, or for each of its heads."""

from dataclasses import dataclass

import numpy as np

from utgen_golden.numbers.arithmetic import ONE, Factor, bit_length, round_shift
from utgen_golden.numbers.formats import (
    CERTAIN,
    MANTISSA_FRACTION,
    MULTIPLIER_BITS,
    OPERAND_BITS,
    PROBABILITY_FRACTION,
    Integers,
    Mask,
)
from utgen_golden.numbers.tables import inverse_root

PEAK_SHIFT = 17  # from a 32-bit peak to a scale of at most 1


@dataclass(frozen=True)
class Moments:
    """How a norm's mean and spread come from the sum and the sum of squares of `width` elements.

    The spread is the variance times `width**2` for a layer norm, which is `centred`, and the mean square
    times `width` for an RMS norm. Those powers of the width go into the scales, so nothing is divided.
    """

    width: int
    centred: bool

    @property
    def sum_shift(self) -> int:
        """Makes the sum fit a multiplier."""
        return max(0, (self.width - 1).bit_length() + OPERAND_BITS - MULTIPLIER_BITS)

    @property
    def mean_shift(self) -> int:
        return MANTISSA_FRACTION + (self.width - 1).bit_length() - self.sum_shift

    @property
    def mean_multiplier(self) -> int:
        return round((1 << self.mean_shift + self.sum_shift) / self.width)

    @property
    def gain(self) -> float:
        """What the inverse root of the spread must be multiplied by to give 1 / deviation."""
        return float(self.width if self.centred else self.width**0.5)

    def __call__(
        self, x: Integers, epsilon: Integers | int, *, keeps_mean: bool = False
    ) -> tuple[Integers, Factor]:
        """The mean and the inverse root of each row. `epsilon` is added to the sum of squares.

        Where a layer norm `keeps_mean`, the sum counts as 0, and a shorter row as if padded with zeros.
        """
        spread = (x * x).sum(axis=-1, keepdims=True) + epsilon
        mean = np.zeros_like(spread)
        if self.centred:
            total = round_shift(x.sum(axis=-1, keepdims=True) * (not keeps_mean), self.sum_shift)
            mean = round_shift(total * self.mean_multiplier, self.mean_shift)
            spread = self.width * spread - (total * total << 2 * self.sum_shift)
        return mean, inverse_root(np.maximum(spread, 1))


def _peak(x: Integers, axis: int | tuple[int, ...]) -> Integers:
    """A negative number is inverted and not negated, which takes no adder."""
    return np.asarray((x ^ x >> 63).max(axis=axis, keepdims=True))


def exponent(x: Integers) -> Integers:
    """The bits that a vector must drop to fit an operand. The last two axes are its heads and elements."""
    return np.maximum(bit_length(_peak(x, (-2, -1))) - (OPERAND_BITS - 1), 0)


def peak_scale(x: Integers) -> Integers:
    """The scale under which each head of a K or V is kept. It is rounded up, so that nothing saturates."""
    return (_peak(x, -1) >> PEAK_SHIFT) + 1


def survivor_share(p: Integers, total: Integers) -> Integers:
    """Under the survival rule, `p` is a share of what has not halted yet."""
    return p * (CERTAIN - total) >> PROBABILITY_FRACTION


def halt(p: Integers, total: Integers, threshold: int, *, must_stop: Mask | bool) -> tuple[Mask, Integers]:
    """Whether a running position stops at this step, and the weight g that the step has in its output."""
    stop = (total + p > threshold) | must_stop
    return stop, np.where(stop, CERTAIN - total, p)


def step_weight_factor(step_weight: Integers) -> Factor:
    return Factor(step_weight << MANTISSA_FRACTION - PROBABILITY_FRACTION, ONE.exponent)


def temperature_factor(inverse_temperature: int) -> Factor:
    """The 16-bit setting as a factor, with its leading one moved to the top."""
    shift = MANTISSA_FRACTION - bit_length(inverse_temperature)
    return Factor(np.asarray(inverse_temperature << shift), np.asarray(shift))
