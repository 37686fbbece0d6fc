"""Greedy tokens, steps and probabilities are those of the first release.

Two things have changed on purpose, and are undone here: equalisation, and which samples calibration takes.
"""

import hashlib
import json
from pathlib import Path

import pytest

import utgen
from utgen_golden.passes import calibration
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import draw_shape, random_inputs, random_model

DATA = Path(__file__).parents[2] / "data"
DIGESTS = json.loads((DATA / "released" / "results.json").read_text())
RELEASED_POSITIONS = 2048  # It took samples from the top of the file, and counted each as of full length.


@pytest.fixture(autouse=True)
def every_given_sample_counts(monkeypatch):
    monkeypatch.setattr(calibration, "MOST_POSITIONS", 2 * RELEASED_POSITIONS)


def named(name):
    """A seed of a random shape, a test model or a bundled example."""
    if name.isdigit():
        return random_model(int(name), **draw_shape(int(name)))
    return utgen.load(DATA / name if (DATA / name).is_dir() else name)


def digest(model, *, equalised):
    samples = [model.parse(text) for text in model.calibration]
    integer = quantize(model, samples[: RELEASED_POSITIONS // model.decoder.max_length], equalised=equalised)
    replies = integer.decode([*samples[:8], *random_inputs(model, 4)])
    found = [(each.tokens, each.steps, each.probabilities, each.encoder_steps) for each in replies]
    return hashlib.sha256(json.dumps(found).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", DIGESTS)
def test_a_model_replies_as_it_did(name):
    assert digest(named(name), equalised=False) == DIGESTS[name]


def test_other_rounding_would_show():
    assert digest(named("0"), equalised=True) != DIGESTS["0"]
