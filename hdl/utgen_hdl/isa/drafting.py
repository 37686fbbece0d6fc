"""The rules by which a core guesses. They decide cycles, and never a token.

A guess is strong if it comes from an early step's logits, or from a match of several ids in the context. A
pass admits any number of strong guesses, and one weak one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LONGEST_MATCH = 3
STRONG_MATCH = 2

# A wrong guess adds to the doubt, and a right one clears it. From `MOST_DOUBT`, guesses get no slots.
WEAK_MISS, STRONG_MISS = 1, 6
MOST_DOUBT = 24
FIRST_DOUBT = 12  # of a new request, and of one that begins again: one right guess may be luck


class Match(NamedTuple):
    """The context's last `length` ids came before, and then `follower` came next."""

    length: int = 0
    follower: int = 0


def longest_match(ids: Sequence[int]) -> Match:
    """The latest of the longest."""
    context, match = np.asarray(ids), Match()
    followers = np.arange(1, len(context))
    for length in range(1, min(LONGEST_MATCH + 1, len(context))):
        followers = followers[(followers >= length) & (context[followers - length] == context[-length])]
        if len(followers):
            match = Match(length, int(context[followers[-1]]))
    return match
