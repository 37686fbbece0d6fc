import json
import random
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from utgen_golden.formats.model_folder import read_model
from utgen_golden.formats.rows import read_pairs
from utgen_golden.ir.fused import Feed
from utgen_golden.ir.operations import Function
from utgen_golden.model.settings import Settings
from utgen_golden.passes import tail
from utgen_golden.passes.calibration import teacher_forced
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.equations import softmax
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model

DATA = Path(__file__).parents[1] / "data"
# The most by which a logit may differ from the one that other code computed. g2p-64's span about 30.
LOGIT_BOUNDS = {
    "g2p-64": 0.4,
    "t2t-defaults": 0.04,
    "t2t-fixed-steps": 0.04,
    "t2t-post": 0.04,
    "t2t-sepconv": 0.04,
    "torch-odd-sizes": 0.04,
    "torch-plain": 0.04,
    "torch-two-layer-loop": 0.04,
}


def centred(logits):
    """Equalisation drops what all of a position's logits have in common."""
    return logits - np.mean(logits, axis=-1, keepdims=True)


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(("name", "bound"), LOGIT_BOUNDS.items())
def test_logits_stay_close_to_those_computed_by_other_code(name, bound, numbers):
    integer = quantize(read_model(DATA / name), None, numbers)
    cases = json.loads((DATA / name / "expected.json").read_text())
    assert cases
    for case in cases:
        out = integer.forward(case["source"], case["decoder_input"])
        np.testing.assert_allclose(centred(out.logits), centred(case["logits"]), atol=bound, rtol=0)
        assert out.encoder_steps.tolist() == case["encoder_steps"]
        assert out.decoder_steps.tolist() == case["decoder_steps"]


def test_a_trained_model_keeps_its_accuracy_its_sequences_and_its_depths():
    model = read_model(DATA / "g2p-64")
    integer, right = quantize(model), defaultdict(set)
    for row in read_pairs(DATA / "g2p-64" / "test.tsv"):
        right[row.input].add(row.output)
    sources = [model.parse(word) for word in right]
    in_float, in_integers = [model.decode(source) for source in sources], integer.decode(sources)

    def accuracy(replies):
        return np.mean([model.spell(r.tokens) in ok for r, ok in zip(replies, right.values(), strict=True)])

    same_steps = [
        integer.forward(source, [model.options.decoder.start, *reply.tokens[:-1]]).decoder_steps
        == reply.steps
        for source, reply in zip(sources, in_float, strict=True)
    ]
    assert len(sources) == 500
    assert accuracy(in_float) == 0.59
    assert abs(accuracy(in_integers) - 0.59) <= 0.015
    assert np.mean([a.tokens == b.tokens for a, b in zip(in_float, in_integers, strict=True)]) >= 0.94
    assert np.concatenate(same_steps).mean() >= 0.98


def mixed_depths(model, seed):
    draw = random.Random(seed)
    return {
        name: [draw.choice([1, limits.max_steps, draw.randint(1, limits.max_steps)]) for _ in range(16)]
        for name in ("encoder", "decoder")
        if (limits := getattr(model.options, name))
    }


def tensors_by_place(run):
    seen = {}

    def observe(record):
        for position, values in zip(record.positions, record.values, strict=True):
            seen[record.operation.label, int(position), record.step] = values

    return run(observe), seen


def differences(integer, given, depths):
    """The tensors in which the cached form departs from the parallel one."""
    source = given if integer.encoder else []
    depths = depths | {"encoder": depths.get("encoder", [])[: len(source)]}
    [reply], cached = tensors_by_place(lambda observe: integer.decode([given], Settings(), observe, depths))
    ids = [*integer.decoder_input(given), *reply.tokens[:-1]]
    depths["decoder"] = depths["decoder"][: len(ids)]
    out, parallel = tensors_by_place(
        lambda observe: integer.forward(source, ids, observe=observe, depths=depths)
    )
    assert out.decoder_steps.tolist() == reply.prompt_steps + reply.steps
    assert out.encoder_steps.tolist() == reply.encoder_steps
    if integer.options.halting:
        assert out.decoder_steps.tolist() == depths["decoder"]
    # The parallel form has a masked score for each later position, and no softmax over the vocabulary.
    apart = "scores", "powers", "powers.scaled", "distribution"
    places = [place for place in cached if not place[0].endswith(apart)]
    assert ("logits", len(ids) - 1, 0) in places
    return [place for place in places if not np.array_equal(cached[place], parallel[place])]


@pytest.mark.parametrize("seed", range(80))
def test_cached_equals_parallel_bit_for_bit_with_mixed_depths(seed):
    model = draw_model(seed)
    inputs = random_inputs(model, 3, seed)
    integer = quantize(model, inputs, "dynamic" if seed % 2 else "static")
    assert differences(integer, inputs[seed % 3], mixed_depths(model, seed)) == []


@pytest.mark.parametrize(
    "options",
    [{}, {"norm_place": "pre"}, {"layers": 2}, {"kernels": (3, 5)}, {"layers": 2, "halted": "reuse"}],
)
def test_tokens_that_halt_at_1_4_2_4_equal_the_recomputed_prefix(options):
    model = random_model(encoder=False, max_length=4, **options)
    assert differences(quantize(model, [[1, 2, 3]]), [], {"decoder": [1, 4, 2, 4]}) == []


def test_a_tail_that_is_taken_to_settle_when_it_does_not_is_caught(monkeypatch):
    monkeypatch.setattr(tail, "_changes_with_the_step", lambda operation: False)
    integer = quantize(random_model(encoder=False, max_length=4, norm_place="pre"), [[1, 2, 3]])
    assert differences(integer, [], {"decoder": [1, 4, 2, 4]})


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize("seed", range(20))
def test_integers_follow_float_in_every_variant(seed, numbers):
    sizes = {"width": 24, "heads": 2, "vocabulary": 16, "source_length": 6, "max_length": 6}
    model = draw_model(seed, max_steps=3, encoder_steps=3, **sizes)
    inputs, errors = random_inputs(model, 7, seed), []
    integer = quantize(model, inputs, numbers)
    for sequence in teacher_forced(model, inputs, positions=100):
        expected, found = (centred(each.forward(*sequence).logits) for each in (model, integer))
        errors.append(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    assert np.median(errors) <= 0.05  # The median, since a total near the threshold can change a depth.


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(("seed", "vocabulary"), [(2, 2), (7, 3), (8, 2)])
def test_so_they_do_with_two_or_three_ids(seed, vocabulary, numbers):
    """So few logits can happen to differ little. The measure is what a state of this size usually gives."""
    sizes = {"width": 24, "heads": 2, "vocabulary": vocabulary, "source_length": 6, "max_length": 6}
    model = draw_model(seed, max_steps=3, encoder_steps=3, **sizes)
    inputs, errors, seen = random_inputs(model, 7, seed), [], {}
    integer, head = quantize(model, inputs, numbers), centred(model.output_scale * model.output.weight.T)
    for sequence in teacher_forced(model, inputs, positions=100):
        expected = model.forward(*sequence, observe=lambda name, _, value: seen.update({name: value})).logits
        usual = np.linalg.norm(head) * np.linalg.norm(seen["decoder.output"]) / np.sqrt(model.width)
        errors.append(np.linalg.norm(centred(integer.forward(*sequence).logits - expected)) / usual)
    assert integer.vocabulary <= 3
    assert np.median(errors) <= 0.05


@pytest.mark.parametrize(
    ("options", "last", "settles"),
    [
        ({}, "layers.0.self_attention.value", True),
        ({"norm_place": "pre", "coordinates": "embedding"}, "layers.0.self_attention.value", True),
        ({"norm_place": "pre"}, "layers.0.self_attention.value", False),
        ({"layers": 2}, "layers.1.self_attention.value", False),
        ({"kernels": (3, 5)}, "layers.0.transition.hidden", False),
        ({"halted": "evolve"}, "layers.0.transition", False),
    ],
)
def test_the_tail_ends_at_the_last_tensor_that_other_positions_read(options, last, settles):
    decoder = quantize(random_model(**options), [[1, 2]]).decoder
    assert (list(decoder.tail)[-1].label, bool(decoder.repeat)) == (f"decoder.{last}", settles)


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_reused_keys_and_values_follow_float_and_take_no_product(numbers):
    model = random_model(layers=2, halted="reuse")
    integer = quantize(model, random_inputs(model, 30), numbers)
    given, depths = ([1, 2, 3], [0, 4, 5, 6]), {"encoder": [1, 4, 2], "decoder": [1, 4, 2, 4]}
    found, reused, copied = (
        centred(each.forward(*given, depths=depths).logits)
        for each in (integer, model, model.with_settings(halted="copy"))
    )
    assert np.linalg.norm(found - reused) < 0.5 * np.linalg.norm(found - copied)
    assert not (integer.decoder.tail or integer.encoder.tail or integer.encoder.repeat)
    assert [each.feed for each in integer.decoder.repeat] == [Feed.VECTOR] * 4


def test_a_prompt_gives_what_decoding_the_same_tokens_gave():
    integer = quantize(random_model(3, encoder=False, kernels=(2, 3)), [[1, 2, 3]])
    [whole] = integer.decode([[]])
    [rest] = integer.decode([whole.tokens[:3]])
    assert len(set(whole.steps)) > 1
    assert rest.prompt_steps + rest.steps == whole.steps
    assert (rest.tokens, rest.probabilities) == (whole.tokens[3:], whole.probabilities[3:])


def test_an_end_id_in_a_prompt_ends_nothing_and_decoding_stops_at_the_limit():
    model = random_model(encoder=False, end=5)
    model = Model(model.options, model.tensors | {"output.bias": -50.0 * (np.arange(12) == 5)})
    replies = quantize(model, [[5, 1]]).decode([[], [5, 5], [5] * 7])
    assert [len(reply.tokens) for reply in replies] == [8, 6, 1]


def test_a_reply_does_not_depend_on_what_is_decoded_beside_it():
    model = read_model(DATA / "g2p-64")
    inputs = [model.parse(word) for word in ("eight", "boxes", "a", "queue", "sixth")]
    integer = quantize(model, inputs)
    together = integer.decode(inputs)
    assert len({len(reply.tokens) for reply in together}) > 1
    assert together == [integer.decode([ids])[0] for ids in inputs]


@pytest.mark.parametrize("temperature", [0.5, 1, 2])
def test_sampled_frequencies_match_the_softmax(temperature):
    model = random_model(encoder=False, width=8, vocabulary=6, max_length=1, max_steps=1)
    integer, draws = quantize(model, [[]]), 800
    expected = draws * softmax(model.forward([], [0]).logits[0] / temperature)
    counts = Counter(
        integer.decode([[]], Settings.sampling(temperature, seed))[0].tokens[0] for seed in range(draws)
    )

    def chi_squared(expected):
        return sum((counts[token] - count) ** 2 / count for token, count in enumerate(expected))

    assert chi_squared(expected) < 20.5  # With 5 degrees of freedom, one fair run in 1,000 is above this.
    assert chi_squared(draws * softmax(np.log(expected) / 2)) > 20.5


def test_settings_limit_tokens_and_steps():
    integer = quantize(random_model(), [[1, 2, 3]])
    settings = Settings(token_limit=3, threshold=1 << 15)
    [deep], [capped], [eager] = (
        integer.decode([[1, 2, 3]], replace(settings, **change))
        for change in ({}, {"step_limit": 2}, {"threshold": 0})
    )
    assert len(deep.tokens) == 3
    assert max(deep.steps + deep.encoder_steps) > 2 == max(capped.steps + capped.encoder_steps)
    assert set(eager.steps + eager.encoder_steps) == {1}


def test_saturation_is_counted_and_named_by_tensor():
    model = random_model()
    integer, counts = quantize(model, random_inputs(model, 50)), Counter()
    [hidden] = (each for each in integer.decoder if each.function is Function.RELU)
    unshifted = replace(hidden, rounding=replace(hidden.rounding, shift=0))

    def count(model):
        model.decode(
            [[1, 2]], observe=lambda seen: counts.update({seen.operation.label: seen.saturated.sum()})
        )
        return next((name for name, count in counts.items() if count), None)

    assert count(integer) is None
    too_large = replace(
        integer,
        program=replace(integer.program, decoder=integer.program.replacing({hidden: unshifted}).decoder),
    )
    assert count(too_large).startswith("decoder.")
    assert counts["decoder.layers.0.transition.hidden"] > 0


@pytest.mark.parametrize("seed", [287, *range(8)])
def test_inputs_that_are_decoded_together_get_the_replies_that_they_get_alone(seed):
    """They halt at different steps, so each operation is done for another part of the batch."""
    model = draw_model(seed)
    inputs = random_inputs(model, 8, seed)
    integer = quantize(model, inputs, "dynamic")
    assert integer.decode(inputs) == [reply for ids in inputs for reply in integer.decode([ids])]
