"""Tokens that a whole core draws from a real vocabulary, against the sampler's exact distribution."""

import numpy as np
import pytest

from utgen_golden import numbers
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.equations import softmax
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.isa.geometry import Geometry
from utgen_tb.core import check_core
from utgen_tb.draws import runs_of_draws

IDS, DRAWS = 50_257, 200
LOGITS = {"flat": np.zeros(IDS), "zipf": -np.log(np.arange(IDS) + 1)}
# Kolmogorov and Smirnov's bound, which a true sample passes 99 times in 100.
FARTHEST = 1.63 / DRAWS**0.5


def distance(tokens, distribution):
    return np.abs(np.cumsum(np.bincount(tokens, minlength=IDS) / len(tokens) - distribution)).max()


@pytest.mark.parametrize(
    ("shape", "kind", "temperature"),
    [("zipf", "dynamic", 1.3), pytest.param("flat", "static", 0.5, marks=pytest.mark.long)],
)
def test_the_rtl_draws_from_the_exact_distribution(shape, kind, temperature):
    model = random_model(encoder=False, width=4, vocabulary=IDS, max_length=DRAWS, max_steps=1, halting=False)
    head = {"output.weight": np.zeros((IDS, 4)), "output.bias": LOGITS[shape]}
    integer = quantize(Model(model.options, model.tensors | head), [[]], kind)
    design, settings = compile_for(integer, Geometry(4, 4)), Settings.sampling(temperature, seed=7)
    options = {"scenarios": ["replies"], "settings": settings, "trace": False, "optimization": 1}
    checked = check_core(rtl_files(design), DEFAULT_NAME, design, [[]], **options)
    checked.simulation.check()
    tokens = checked.replies[0].tokens
    assert len(tokens) == DRAWS

    records = []
    integer.decode([[]], Settings(1, inverse_temperature=settings.inverse_temperature), records.append)
    [tempered] = (record.values[0] for record in records if record.operation.label == "tempered")
    runs, state, bits = runs_of_draws(tempered), settings.seed, numbers.draw_bits(IDS)
    for token in tokens:
        state = numbers.next_random(state)
        assert state >> numbers.RANDOM_BITS - bits in runs[token]

    exact = np.array([len(run) for run in runs]) / 2**bits
    assert np.abs(exact - softmax(LOGITS[shape] / temperature)).sum() / 2 < 0.005
    assert distance(tokens, exact) < FARTHEST < distance(tokens, softmax(LOGITS["zipf"]))
