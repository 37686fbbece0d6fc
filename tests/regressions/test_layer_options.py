"""What the newer families add to a layer or to the loop, in the RTL, on drawn kinds of core."""

import pytest

from utgen_golden.reference.random_model import random_model
from utgen_tb.signoff.soak import soak

SMALL = {"width": 8, "transition": 5, "vocabulary": 5, "max_length": 3, "max_steps": 2, "encoder": False}
PLAIN = {"halting": False, "norm_place": "pre", "positions": "rotary", "coordinates": "embedding"}
CASES = {
    "squared ReLU": {"activation": "relu_squared", "rotary_size": 2},
    "a gate on attention": {"activation": "silu", "attention_gate": True, "key_value_heads": 1},
    "a period of two layers": {"layers": 7, "max_steps": 1, "rotary_layers": (True, False)},
    "an inner loop": {"inner_steps": 2, "inner_layers": 3, "inner_norm": True},
}


@pytest.mark.parametrize("seed", [5, 21])  # static numbers on chip, and dynamic ones in external memory
@pytest.mark.parametrize("case", CASES)
def test_the_core_equals_the_integers(case, seed):
    soaked = soak(seed, random_model(**SMALL | PLAIN | CASES[case]))
    assert soaked.failures == []
    assert soaked.tensors_checked
