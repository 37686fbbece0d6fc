"""What the ranges of static numbers are taken from."""

import numpy as np
import pytest

from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.passes import calibration
from utgen_golden.passes.front_end import float_program
from utgen_golden.reference.random_model import draw_model, random_model


def test_the_budget_counts_real_positions_from_the_whole_file():
    model = random_model(vocabulary=300, max_length=240, max_steps=1, halting=False, end=tuple(range(300)))
    inputs = [[first, first] for first in range(300)]
    assert sorted(source for source, _ in calibration.teacher_forced(model, inputs, 900)) == inputs
    drawn = [source[0] for source, _ in calibration.teacher_forced(model, inputs, 90)]
    assert len(drawn) == 30
    assert {first // 75 for first in drawn} == {0, 1, 2, 3}


def test_a_long_context_costs_few_positions_and_still_shows_its_last():
    model = random_model(
        max_length=4096, max_steps=1, learned_tables=True, coordinates="embedding", end=tuple(range(12))
    )
    program = float_program(model)
    ranges = calibration.calibrate(program, model, [[1] * 4096, [2]])
    [placed] = (value for value in ranges if value.label == "decoder.position")
    assert (ranges[placed][0] <= model.decoder.positions[-1]).all()
    assert (ranges[placed][1] >= model.decoder.positions[-1]).all()
    rows = [len(side.ids) for pair in calibration._random_sequences(program, 2048) for side in pair]
    assert sum(rows) <= 6 * calibration.LONGEST


@pytest.mark.parametrize("seed", range(12))
def test_sequences_that_run_together_do_not_see_each_other(seed):
    model = draw_model(seed, max_length=5, source_length=5, kernels=(3, 2) if seed % 2 else None)
    generator = np.random.default_rng(seed)
    pairs = [[generator.integers(2, size=size) for size in sizes] for sizes in ((5, 2), (1, 5), (3, 3))]
    together = Interpreter(float_program(model)).run_together(
        [tuple(Tokens(ids, np.arange(len(ids))) for ids in pair) for pair in pairs]
    )
    apart = [model.forward(source if model.encoder else [], ids).logits for source, ids in pairs]
    np.testing.assert_allclose(together, np.concatenate(apart), atol=1e-8)
