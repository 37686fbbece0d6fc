"""A token's cost is stated apart from its prompt's, also where the samples fill the context."""

import json
from statistics import fmean

import numpy as np
import pytest

import utgen
from utgen.cores.prompts import as_prompt
from utgen_golden.reference.random_model import random_model

CONTEXT = 24
SHAPE = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": CONTEXT, "max_steps": 1}


@pytest.fixture(scope="module")
def windowed():
    model = random_model(encoder=False, end=None, **SHAPE)
    windows = np.random.default_rng(0).integers(6, size=(3, model.longest_input))
    return model.with_calibration([" ".join(map(str, window)) for window in windows])


def test_every_command_states_the_same_cost_of_a_token(windowed, tmp_path):
    info = utgen.info(windowed, lanes=2)
    assert [prediction.tokens for prediction in info.predictions] == [18] * 3
    first, later = info.cycles_to_first_token, info.cycles_per_generated_token
    whole = fmean(prediction.cycles for prediction in info.predictions)
    assert first + 17 * later == pytest.approx(whole, abs=9)
    assert later < info.cycles_per_token < 1.4 * later

    core = utgen.generate(windowed, tmp_path / "core", lanes=2)
    [choice] = utgen.sweep(windowed, lanes=[2]).choices
    report = utgen.report(windowed, output=tmp_path / "page.html", lanes=2)
    for keys in (json.loads((core / "core.json").read_text()), vars(choice), vars(report)):
        assert (keys["cycles_to_first_token"], keys["cycles_per_generated_token"]) == (first, later)
    assert f"each later token takes {later:,}" in (core / "DATASHEET.md").read_text()
    assert report.cycles_without_buffer > 5 * report.cycles

    [reply] = utgen.decode(core, info.predictions[0].input, on="icarus", max_tokens=1)
    assert reply.cycles == first


def test_a_long_prompt_whose_reply_ends_by_itself_is_kept_whole():
    model = random_model(encoder=False, end=tuple(range(6)), **SHAPE)
    prompt = [1] * (model.longest_input - 1)
    assert as_prompt(model, prompt) == prompt
