"""A sliding window: what lies before it takes no part, in floats or in integers."""

import numpy as np
import pytest

from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.ir.values import Keys
from utgen_golden.passes.front_end import float_program
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import draw_model, random_model

IDS = [3, 1, 4, 1, 5, 9, 2, 6]


def plain(**keywords):
    return random_model(encoder=False, halting=False, start=None, max_steps=1, **keywords)


@pytest.mark.parametrize("seed", range(6))
def test_the_float_program_equals_the_reference(seed):
    model = draw_model(seed, vocabulary=12, max_length=8, encoder=False, sliding_window=1 + seed, layers=2)
    wanted = model.forward([], IDS).logits
    np.testing.assert_allclose(Interpreter(float_program(model)).run([], IDS), wanted, atol=1e-7)


@pytest.mark.parametrize("numbers", ["float", "static", "dynamic"])
def test_a_key_before_the_window_might_as_well_not_exist(numbers):
    model = plain(positions="none", sliding_window=3)
    runner = model if numbers == "float" else quantize(model, [IDS], numbers)
    whole, window, shorter = (runner.forward([], IDS[first:]).logits[-1] for first in (0, -3, -2))
    np.testing.assert_allclose(whole, window, atol=1e-12)
    assert not np.allclose(whole, shorter)


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_a_token_at_a_time_gives_what_all_at_once_do(numbers):
    integer = quantize(plain(layers=2, sliding_window=2), [IDS], numbers)
    logits = []
    [reply] = integer.decode(
        [IDS[:1]], observe=lambda record: record.operation.label == "logits" and logits.append(record.values)
    )
    integer.forward(
        [],
        IDS[:1] + reply.tokens[:-1],
        observe=lambda record: record.operation.label == "logits" and logits.append(record.values),
    )
    np.testing.assert_array_equal(np.concatenate(logits[:-1]), logits[-1])


@pytest.mark.parametrize(("window", "sliding"), [(7, Keys.WINDOW), (8, Keys.PREFIX)])
def test_only_the_patterns_layers_slide_and_only_within_a_longer_context(window, sliding):
    model = plain(prelude=1, layers=2, sliding_window=window, sliding_layers=(True, False))
    keys = [each.result.keys for each in float_program(model) if each.result.label.endswith(".scores")]
    assert keys == [sliding, Keys.PREFIX, sliding]
