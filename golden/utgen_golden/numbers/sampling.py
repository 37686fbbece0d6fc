"""Drawing a token, and the probability that goes out with it."""

import numpy as np

from utgen_golden.numbers.formats import PROBABILITY_FRACTION, Integers
from utgen_golden.numbers.tables import fine_exponential

RANDOM_BITS = 32
RANDOM_SHIFTS = (13, 17, 5)  # Marsaglia's xorshift32
RANDOM_INCREMENT = 0x9E3779B9  # with it, 0 is as good a seed as any
RANDOM_ROUNDS = 8  # for each draw, so that neighbouring seeds give unrelated first tokens


def next_random(state: int) -> int:
    """The generator's state after one draw."""
    mask = (1 << RANDOM_BITS) - 1
    first, second, third = RANDOM_SHIFTS
    for _ in range(RANDOM_ROUNDS):
        state ^= state << first & mask
        state ^= state >> second
        state ^= state << third & mask
        state = state + RANDOM_INCREMENT & mask
    return state


def draw_bits(vocabulary: int) -> int:
    """Of the random draw, and of each power's fraction: all ids together then lose under 0.1% to rounding."""
    return max(PROBABILITY_FRACTION + 1, (vocabulary - 1).bit_length() + 10)


def draw_bounds(logits: Integers, cutoff: Integers | None = None) -> Integers:
    """The running sum of the powers. They are never divided, so no id's share is rounded away."""
    below_greatest = logits - logits.max(axis=-1, keepdims=True)
    powers = fine_exponential(below_greatest, draw_bits(logits.shape[-1]))
    return (powers if cutoff is None else powers * (-below_greatest <= cutoff)).cumsum(axis=-1)


def draw(logits: Integers, state: int, cutoff: Integers | None = None) -> Integers:
    """In each row, the first id whose bound passes the total times `state`'s top bits, as a fraction."""
    bounds = draw_bounds(logits, cutoff)
    bits = draw_bits(logits.shape[-1])
    targets = bounds[..., -1:].astype(object) * (state >> RANDOM_BITS - bits) >> bits
    return np.asarray((bounds > targets.astype(np.int64)).argmax(axis=-1))


def port_probability(probability: Integers) -> Integers:
    """From the 15 bits of the distribution to the reply's 16, where 65535 is 1."""
    return probability << 1 | probability >> PROBABILITY_FRACTION - 1
