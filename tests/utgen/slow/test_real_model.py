"""The smallest real published model, by its name on the hub."""

import pytest

import utgen


@pytest.mark.parametrize("on", ["float", "integer"])
def test_t5_small_translates(on):
    (result,) = utgen.decode("google-t5/t5-small", "translate English to German: The house is small.", on=on)
    assert result.text == "Das Haus ist klein."
