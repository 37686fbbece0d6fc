"""The sampler's exact distribution, at the size of a real vocabulary."""

import numpy as np
import pytest

from utgen_golden import numbers
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.equations import softmax
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model

IDS = 50_257
LOGITS = {"flat": np.zeros(IDS), "zipf": -np.log(np.random.default_rng(0).permutation(IDS) + 1)}


def exact_distribution(tempered):
    """Each id's share of the random draws: a draw r picks the first bound above total * r >> bits."""
    bounds, draws = numbers.draw_bounds(tempered).astype(object), 1 << numbers.draw_bits(IDS)
    ends = (-(-bounds * draws // bounds[-1])).astype(np.int64)
    counts = np.diff(ends, prepend=0)
    unused = numbers.RANDOM_BITS - numbers.draw_bits(IDS)
    for id_ in np.flatnonzero(counts)[[0, 1, -1]]:  # The sampler agrees, at both ends of an id's run.
        for r in (ends[id_] - counts[id_], ends[id_] - 1):
            assert numbers.draw(tempered, int(r) << unused) == id_
    return counts / draws


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("shape", LOGITS)
def test_draws_follow_the_softmax(shape, kind):
    model = random_model(encoder=False, width=4, vocabulary=IDS, max_length=1, max_steps=1, halting=False)
    head = {"output.weight": np.zeros((IDS, 4)), "output.bias": LOGITS[shape]}
    integer = quantize(Model(model.options, model.tensors | head), [[]], kind)
    for temperature in (0.5, 0.7, 1, 1.3, 2):
        records = []
        integer.decode([[]], Settings.sampling(temperature, seed=0), records.append)
        [tempered] = (record.values[0] for record in records if record.operation.label == "tempered")
        found = exact_distribution(tempered)
        assert np.abs(found - softmax(LOGITS[shape] / temperature)).sum() / 2 < 0.005
        colder = softmax(LOGITS[shape] / temperature * 1.05)
        assert shape == "flat" or np.abs(found - colder).sum() / 2 > 0.005
