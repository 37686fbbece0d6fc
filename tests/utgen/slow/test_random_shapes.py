import json
from pathlib import Path

import pytest

from utgen_golden.reference.random_model import random_model
from utgen_tb.signoff.soak import soak

HARD_SHAPES = json.loads((Path(__file__).parents[2] / "data" / "hard_shapes.json").read_text())


@pytest.mark.parametrize(
    "seed", [*range(200, 204), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(204, 208))]
)
def test_random_shapes_and_options(seed):
    """A few of the long regression's seeds."""
    run = soak(seed)
    assert not run.failures
    assert run.tensors_checked


@pytest.mark.parametrize("seed", HARD_SHAPES)
def test_shapes_that_have_shown_faults(seed):
    """In 60, each layer of a loop writes another word, and in 272 one layer's scores overlap another's.

    In 138, a reply ends while its prompt is still stepping. In 745, no two slots' keys share a burst.
    """
    run = soak(int(seed), random_model(int(seed), **HARD_SHAPES[seed]))
    assert not run.failures
    assert run.tensors_checked
