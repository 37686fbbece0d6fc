"""Finds which faults fail which tests, in few runs.

Most faults fail the first test, and most of the rest fail none. So those that are left are all put in effect
at once, and only a group that fails is halved. Faults that hid each other would count as not caught.
"""

from collections.abc import Callable, Sequence
from functools import partial

Group = Sequence[int]


class FailsAnyway(Exception):
    """The test that it names fails with no fault at all."""


def sift(faults: Group, tests: Sequence[str], fails: Callable[[str, Group], bool]) -> dict[int, str]:
    """The first test that each fault fails by itself."""
    caught: dict[int, str] = {}
    for test in tests:
        if not (left := [fault for fault in faults if fault not in caught]):
            break
        culprits = _culprits(left, partial(fails, test))
        # Any other has been in a run that passed.
        if culprits == left and fails(test, []):
            raise FailsAnyway(test)
        caught |= dict.fromkeys(culprits, test)
    return caught


def _culprits(group: Group, fails: Callable[[Group], bool]) -> list[int]:
    if not fails(group):
        return []
    if len(group) == 1:
        return [*group]
    first, second = group[: len(group) // 2], group[len(group) // 2 :]
    found = _culprits(first, fails)
    if len(found) == len(first):  # Where all fail, halving would only add runs.
        return found + [fault for fault in second if fails([fault])]
    return found + _culprits(second, fails)
