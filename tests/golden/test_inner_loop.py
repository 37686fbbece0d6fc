"""The inner loop is quantized once, for all of its turns."""

import numpy as np
import pytest

from utgen_golden.ir.fused import Feed
from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.ir.operations import Product
from utgen_golden.passes.compensation import _correlations
from utgen_golden.passes.front_end import float_program
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import random_model

IDS = [0, 3, 1, 4, 1, 5]


def looped(**keywords):
    return random_model(encoder=False, halting=False, inner_steps=3, norm_place="pre", **keywords)


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(("steps", "norm"), [(1, False), (2, True)])
def test_the_turns_have_one_set_of_integers_which_follows_float(steps, norm, numbers):
    model = looped(max_steps=steps, inner_norm=norm, final_norm=True)
    integer = quantize(model, [IDS], numbers)
    products = [each for each in integer.program if each.feed is Feed.WEIGHTS and ".inner." in each.label]
    assert (len(products), len({each.weight for each in products})) == (18, 6)
    wanted, found = (each.forward([], IDS).logits for each in (model, integer))
    assert np.std(found - wanted, axis=1).max() < 0.03 * wanted.std()


def test_compensated_rounding_counts_the_inputs_of_every_turn():
    program = float_program(looped(max_steps=2))
    found = dict(_correlations(program, [(Tokens.of([]), Tokens.of(IDS))]))
    first = next(each for each in program if isinstance(each, Product))
    runs = []
    Interpreter(program).run([], IDS, lambda value, *_: runs.append(value is first.result))
    # Each input is scaled to a length of 1, so the trace counts them.
    assert np.trace(found[first.weight][0]) == pytest.approx(sum(runs) * len(IDS)) == 2 * 3 * len(IDS)
