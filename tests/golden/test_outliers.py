"""The outliers that trained models are known to have cost dynamic numbers no more than their absence."""

from itertools import pairwise

import numpy as np
import pytest
import tokenizers

from utgen_golden.formats.model_folder import read_model
from utgen_golden.ir.fused import Feed
from utgen_golden.model.options import Options
from utgen_golden.model.tokenizer import Tokenizer
from utgen_golden.numbers.codes import CODEBOOKS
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
SHAPE = {"width": 64, "transition": 64, "vocabulary": 256, "max_length": 48, "halting": False}
TEXT = "nobody in the sample text says this", "or anything very like it"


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
    monkeypatch.setattr(compensation, "_WIDEST_SPAN", 32)
    plain = random_model(**SHAPE | options)
    model = with_tokenizer(plain)
    text = [model.parse(line) for line in TEXT]
    compensated, nearest = (quantize(form, numbers="dynamic") for form in (model, plain))
    assert divergence(model, text, compensated) < 0.7 * divergence(model, text, nearest)
    for ours, theirs in zip(compensated.program, nearest.program, strict=True):
        if ours.feed is Feed.WEIGHTS:
            assert np.abs(ours.weight().astype(int) - theirs.weight()).max() <= 3


def test_each_bit_and_the_samples_bring_codes_nearer_float(monkeypatch):
    monkeypatch.setattr(compensation, "_WIDEST_SPAN", 64)
    plain = random_model(**SHAPE | {"encoder": False, "max_steps": 1, "transition": 104})
    model = with_tokenizer(plain)
    text = [model.parse(line) for line in TEXT]
    four, five, six = (quantize(model, numbers="dynamic", weight_bits=bits) for bits in (4, 5, 6))
    nearest = quantize(plain, numbers="dynamic", weight_bits=4)
    found = [divergence(model, text, integer) for integer in (nearest, four, five, six)]
    assert all(finer < 0.6 * coarser for coarser, finer in pairwise(found)), found
    for product in filter(lambda operation: operation.block_scales, five.program):
        weights, scales = product.weight(), product.block_scales()
        codes = CODEBOOKS[5].codes_of(weights, scales)
        assert (CODEBOOKS[5].expanded[scales.repeat(32, axis=1)[:, : codes.shape[1]], codes] == weights).all()


@pytest.mark.parametrize("positions", ["rotary", "none"])
def test_a_k_that_is_much_the_same_everywhere_is_stored_less_its_mean(positions):
    plain = random_model(**SHAPE | {"encoder": False, "max_steps": 1, "norm": "rms", "positions": positions})
    plain = changed(plain, ("decoder.embedding.weight", (slice(None), 3), 1, 100))
    spreads = []
    for model in (with_tokenizer(plain), plain):
        records = {}
        integer = quantize(model, numbers="dynamic")
        integer.forward(
            [], RANDOM[0], observe=lambda found, kept=records: kept.update({found.operation.label: found})
        )
        keys = records["decoder.layers.0.self_attention.key"].values
        spreads.append(keys.std(axis=0).min())
    assert spreads[0] > 3 * spreads[1], spreads
