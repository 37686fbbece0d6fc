"""What the vector stage does to each element."""

import numpy as np

from utgen_golden import numbers
from utgen_golden.ir.fused import Fused
from utgen_golden.ir.operations import Function
from utgen_golden.numbers import Factor, Formats, Integers, Mask


def vector_stage(
    operation: Fused,
    wide: Integers,
    factor: Factor,
    gains: Integers | None,
    addend: Integers | None,
    formats: Formats,
    gate: numbers.Gate | None,
    dropped: Mask | None = None,
) -> tuple[Integers, Mask, Integers]:
    """The result, from the guarded feed and bias plus residual; which elements saturated; the unclipped.

    An element that is `dropped` becomes the least that there is.
    """
    x, saturated = numbers.narrow(wide, operation.rounding.shift + factor.exponent, formats.narrow_bits)
    if dropped is not None:
        x = np.where(dropped, -(1 << formats.narrow_bits - 1), x)
    if operation.function is Function.EXPONENTIAL:
        x = numbers.exponential(x)
    elif operation.function is Function.GATE and gate is not None:
        x = gate(x)
    else:
        if gains is not None or factor.mantissa is not numbers.ONE.mantissa:
            x = numbers.rescale(x, numbers.UNIT_SCALE if gains is None else gains, factor.mantissa)
        x = x if addend is None else x + addend
    if operation.function is Function.RELU:
        x = np.maximum(x, 0)
    values, clipped = numbers.saturate(x, operation.result.kind.bits(formats))
    return values, (saturated | clipped) & operation.counts_saturation, x
