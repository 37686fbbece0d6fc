"""Random shapes, and every test word of g2p, through the RTL. Each test is a share that a worker can take."""

import pytest

import utgen
from utgen_golden.formats.model_folder import EXAMPLES
from utgen_golden.formats.samples import read_answers
from utgen_tb.signoff.soak import soak, soak_general

SHARES = 8
MODELS_A_RUN = 100


@pytest.mark.parametrize("seed", range(1000))
def test_a_random_shape(seed):
    run = soak(seed)
    assert not run.failures
    assert run.tensors_checked


@pytest.mark.parametrize("first", range(0, 5000, MODELS_A_RUN))
def test_random_models_on_one_general_core(first):
    checked = soak_general(range(first, first + MODELS_A_RUN))
    checked.simulation.check()
    assert len(checked.cycles) == MODELS_A_RUN


@pytest.mark.parametrize("share", range(SHARES))
def test_every_test_word_of_g2p(share):
    answers = read_answers(EXAMPLES / "g2p" / "test.tsv", utgen.load("g2p"))
    words = [list(word) for word in answers][share::SHARES]
    from_rtl, expected = utgen.decode("g2p", words, on="verilator"), utgen.decode("g2p", words)
    assert [(each.tokens, each.steps, each.probabilities) for each in from_rtl] == [
        (each.tokens, each.steps, each.probabilities) for each in expected
    ]
