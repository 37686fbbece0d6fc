"""Each table function against the true one, over the whole range that the largest core can give it."""

from dataclasses import dataclass

import numpy as np

from utgen_golden import numbers
from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_VOCABULARY, MAX_WIDTH
from utgen_golden.model.weights import Array
from utgen_golden.numbers import CERTAIN, OPERAND_BITS, Gate, Integers, Inverse
from utgen_golden.passes.scales import LOGIT_SCALE

LARGEST_SUM = max(MAX_LENGTH, MAX_VOCABULARY) * CERTAIN
# That of a vector which alternates between the extremes, with the largest epsilon.
LARGEST_SPREAD = (MAX_WIDTH * ((1 << OPERAND_BITS) - 1) // 2) ** 2 + (MAX_WIDTH << numbers.EPSILON_BITS)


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
    logits = _logits()
    below_zero = logits[logits <= 0]
    exponential = numbers.exponential(below_zero) - CERTAIN * np.exp(below_zero * LOGIT_SCALE)
    sigmoid = numbers.sigmoid(logits) / CERTAIN - (1 + np.tanh(logits * LOGIT_SCALE / 2)) / 2
    return [
        _check("exponential", exponential, 1, "units of 2^-15"),
        _check("sigmoid", sigmoid, 0.003, "absolute"),
        *(
            _check(name, _gate_errors(gate, logits), 0.0021, "absolute")
            for name, gate in numbers.GATES.items()
        ),
        _check("reciprocal", _relative_errors(numbers.reciprocal, LARGEST_SUM), 0.001, "relative"),
        _check("inverse root", _relative_errors(numbers.inverse_root, LARGEST_SPREAD), 0.001, "relative"),
    ]


def _check(name: str, errors: Array, bound: float, unit: str) -> TableCheck:
    worst = float(np.abs(errors).max())
    return TableCheck(name, len(errors), worst, bound, unit, worst <= bound)


def _logits() -> Integers:
    """All that static numbers have. Every function is flat by then, so wider ones go by powers of two."""
    narrow = 1 << numbers.STATIC.narrow_bits - 1
    powers = 1 << np.arange(numbers.STATIC.narrow_bits, numbers.DYNAMIC.narrow_bits)
    return np.concatenate([np.arange(-narrow, narrow), -powers, powers - 1])


def _gate_errors(gate: Gate, x: Integers) -> Array:
    """An input stands for anything within half a step, so the worst error is at one end of that."""
    ends = [gate(x) / numbers.UNIT_SCALE - gate.exact((x + half) * gate.step) for half in (-0.5, 0.5)]
    return np.asarray(np.abs(ends).max(axis=0))


def _relative_errors(function: Inverse, largest: int) -> Array:
    """Inputs with the same leading bits share a result, so the worst error is at one end of such a run."""
    leading = np.arange(1, 2 << function.fraction_bits)[:, None]
    shifts = np.arange(largest.bit_length() - function.fraction_bits)
    x = np.unique(np.minimum([leading << shifts, (leading + 1 << shifts) - 1], largest))
    mantissa, exponent = function(x)
    return np.asarray(
        np.ldexp(mantissa * 1.0, -numbers.MANTISSA_FRACTION - exponent) * x ** (1 / function.degree) - 1
    )
