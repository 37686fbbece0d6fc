"""Real models in dynamic numbers against float. With `-s`, this prints the manual's figures."""

import re
from pathlib import Path

import pytest

import utgen

PROSE = Path(__file__).parents[1] / "data" / "prose.txt"


@pytest.mark.parametrize(
    ("name", "context", "agreement", "divergence"),
    [
        ("HuggingFaceTB/SmolLM2-135M", 256, 0.94, 0.007),
        ("HuggingFaceTB/SmolLM2-135M", 2048, 0.94, 0.007),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 256, 0.94, 0.007),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 2048, 0.94, 0.007),
        ("distilbert/distilgpt2", 256, 0.96, 0.003),
        ("openai-community/gpt2", 256, 0.96, 0.003),
        ("google-t5/t5-small", 256, 0.975, 0.001),
        ("google/flan-t5-small", 256, 0.975, 0.001),
    ],
)
def test_integers_follow_float_on_prose(name, context, agreement, divergence, tmp_path):
    text = PROSE
    if "t5" in name:
        text, sentences = tmp_path / "sources.txt", re.split(r"(?<=\.) |\n", PROSE.read_text().strip())
        text.write_text("".join(f"translate English to German: {sentence}\n" for sentence in sentences))
    result = utgen.evaluate(name, text=text, context=context, limit=2048)
    print(f"\n{name} at {context}: {result}")
    assert result.tokens == 2048
    assert result.agreement >= agreement
    assert result.divergence <= divergence
