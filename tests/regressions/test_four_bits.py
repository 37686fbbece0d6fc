"""Four-bit weights beside llama.cpp's Q4_0, on the same text. With `-s`, this prints the manual's figures."""

import re
from pathlib import Path

import numpy as np
import pytest

import utgen
from utgen.quality.perplexity import read_passages, score_passages
from utgen_golden.formats.model_folder import read_model
from utgen_golden.passes import shrink
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_hdl.compiler import layout

PROSE = Path(__file__).parents[1] / "data" / "prose.txt"
TOKENS = 1024


def q4_0(weight):
    """Blocks of 32, with the largest at -8 of the levels -8 to 7."""
    blocks = np.asarray(weight, np.float32).reshape(-1, 32)
    largest = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=1)[:, None], axis=1)
    step = np.where(largest == 0, 1, largest / -8)
    return (np.clip(np.rint(blocks / step), -8, 7) * step.astype(np.float16)).reshape(weight.shape)


class Simulated:
    """Q4_0 at its best: only the layers' matrices are rounded, and all else stays in floats."""

    def __init__(self, model):
        rounded = {
            name: q4_0(each)
            for name, each in model.tensors.items()
            if ".layers." in name and len(each.shape) == 2
        }
        self.model = Model(model.options, {**model.tensors, **rounded})

    def forward(self, source, given, observe):
        return self.model.forward(source, given)


@pytest.mark.parametrize(
    "name", ["distilbert/distilgpt2", "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"]
)
def test_four_bits_are_nearer_to_float_than_q4_0(name, tmp_path):
    model, text = read_model(name, 256), PROSE
    if model.encoder:
        text, sentences = tmp_path / "sources.txt", re.split(r"(?<=\.) |\n", PROSE.read_text().strip())
        text.write_text("".join(f"translate English to German: {sentence}\n" for sentence in sentences))
    passages = read_passages(text, model, limit=TOKENS)
    ours = score_passages(model, quantize(model, numbers="dynamic", weight_bits=4), passages)
    theirs = score_passages(model, Simulated(model), passages)
    print(f"\n{name}: {ours}\nQ4_0: {theirs}")
    assert ours.tokens == TOKENS
    assert ours.divergence < theirs.divergence


def test_the_rtl_reads_an_embedding_of_sixteen_bits(monkeypatch, tmp_path):
    monkeypatch.setattr(shrink, "LARGE_EMBEDDING", 1)
    monkeypatch.setattr(layout, "_MANY_SCALES", 0)
    model = random_model(1, width=12, heads=3, transition=40, vocabulary=70, max_length=5)
    core = utgen.generate(model, tmp_path / "core", memory="external", numbers="dynamic", weight_bits=4)
    assert "decoder.embedding.ones" in (core / "utgen_core.lst").read_text()
    assert utgen.verify(core, count=1).failures == []
