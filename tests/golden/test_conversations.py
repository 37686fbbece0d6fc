"""A reply that keeps K and V equals the reply to the whole conversation."""

from dataclasses import replace

import numpy as np
import pytest

from utgen_golden.integer.conversations import Conversations
from utgen_golden.integer.matrices import Matrices
from utgen_golden.ir.values import Constant
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError

SHAPED = replace(Settings.sampling(1.5, 7, top_k=6, repetition_penalty=1.6), token_limit=3)


def said(conversations, ids, settings):
    *_, reply = conversations.reply(ids, settings)
    return reply.tokens, reply.steps, reply.probabilities


def afresh(integer, ids, settings):
    [reply] = integer.decode([ids], settings)
    return reply.tokens, reply.steps, reply.probabilities


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize(
    "options", [{}, {"layers": 2}, {"halted": "evolve"}, {"halting": False, "max_steps": 1}]
)
def test_each_room_goes_on_from_any_position_that_it_holds(kind, options):
    integer = quantize(random_model(4, encoder=False, max_length=20, **options), numbers=kind)
    conversations, texts = Conversations(integer, rooms=2), {1: [], 2: []}
    for room, back, more in [(1, 0, [3, 1]), (2, 0, [5]), (1, 0, [2]), (2, 2, [7, 7]), (1, 3, [4])]:
        keep = max(conversations.held(room) - back, 0)
        ids = [*texts[room][: len(texts[room]) - back], *more]
        sent = integer.decoder_input(ids)[keep:] if keep else ids
        found = said(conversations, sent, replace(SHAPED, keep=keep, conversation=room))
        assert found == afresh(integer, ids, SHAPED)
        texts[room] = [*ids, *found[0]]
        assert conversations.held(room) == conversations.held() == len(integer.decoder_input(texts[room])) - 1


def test_a_reply_that_is_given_up_holds_only_what_is_complete():
    integer = quantize(random_model(4, encoder=False, max_length=20, layers=2))
    conversations = Conversations(integer)
    reply = next(each for each in conversations.reply([3, 1], Settings()) if len(each.tokens) == 3)
    ids, keep = [3, 1, *reply.tokens], conversations.held()
    assert keep == 4
    sent = integer.decoder_input(ids)[keep:]
    assert said(conversations, sent, replace(SHAPED, keep=keep)) == afresh(integer, ids, SHAPED)


def test_what_cannot_be_kept_is_refused():
    conversations = Conversations(quantize(random_model(4, encoder=False, max_length=8)))
    said(conversations, [1, 2], Settings(token_limit=2))
    for ids, settings, cause in [
        ([1], Settings(keep=5), "only 4 positions are held"),
        ([1] * 5, Settings(keep=4), "room for 1 to 4"),
        ([1], Settings(keep=4, step_limit=1), "another step limit"),
        ([1], Settings(conversation=2), "no conversation 2"),
    ]:
        with pytest.raises(InputError, match=cause):
            said(conversations, ids, settings)
    assert conversations.held() == 4


@pytest.mark.parametrize("columns", [1024, 1500])
def test_a_large_matrix_is_multiplied_exactly(columns):
    draw = np.random.default_rng(0)
    weight = draw.integers(-128, 128, (300, columns), np.int8)
    weight[0] = draw.choice([-127, -128], columns)
    for x in (draw.integers(-32768, 32768, (1, columns)), draw.choice([32639, 32383], (1, columns))):
        assert (Matrices().multiply(Constant.of(weight), x) == x @ weight.T.astype(np.int64)).all()
