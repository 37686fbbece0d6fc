import pytest

from utgen_golden.formats.integer_file import from_bytes, to_bytes
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.random_model import draw_model, random_inputs


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize("seed", range(4))
def test_an_integer_model_comes_back_the_same(seed, numbers):
    model = draw_model(seed)
    integer, inputs = quantize(model, None, numbers), random_inputs(model, 3)
    again = from_bytes(to_bytes(integer))
    assert again.decode(inputs) == integer.decode(inputs)
    assert to_bytes(again) == to_bytes(integer)
