"""The search for the first test that each fault fails."""

import random

import pytest

from utgen_tb.signoff.sifting import FailsAnyway, sift

TESTS = ("first", "second", "third")


@pytest.mark.parametrize("seed", range(20))
def test_it_finds_what_trying_every_pair_would(seed):
    draw = random.Random(seed)
    failing = {test: {fault for fault in range(40) if draw.random() < 0.4} for test in TESTS}
    firsts = {fault: test for test in reversed(TESTS) for fault in failing[test]}
    assert sift(range(40), TESTS, lambda test, group: bool(failing[test] & {*group})) == firsts


def test_survivors_go_through_a_test_together():
    runs = []
    assert not sift(range(40), TESTS, lambda test, group: runs.append(test))
    assert runs == [*TESTS]


def test_a_test_that_fails_with_no_fault_catches_nothing():
    with pytest.raises(FailsAnyway, match="second"):
        sift(range(4), TESTS, lambda test, group: test == "second")
