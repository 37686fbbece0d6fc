"""The smallest real published model, by its name on the hub."""

import pytest

import utgen


@pytest.mark.parametrize("on", ["float", "integer"])
def test_t5_small_translates(on):
    (result,) = utgen.decode("google-t5/t5-small", "translate English to German: The house is small.", on=on)
    assert result.text == "Das Haus ist klein."


def test_t5_small_follows_float_on_plain_sentences(tmp_path):
    sentences = ["The cat sat on the mat.", "My brother works in a bank.", "She wrote in the margins."]
    (text := tmp_path / "plain.txt").write_text("\n".join(sentences))
    result = utgen.evaluate("google-t5/t5-small", text=text)
    assert result.tokens == 33
    assert result.agreement >= 32 / 33  # At one position, float's two best tokens are 0.045 nats apart.
    assert result.divergence <= 0.001
