"""The penalty and the cuts against transformers' own processors, at the size of a real vocabulary."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import transformers

from utgen_golden import numbers
from utgen_golden.ir.program import Region
from utgen_golden.model.settings import Settings
from utgen_golden.passes.pipeline import quantize
from utgen_golden.passes.scales import LOGIT_SCALE
from utgen_golden.reference import choosing
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError

IDS = 50_000
_DRAW = np.random.default_rng(0)
LOGITS = {
    name: np.round(logits / LOGIT_SCALE) * LOGIT_SCALE
    for name, logits in {
        "zipf": 3 - np.log(_DRAW.permutation(IDS) + 1),
        "normal": _DRAW.normal(0, 2, IDS),
        "sure": _DRAW.gumbel(-40, 1.2, IDS),
    }.items()
}
CASES = [
    {"temperature": 1, "top_k": 50},
    {"temperature": 2, "top_k": 7},
    {"temperature": 1, "top_p": 0.9},
    {"temperature": 1.3, "top_p": 0.95},
    {"temperature": 1, "min_p": 0.01},
    {"temperature": 1, "repetition_penalty": 1.3},
    {"temperature": 0.8, "top_k": 2000, "top_p": 0.95, "min_p": 0.001, "repetition_penalty": 1.1},
]


@cache
def with_logits(shape, kind):
    model = random_model(encoder=False, width=4, vocabulary=IDS, max_length=8, max_steps=1, halting=False)
    head = {"output.weight": np.zeros((IDS, 4)), "output.bias": LOGITS[shape]}
    return quantize(Model(model.options, model.tensors | head), [[]], kind)


def exact_distribution(integer, prompt, settings):
    """Each id's share of the random draws."""
    run, given, replies = integer.begin(
        [prompt], integer.job([0], replace(settings, token_limit=1), None), {}
    )
    list(integer.generate(run, given, replies, {}))
    [tempered] = (values for value, values in run.tensors.items() if value.label == "tempered")
    bounds = numbers.draw_bounds(tempered, run.shaper.cutoff).ravel().astype(object)
    draws = 1 << numbers.draw_bits(IDS)
    return np.diff((-(-bounds * draws // bounds[-1])).astype(np.int64), prepend=0) / draws


def theirs(logits, seen, temperature, top_k=None, top_p=None, min_p=None, repetition_penalty=None):
    scores = torch.tensor(logits)[None]
    for processor, value in (
        (transformers.RepetitionPenaltyLogitsProcessor, repetition_penalty),
        (transformers.TemperatureLogitsWarper, float(temperature)),
        (transformers.TopKLogitsWarper, top_k),
        (transformers.TopPLogitsWarper, top_p),
        (transformers.MinPLogitsWarper, min_p),
    ):
        scores = processor(value)(torch.tensor([seen]), scores) if value else scores
    return scores.softmax(dim=-1)[0].numpy()


def variation(one, other):
    return np.abs(one - other).sum() / 2


@pytest.mark.parametrize(("shape", "kind"), [("zipf", "dynamic"), ("normal", "static"), ("sure", "dynamic")])
def test_the_exact_distribution_is_transformers(shape, kind):
    integer, logits = with_logits(shape, kind), LOGITS[shape]
    prompt = np.argsort(-logits)[[0, 2, 2, 40]].tolist()
    seen = integer.decoder_input(prompt)
    for case in CASES:
        wanted, settings = theirs(logits, seen, **case), Settings.sampling(seed=0, **case)
        found = variation(exact_distribution(integer, prompt, settings), wanted)
        print(shape, case, f"{found:.3%}")
        assert found < 0.005, case
        floats = choosing.penalised(logits, seen, case.get("repetition_penalty", 1))
        assert variation(choosing.distribution(floats, settings), wanted) < 0.005, case
        assert variation(theirs(logits, seen, case["temperature"]), wanted) > 0.005, "It would show nothing"


def test_min_p_is_within_a_step_of_its_logarithm():
    shares = np.arange(1, 1 << numbers.SHARE_FRACTION, 7)
    found = np.array([numbers.min_p_cutoff(int(share)) for share in shares])
    assert np.abs(found + 0.5 + 128 * np.log2(shares / 65536)).max() < 0.9
    assert numbers.min_p_cutoff(Settings.sampling(1, 0, min_p=1).min_p) == 0


@pytest.mark.parametrize("kind", ["static", "dynamic"])
@pytest.mark.parametrize("options", [{}, {"encoder": False, "norm_place": "pre", "final_norm": True}])
def test_the_penalty_sees_the_level_that_equalisation_took(kind, options):
    model = random_model(3, **options)
    shared = {
        "output.weight": model.tensors["output.weight"] + 0.3,
        "output.bias": model.tensors["output.bias"] - 4,
    }
    model = Model(model.options, model.tensors | shared)
    records = []
    quantize(model, numbers=kind).decode([[3, 1]], Settings(1, repetition_penalty=2 * 8192), records.append)
    [found] = (record.values[0] * LOGIT_SCALE for record in records if record.operation.label == "penalised")
    source, prompt = ([3, 1], []) if model.encoder else ([], [3, 1])
    seen = model.decoder_input(prompt)
    assert np.abs(found - choosing.penalised(model.forward(source, seen).logits[-1], seen, 2)).max() < 0.2


def test_cuts_that_cut_nothing_change_no_reply_and_a_batch_is_as_its_parts():
    integer = quantize(random_model(2, end=[1, 3, 5], encoder=False))
    inputs, plain = [[3, 1], [2, 2], [5, 0], [4, 7]], Settings.sampling(2, 5)
    assert integer.decode(inputs, replace(plain, top_k=999)) == integer.decode(inputs, plain)
    shaped = Settings.sampling(2, 5, top_k=5, top_p=0.8, min_p=0.1, repetition_penalty=1.5)
    together = integer.decode(inputs, shaped)
    assert together == [integer.decode([ids], shaped)[0] for ids in inputs] != integer.decode(inputs, plain)
    assert len({len(reply.tokens) for reply in together}) > 1


def test_integers_of_an_earlier_release_refuse_by_name():
    integer = quantize(random_model())
    sampled = Region.of(operation for operation in integer.program.sampled if not operation.is_probe)
    earlier = replace(integer, program=replace(integer.program, sampled=sampled))
    with pytest.raises(InputError, match="--top-p"):
        earlier.decode([[1]], Settings.sampling(1, 0, top_p=0.5))
