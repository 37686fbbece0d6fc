"""Rounding, saturation and the vector stage's two steps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden.numbers.formats import MANTISSA_FRACTION, SCALE_FRACTION, Integers, Mask


def to_integers(x: ArrayLike) -> Integers:
    return np.floor(np.asarray(x) + 0.5).astype(np.int64)


def round_shift(x: ArrayLike, amount: ArrayLike) -> Integers:
    """`x / 2**amount` to the nearest integer, halves going up."""
    return np.asarray(((np.asarray(x) << 1 >> amount) + 1) >> 1)


def saturate(x: Integers, bits: int) -> tuple[Integers, Mask]:
    """The nearest signed values of `bits` bits, and where that changed anything."""
    clipped = np.minimum(np.maximum(x, -(1 << bits - 1)), (1 << bits - 1) - 1)
    return clipped, clipped != x


def bit_length(x: ArrayLike) -> Integers:
    return np.frexp(np.asarray(x))[1].astype(np.int64)


class Factor(NamedTuple):
    """A number found at run time that scales a whole vector: `mantissa / 2**(16 + exponent)`."""

    mantissa: Integers
    exponent: Integers


ONE = Factor(np.array(1 << MANTISSA_FRACTION), np.array(0))


def narrow(wide: Integers, amount: ArrayLike, bits: int) -> tuple[Integers, Mask]:
    """Bring sums down to a multiplier's width. Exponents go into `amount`, where they lose least."""
    halves = wide << 1 >> np.minimum(np.maximum(amount, 0), 63)
    x, clipped = saturate(halves + 1 >> 1, bits)
    return x, clipped | (halves < -(1 << bits))  # The sign is tested before a last half is rounded up.


def rescale(x: Integers, scale: ArrayLike, mantissa: Integers) -> Integers:
    """Multiply by each row's scale and by a factor's mantissa."""
    return round_shift(x * round_shift(np.asarray(scale) * mantissa, MANTISSA_FRACTION), SCALE_FRACTION)
