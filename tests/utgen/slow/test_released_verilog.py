"""The tools on cores of format 1, as the first release wrote them."""

import pytest

import utgen


def test_it_lints_and_verifies(released_core):
    assert utgen.lint(released_core).passed
    result = utgen.verify(released_core, count=2)
    assert (result.passed, result.failures) == (True, [])
    assert result.tokens_checked


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_it_samples_on_a_simulator_as_in_integers(released, simulator):
    simulated, integer = (
        utgen.decode(released / "prompted", "1 2", on=on, temperature=2, seed=5)[0]
        for on in (simulator, "integer")
    )
    assert (simulated.tokens, simulated.probabilities) == (integer.tokens, integer.probabilities)


@pytest.mark.long
def test_it_synthesizes(released):
    assert utgen.synth(released / "host").dsps == utgen.info(released / "host").multipliers
