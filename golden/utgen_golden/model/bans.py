"""Forced and suppressed tokens, by transformers' rules. To force one id is to ban all the others."""

from itertools import product

import numpy as np

from utgen_golden.model.options import CheckpointOptions
from utgen_golden.numbers import LAST_NAMED_POSITION, Integers, Mask, occasion


def banned(rules: CheckpointOptions, vocabulary: int, *, first: bool, last: bool, position: int) -> Mask:
    """The ids that cannot be the token which `position` yields, as its reply's `first` or `last`.

    A preamble comes before the first.
    """
    ids = np.arange(vocabulary)
    if position < len(rules.preamble):
        return ~np.isin(ids, rules.preamble[position])
    found = np.zeros(vocabulary, bool)
    if last and rules.forced_end is not None:
        found = ids != rules.forced_end
    elif position == 0 and rules.forced_start is not None:
        found = ids != rules.forced_start
    # After a forced start, it is the second token that begins the reply.
    begins = first if rules.forced_start is None or position > 1 else position == 1
    return found | np.isin(ids, [*rules.suppressed, *(rules.suppressed_at_first if begins else ())])


def ban_bits(rules: CheckpointOptions, vocabulary: int) -> Integers:
    """For each id, a bit for each occasion on which it is banned."""
    bits = np.zeros(vocabulary, np.int64)
    for first, last, position in product((False, True), (False, True), range(LAST_NAMED_POSITION + 1)):
        bit = 1 << occasion(first=first, last=last, position=position)
        bits[banned(rules, vocabulary, first=first, last=last, position=position)] |= bit
    return bits
