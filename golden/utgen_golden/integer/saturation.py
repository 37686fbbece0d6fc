"""Which of the elements that saturate may change a reply. The core's register counts the others too."""

import numpy as np

from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Kind
from utgen_golden.numbers import WEIGHT_BITS, Integers, Mask


def is_harmful(operation: Fused, unclipped: Integers, visible: Mask | None) -> Mask:
    """For each element, whether it would matter if it saturated."""
    if operation.decision is Decision.HALT:  # That probability is 0 or 1 long before.
        return np.zeros(unclipped.shape, bool)
    if operation.is_cached:
        # Static K and V leave almost no headroom, since clipping a few costs less than coarser steps for all.
        return np.abs(unclipped) >= 1 << WEIGHT_BITS  # twice their range
    if operation.result.kind is Kind.LOGIT:  # A softmax does not see how far below the best one lies.
        seen = unclipped if visible is None else np.where(visible, unclipped, unclipped.min())
        return np.asarray(unclipped == seen.max(axis=-1, keepdims=True))
    return unclipped > 0 if operation.function is Function.RELU else np.ones(unclipped.shape, bool)
