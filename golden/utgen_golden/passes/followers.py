"""The table from which a core guesses when its context has no match: each id's likeliest follower."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.ir.program import Region
from utgen_golden.ir.values import Constant, Index, Numeric, Table, Value
from utgen_golden.passes.front_end import float_program
from utgen_golden.reference.model import Model
from utgen_golden.support.progress import track

MOST_PRODUCTS = 7_000_000_000_000  # for one table
_LOGITS_AT_ONCE = 1 << 25
_ALTERNATIVES = 64  # that share one opening. Attention's work grows with their square.


def with_followers(model: IntegerModel, followers: Constant | None) -> IntegerModel:
    """`followers` is [vocabulary, 1]. It is not worked out before an image or a replay needs it."""
    if followers is model.followers:
        return model
    if followers is None:
        return replace(model, program=replace(model.program, follower=Region()))
    element = np.int16 if model.formats.activation_bits == 16 else np.int32  # The core reads it as unsigned.
    table = Table(followers.map(lambda ids: ids.astype(element)), Index.TOKEN)
    lookup = Fused(Value("follower", 1), bias=table, decision=Decision.FOLLOWER)
    return replace(model, program=replace(model.program, follower=Region.of([lookup])))


def find_followers(model: Model, ids: Sequence[int] | None = None) -> Numeric:
    """What the float model gives after each id, or just those `ids`, in a context that says nothing.

    A large model has time only for the lowest, which are a tokenizer's commonest. Others get 0.
    """
    program = float_program(model)
    vocabulary, interpreter = program.decoder.result.size, Interpreter(program, np.float32)
    affordable = MOST_PRODUCTS // (model.parameters * program.decoder.max_steps)
    wanted = np.arange(min(vocabulary, affordable))
    wanted = wanted if ids is None else np.intersect1d(wanted, ids)
    source = Tokens.of([_neutral_id(model)] if model.encoder else [])
    [opening] = model.decoder_input([]) if model.encoder else [_neutral_id(model)]
    followers = np.zeros((vocabulary, 1), np.int32)
    for batch in track(_parts(wanted, _LOGITS_AT_ONCE // vocabulary), "Finding each token's follower"):
        alternatives = [
            Tokens(np.array([opening, *part]), np.array([0, *[1] * len(part)]))
            for part in _parts(batch, _ALTERNATIVES)
        ]
        best = interpreter.run_together([(source, tokens) for tokens in alternatives]).argmax(axis=-1)
        followers[batch, 0] = best[np.concatenate([tokens.positions for tokens in alternatives]) == 1]
    return followers


def _parts(ids: Numeric, size: int) -> list[Numeric]:
    return [ids[first : first + size] for first in range(0, len(ids), size)]


def _neutral_id(model: Model) -> int:
    """A first position draws attention to itself, whatever it holds. A line's end says the least."""
    ids = model.tokenizer.encode("\n", framed=False) if model.tokenizer else []
    return ids[-1] if ids else 0
