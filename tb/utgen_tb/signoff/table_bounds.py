"""Each table function against the true one, over every input that the largest core can give it."""

from dataclasses import dataclass

import numpy as np

from utgen_golden import numbers
from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_VOCABULARY
from utgen_golden.model.weights import Array
from utgen_golden.numbers import ACTIVATION_BITS, CERTAIN, LOGIT_FRACTION, Integers, Inverse

MAX_WIDTH = 4096  # of a core; a float model may be wider
LARGEST_SUM = max(MAX_LENGTH, MAX_VOCABULARY) * CERTAIN
# That of a vector which alternates between the extremes, with the largest epsilon.
LARGEST_SPREAD = (MAX_WIDTH * ((1 << ACTIVATION_BITS) - 1) // 2) ** 2 + (MAX_WIDTH << numbers.EPSILON_BITS)


@dataclass(frozen=True)
class TableCheck:
    """`inputs` counts those that were tried. `unit` is that of the error and of its bound."""

    name: str
    inputs: int
    worst_error: float
    bound: float
    unit: str
    passed: bool


def check_tables() -> list[TableCheck]:
    """The bounds are those that `utgen_golden.numbers` states."""
    below_zero = np.arange(-(1 << numbers.MULTIPLIER_BITS - 1), 1)
    logits = np.arange(-(1 << ACTIVATION_BITS - 1), 1 << ACTIVATION_BITS - 1)
    exponential = numbers.exponential(below_zero) - CERTAIN * _power(below_zero)
    sigmoid = numbers.sigmoid(logits) / CERTAIN - 1 / (1 + _power(-logits))
    return [
        _check("exponential", exponential, 1, "units of 2^-15"),
        _check("sigmoid", sigmoid, 0.003, "absolute"),
        _check("reciprocal", _relative_errors(numbers.reciprocal, LARGEST_SUM), 0.001, "relative"),
        _check("inverse root", _relative_errors(numbers.inverse_root, LARGEST_SPREAD), 0.001, "relative"),
    ]


def _check(name: str, errors: Array, bound: float, unit: str) -> TableCheck:
    worst = float(np.abs(errors).max())
    return TableCheck(name, len(errors), worst, bound, unit, worst <= bound)


def _power(logits: Integers) -> Array:
    return np.exp2(logits / (1 << LOGIT_FRACTION))


def _relative_errors(function: Inverse, largest: int) -> Array:
    """Inputs with the same leading bits share a result, so the worst error is at one end of such a run."""
    leading = np.arange(1, 2 << function.fraction_bits)[:, None]
    shifts = np.arange(largest.bit_length() - function.fraction_bits)
    x = np.unique(np.minimum([leading << shifts, (leading + 1 << shifts) - 1], largest))
    mantissa, exponent = function(x)
    return np.asarray(
        np.ldexp(mantissa * 1.0, -numbers.MANTISSA_FRACTION - exponent) * x ** (1 / function.degree) - 1
    )
