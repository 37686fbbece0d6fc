"""What may be done to the logits before a token is chosen: the repetition penalty, and three cuts.

Each cut is a *cutoff*: how far below the greatest logit an id may lie. So ids with equal logits stay or go
together. The core finds a cutoff a bit at a time, and here is what that search comes to.
"""

import numpy as np

from utgen_golden.numbers.arithmetic import bit_length
from utgen_golden.numbers.formats import LOGIT_FRACTION, OPERAND_BITS, Integers
from utgen_golden.numbers.sampling import draw_bits
from utgen_golden.numbers.tables import fine_exponential

PENALTY_FRACTION = 13
NO_PENALTY = 1 << PENALTY_FRACTION
MOST_SCALE = (1 << OPERAND_BITS - 1) - 1
SHARE_FRACTION = 16  # of top-p and min-p

COUNT_CUTOFF_BITS = 14  # 88 natural units. Top-k comes before the temperature, which could make ties.
MASS_CUTOFF_BITS = 12  # Deeper than this, every power is 0.
NO_CUTOFF = 1 << 40

LOGARITHM_BITS = 8
# -log2 of the middle of each step from a half to 1.
LOGARITHM_TABLE = np.floor(
    -np.log2(0.5 + (np.arange(1 << LOGARITHM_BITS) + 0.5) / (2 << LOGARITHM_BITS)) * (1 << LOGIT_FRACTION)
).astype(np.int64)


def penalty_scales(penalty: int) -> tuple[int, int]:
    """What multiplies the logit of an id that has been seen, if it is negative and if it is not."""
    return min(penalty, MOST_SCALE), min(NO_PENALTY**2 // penalty, MOST_SCALE)


def top_k_cutoff(logits: Integers, top_k: int) -> Integers:
    """For each row, the least that leaves `top_k` ids."""
    depths = logits.max(axis=-1, keepdims=True) - logits
    if not top_k:
        return np.full_like(depths[..., :1], NO_CUTOFF)
    deepest = (1 << COUNT_CUTOFF_BITS) - 1
    if top_k > depths.shape[-1]:
        return np.full_like(depths[..., :1], deepest)
    return np.minimum(np.partition(depths, top_k - 1)[..., top_k - 1 : top_k], deepest)


def top_p_cutoff(logits: Integers, top_p: int) -> Integers:
    """For each row, the least that leaves more than that share of the powers."""
    if not top_p:
        return np.full_like(logits[..., :1], NO_CUTOFF)
    depths = np.sort(logits.max(axis=-1, keepdims=True) - logits)
    masses = fine_exponential(-depths, draw_bits(logits.shape[-1])).cumsum(axis=-1)
    enough = masses > masses[..., -1:] * top_p >> SHARE_FRACTION
    return np.take_along_axis(depths, enough.argmax(axis=-1, keepdims=True), axis=-1)


def min_p_cutoff(min_p: int) -> int:
    """`-log2(min_p)`, by the bits that follow its leading one."""
    if not min_p:
        return NO_CUTOFF
    zeros = SHARE_FRACTION - int(bit_length(min_p))
    index = (min_p << zeros >> SHARE_FRACTION - 1 - LOGARITHM_BITS) - (1 << LOGARITHM_BITS)
    return (zeros << LOGIT_FRACTION) + int(LOGARITHM_TABLE[index])


OCCASIONS = 16
LAST_NAMED_POSITION = 3


def occasion(*, first: bool, last: bool, position: int) -> int:
    """All that a ban can depend on: a token's place in its reply, and the position that yields it."""
    return first | last << 1 | min(position, LAST_NAMED_POSITION) << 2
