"""Where a core drafts, and what that gains by the replay. The slow tests hold the replay to the RTL."""

from functools import cache

import numpy as np
import pytest

from utgen_golden.ir.values import Constant
from utgen_golden.model.settings import Settings
from utgen_golden.passes.followers import find_followers, with_followers
from utgen_golden.passes.pipeline import outline, quantize
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.drafting import FIRST_DOUBT, MOST_DOUBT, Match, longest_match
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.perf.estimate import Workload, replay, replay_queue

SHAPE = {"width": 8, "heads": 2, "transition": 12, "vocabulary": 64, "max_length": 64, "encoder": False}
FLAT = SHAPE | {"halting": False, "max_steps": 1}
COUNTING = Constant.of(np.arange(1, 65)[:, None] % 64)
NARROW = MemoryPort(32)


def design(shape=FLAT, port=NARROW, slots=4):
    return compile_for(
        with_followers(outline(random_model(**shape)), COUNTING), Geometry(2, 8), port=port, slots=slots
    )


flat = cache(design)


def reply(ids, given=1):
    return Workload([], [1] * (len(ids) - 1), given, ids=list(ids))


@pytest.mark.parametrize(
    ("ids", "match"),
    [
        ([], Match()),
        ([1, 2, 3], Match()),
        ([7, 7], Match(1, 7)),
        ([1, 4, 1, 5, 1], Match(1, 5)),
        ([2, 1, 4, 1, 5, 2, 1], Match(2, 4)),
        ([0, 3, 2, 1, 4, 3, 2, 1, 5, 0, 3, 2, 1], Match(3, 5)),
    ],
)
def test_the_latest_of_the_longest_matches_wins(ids, match):
    assert longest_match(ids) == match


@pytest.mark.parametrize(
    ("changes", "guesses"),
    [
        ({}, 3),
        ({"slots": 1}, 0),
        ({"slots": 8}, 3),
        ({"port": MemoryPort(64)}, 1),
        ({"port": MemoryPort(128)}, 0),
        ({"port": MemoryPort(32, buffer=1 << 16)}, 0),
        ({"port": None}, 0),
        ({"shape": SHAPE | {"encoder": True, "coda": 1}}, 0),
    ],
)
def test_it_drafts_where_slots_are_spare_and_the_bus_is_the_limit(changes, guesses):
    built = design(**changes)
    assert (built.config.guesses, built.slots.drafts) == (guesses, guesses > 0)
    assert (built.model.followers is not None) == (guesses > 0)


def test_the_table_gives_one_more_token_a_pass_and_a_long_match_fills_the_slots():
    assert replay(flat(), reply(range(33))).passes == 16
    assert replay(flat(), reply([5, 3, 9, 1] * 9, given=9)).passes == 7


def test_no_guess_is_made_past_the_token_limit():
    estimate = replay(flat(), reply(range(4)), Settings(token_limit=3))
    assert (estimate.guesses, estimate.guesses_kept) == (1, 1)


def test_a_core_gives_up_while_its_guesses_fail_and_begins_again_when_one_is_right():
    wrong = range(63, 20, -1)
    assert replay(flat(), reply(wrong)).guesses == MOST_DOUBT - FIRST_DOUBT
    assert replay(flat(), reply([*wrong, *range(10)])).guesses_kept == 4


def test_requests_that_overlap_leave_no_room_for_guesses():
    assert replay_queue(flat(), [reply(range(17))] * 4).guesses_kept <= 1


@pytest.mark.parametrize("encoder", [False, True])
def test_a_follower_is_what_the_float_model_gives_next(encoder):
    model = random_model(**SHAPE | {"encoder": encoder, "positions": "rotary", "max_steps": 2})
    opening = model.decoder_input([]) if encoder else [0]
    wanted = [model.forward([0] * encoder, [*opening, id_]).logits[-1].argmax() for id_ in range(64)]
    assert find_followers(model)[:, 0].tolist() == wanted
    assert find_followers(model, [9])[:, 0].tolist() == [0] * 9 + [wanted[9]] + [0] * 54


def test_the_last_early_token_is_the_greedy_one():
    model = quantize(random_model(**SHAPE | {"max_steps": 3, "max_length": 12}))
    [found] = model.decode([[4, 2]])
    early = model.early_tokens([], [*found.given, *found.tokens[:-1]], Settings())[len(found.given) - 1 :]
    assert early[:, -1].tolist() == found.tokens != early[:, 0].tolist()
