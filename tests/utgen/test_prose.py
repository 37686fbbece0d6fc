"""The bundled language model. Its quality is held in the regressions."""

import pytest

import utgen
from utgen_golden.formats.model_folder import EXAMPLES


def test_it_is_small_and_its_block_outweighs_its_head():
    assert sum(file.stat().st_size for file in (EXAMPLES / "prose").iterdir()) <= 8e6
    tensors = utgen.load("prose").tensors
    block = sum(tensor.size for name, tensor in tensors.items() if ".layers." in name)
    assert block >= 5 * tensors["output.weight"].size


def test_it_takes_text_at_full_depth_unless_given_a_threshold():
    def steps(**settings):
        return utgen.decode("prose", "Once upon a time", on="float", max_tokens=8, **settings)[0].steps

    assert steps() == [4] * 8
    assert sum(steps(threshold=0.3)) < 4 * 8


def test_a_threshold_reaches_the_integer_model_and_is_checked():
    def steps(threshold):
        return sum(utgen.decode("g2p", "hardware", threshold=threshold, max_tokens=4)[0].steps)

    assert steps(0.1) < steps(None)
    with pytest.raises(utgen.InputError, match="--threshold"):
        steps(2)
