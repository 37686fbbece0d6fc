"""Real models in dynamic numbers against float. With `-s`, this prints the manual's figures."""

import re
from pathlib import Path

import numpy as np
import pytest

import utgen
from utgen.cores.inputs import parse_inputs
from utgen.cores.subject import Subject
from utgen.quality.perplexity import divergences

PROSE = Path(__file__).parents[1] / "data" / "prose.txt"
SENTENCES = re.split(r"(?<=\.) |\n", PROSE.read_text().strip())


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
        text = tmp_path / "sources.txt"
        text.write_text("".join(f"translate English to German: {sentence}\n" for sentence in SENTENCES))
    result = utgen.evaluate(name, text=text, context=context, limit=2048)
    print(f"\n{name} at {context}: {result}")
    assert result.tokens == 2048
    assert result.agreement >= agreement
    assert result.divergence <= divergence


@pytest.mark.xfail(strict=True, reason="On two sentences, the encoder amplifies the error of 8-bit weights")
def test_t5_follows_float_on_plain_sentences_with_no_task():
    subject = Subject("google-t5/t5-small")
    model, found = subject.model, []
    for source in parse_inputs(subject.model, [sentence for sentence in SENTENCES if sentence]):
        given = model.decoder_input(model.decode(source, 64).tokens[:-1])
        found += [*divergences(*(form.forward(source, given).logits for form in (model, subject.integer)))]
    print(f"\n{len(found)} positions: mean {np.mean(found):.5f}, greatest {max(found):.3f}")
    assert np.mean(found) <= 0.001
    assert max(found) <= 0.1
