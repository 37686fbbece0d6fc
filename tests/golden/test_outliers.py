"""The outliers that trained models are known to have cost dynamic numbers no more than their absence."""

import numpy as np
import pytest
import tokenizers

from utgen_golden.formats.model_folder import read_model
from utgen_golden.ir.fused import Feed
from utgen_golden.model.options import Options
from utgen_golden.model.tokenizer import Tokenizer
from utgen_golden.passes import compensation
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.equations import softmax
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model

ATTENTION = "decoder.layers.0.self_attn"
# Of heads of 6 under a base of a million, the third pair hardly turns.
SLOW = [2, 8]
RANDOM = np.random.default_rng(0).integers(41, size=(12, 48)).tolist()
RUNS = [[token] * 48 for token in range(0, 41, 4)]


def changed(model, *changes):
    """Each change is a tensor's name, its rows, and what to multiply them by and add to them."""
    tensors = {name: np.array(tensor) for name, tensor in model.tensors.items()}
    for name, rows, times, plus in changes:
        tensors[name][rows] = tensors[name][rows] * times + plus
    return Model(model.options, tensors)


def divergence(model, sequences=RANDOM, integer=None):
    integer = integer or quantize(model, numbers="dynamic")
    wanted, found = (
        softmax(np.concatenate([form.forward([], ids).logits for ids in sequences]))
        for form in (model, integer)
    )
    return (wanted * np.log(wanted / found)).sum(axis=1).mean()


@pytest.fixture(scope="module")
def qwen2(checkpoint):
    return read_model(checkpoint("qwen2", rope_theta=1e6))


@pytest.mark.parametrize("context", [48, 512])
@pytest.mark.parametrize("sequences", [RANDOM, RUNS], ids=["random", "runs"])
def test_a_large_bias_on_k(qwen2, context, sequences):
    plain = qwen2.with_context(context)
    biased = changed(plain, (f"{ATTENTION}.k_proj.bias", SLOW, 1, 300))
    assert divergence(biased, sequences) < 2 * divergence(plain, sequences)


def test_a_large_bias_on_v(qwen2):
    biased = changed(qwen2, (f"{ATTENTION}.v_proj.bias", SLOW, 1, 300))
    assert divergence(biased) < 2 * divergence(qwen2)


@pytest.mark.parametrize("key", [0, 300])
def test_a_large_bias_on_q(qwen2, key):
    """It makes the float model's own attention a hundred times sharper, so more is lost than without it."""
    query, key = (f"{ATTENTION}.q_proj.bias", SLOW, 1, 100), (f"{ATTENTION}.k_proj.bias", SLOW, 1, key)
    assert divergence(changed(qwen2, query, key)) < 0.002


def test_huge_gains_in_the_norm_on_k(checkpoint):
    plain = read_model(checkpoint("qwen3", rope_theta=1e6))
    key, query = (f"{ATTENTION}.k_norm.weight", [3], 100, 0), (f"{ATTENTION}.q_norm.weight", [3], 0.01, 0)
    assert divergence(changed(plain, key, query)) < 2 * divergence(plain)


@pytest.mark.parametrize("times", [1e3, 1e5])
def test_one_tokens_outsized_embedding(qwen2, times):
    outsized = changed(qwen2, ("decoder.embedding.weight", [7], times, 0))
    assert divergence(outsized) < 2 * divergence(qwen2)


@pytest.mark.parametrize("times", [1, 100])
def test_a_tied_embedding_has_more_bits_than_its_head(checkpoint, times):
    model = read_model(checkpoint("llama", tie_word_embeddings=True))
    model = changed(model, ("decoder.embedding.weight", [7], times, 0))
    found = {}
    integer = quantize(model, numbers="dynamic")
    integer.forward([], range(41), observe=lambda record: found.update({record.operation.label: record}))
    record, wanted = found["decoder.embedding"], model.decoder.embedding
    errors = np.abs(record.operation.rounding.dequantize(record.values) - wanted).max(axis=1)
    assert np.median(errors / np.abs(wanted).max(axis=1)) < 2**-10  # The head's are 2**-8.


def with_tokenizer(model):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(["a"], show_progress=False)
    options = Options.parse(model.options.model_dump(exclude_none=True))
    return Model(options, model.tensors, tokenizer=Tokenizer({"tokenizer.json": pieces.to_str()}))


@pytest.mark.parametrize("options", [{"encoder": False}, {"encoder": False, "layers": 2, "max_steps": 1}])
def test_errors_that_make_up_for_each_other_are_nearer_float_on_other_text(options, monkeypatch):
    monkeypatch.setattr(compensation, "_WIDEST_BLOCK", 48)
    shape = {"width": 64, "transition": 64, "vocabulary": 256, "max_length": 48, "halting": False}
    plain = random_model(**shape | options)
    model = with_tokenizer(plain)
    text = [model.parse(line) for line in ("nobody in the sample text says this", "or anything very like it")]
    compensated, nearest = (quantize(form, numbers="dynamic") for form in (model, plain))
    assert divergence(model, text, compensated) < 0.7 * divergence(model, text, nearest)
    for ours, theirs in zip(compensated.program, nearest.program, strict=True):
        if ours.feed is Feed.WEIGHTS:
            assert np.abs(ours.weight().astype(int) - theirs.weight()).max() <= 3
