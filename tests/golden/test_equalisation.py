"""Weights that compute the same function in floats give the same replies in integers."""

import math
import re

import numpy as np
import pytest

from utgen_golden.formats.model_folder import read_model
from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.passes.equalisation.equalise import equalise
from utgen_golden.passes.front_end import float_program
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_inputs, random_model


def drawn(seed, **fixed):
    return draw_model(seed, **{"width": 12, "max_steps": 2, "encoder_steps": 2, "layers": 1} | fixed)


def centred(logits):
    return logits - logits.mean(axis=-1, keepdims=True)


def sequences(model, seed):
    [given] = random_inputs(model, 1, seed)
    ids = np.random.default_rng(seed).integers(len(model.target_symbols), size=model.decoder.max_length)
    return given if model.encoder else [], ids.tolist()


class Disguise:
    """Rescales and shifts a model's tensors, by their names, in every way that leaves its function alone."""

    def __init__(self, model, seed):
        self.original, self.options, self.random = model, model.options, np.random.default_rng(seed)
        self.tensors = {name: tensor.copy() for name, tensor in model.tensors.items()}
        for layer in sorted(
            {found[0] for name in self.tensors if (found := re.match(r"\w+\.\w+\.\d+", name))}
        ):
            self.layer(layer)
        if not model.tied:
            self.head()
        self.bias("output", len(model.output.bias))[:] += self.random.uniform(-1000, 1000)

    @property
    def model(self):
        return Model(self.options, self.tensors)

    def factors(self, *shape):
        return 1000 ** self.random.uniform(-1, 1, shape)

    def bias(self, module, size):
        return self.tensors.setdefault(f"{module}.bias", np.zeros(size))

    def rows(self, module, factors):
        for name in self.tensors.keys() & {f"{module}.weight", f"{module}.bias"}:
            self.tensors[name].T[:] *= factors

    def gain(self, norm, matrices):
        if f"{norm}.weight" not in self.tensors:
            return
        factors = self.factors(self.original.width)
        self.rows(norm, factors)
        for matrix in matrices:
            matrix /= factors

    def head(self):
        weight = self.tensors["output.weight"]
        weight += self.random.normal(0, 100, weight.shape[1])
        if "decoder.norm.weight" in self.tensors:
            self.gain("decoder.norm", [weight])

    def layer(self, name):
        tensors, normed = self.tensors, self.options.norm_place != "post"
        attentions = [
            part for part in ("self_attn", "multihead_attn") if f"{name}.{part}.out_proj.weight" in tensors
        ]
        for number, part in enumerate(attentions, 1):
            query = self.attention(f"{name}.{part}", self.rotary(name) if number == 1 else None)
            readers = tensors.keys() & {f"{name}.{part}.in_proj_weight", f"{name}.{part}.gate_proj.weight"}
            if normed:
                self.gain(
                    f"{name}.norm{number}", [tensors[key] for key in readers] if number == 1 else [query]
                )
        self.transition(name, f"{name}.norm{len(attentions) + 1}" if normed else None)

    def rotary(self, layer):
        side, part, index = layer.split(".")
        stack = getattr(self.original, side)
        layers = stack.inner.layers if part == "inner" else getattr(stack, part)
        return layers[int(index)].self_attention.rotary

    def attention(self, name, rotary):
        options, projection = self.options, self.tensors[f"{name}.out_proj.weight"]
        shared, size = options.key_value_heads or options.heads, projection.shape[1] // options.heads
        weight = self.tensors[f"{name}.in_proj_weight"]
        bias = self.tensors.setdefault(f"{name}.in_proj_bias", np.zeros(len(weight)))

        def for_queries(rows):
            return rows.reshape(shared, size).repeat(options.heads // shared, axis=0).ravel()

        keys, values, offset = (
            self.factors(shared, size),
            self.factors(shared * size),
            self.random.normal(0, 100, shared * size),
        )
        if rotary:
            keys[:, rotary.pairs[:, 1]] = keys[:, rotary.pairs[:, 0]]
        if options.head_norm:
            self.rows(f"{name}.k_norm", keys[0])
            self.rows(f"{name}.q_norm", 1 / keys[0])
            keys = np.ones_like(keys)
        elif not rotary:
            bias[-2 * len(offset) : -len(offset)] += offset
        if f"{name}.gate_proj.weight" not in self.tensors:
            bias[-len(offset) :] += offset
            self.bias(f"{name}.out_proj", len(projection))[:] -= projection @ for_queries(offset)
        factors = np.concatenate([1 / for_queries(keys), keys.ravel(), values])
        weight *= factors[:, None]
        bias *= factors
        projection /= for_queries(values)
        return weight[: projection.shape[1]]

    def transition(self, name, norm):
        tensors, relu = self.tensors, self.options.activation.startswith("relu")
        readers = [
            tensors[key] for key in (f"{name}.linear1.weight", f"{name}.gate.weight") if key in tensors
        ]
        after = tensors[f"{name}.linear2.weight"]
        if f"{name}.depthwise1.weight" in tensors:
            self.gain(f"{name}.depthwise1", readers)
            self.rows(f"{name}.depthwise2", factors := self.factors(after.shape[1]))
            after /= factors
            readers, after = [tensors[f"{name}.depthwise1.weight"].T], tensors[f"{name}.depthwise2.weight"].T
        if norm:
            self.gain(norm, readers)
        for part, free in {
            "linear1": relu or self.options.gated,
            "gate": relu and self.options.gated,
        }.items():
            if free:
                self.rows(f"{name}.{part}", factors := self.factors(after.shape[-1]))
                is_activated = part == "gate" or not self.options.gated
                after /= factors**2 if is_activated and self.options.activation == "relu_squared" else factors


@pytest.mark.parametrize("seed", range(30))
def test_an_equalised_value_is_the_original_less_its_offset_times_its_factor(seed):
    model = drawn(seed, max_steps=1 + seed % 2, encoder_steps=1 + seed % 2)
    program, before, after = float_program(model), {}, {}
    equalised = equalise(program, {})
    for each, seen in ((program, before), (equalised.program, after)):
        Interpreter(each).run(
            *sequences(model, seed), lambda value, step, x, seen=seen: seen.update({value: x})
        )
    logits = program.decoder.result
    np.testing.assert_allclose(centred(after.pop(logits)), centred(before[logits]), atol=1e-8)
    for value in (value for value in after if value.size and not value.variable):
        factor = equalised.factors[value]() if value in equalised.factors else 1
        offset = equalised.offsets[value]() if value in equalised.offsets else 0
        np.testing.assert_allclose(
            after[value] / factor + offset, before[value], atol=1e-7, err_msg=value.label
        )


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize("seed", range(16))
def test_a_disguise_leaves_the_replies_alone(seed, numbers):
    assert_unmoved_by_a_disguise(drawn(seed), seed, numbers)


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(
    "options",
    [
        {"rotary_size": 4, "rotary_scaling": "longrope"},
        {"rotary_size": 4, "norm": "rms", "head_norm": True},
        {"layers": 2, "rotary_layers": (False, True)},
        {"layers": 2, "sliding_window": 3, "sliding_layers": (True, False), "sliding_base": 7.0},
        {"activation": "relu_squared", "gainless_norms": ["layers"]},
        {"activation": "silu", "attention_gate": True, "key_value_heads": 1, "inner_steps": 2},
    ],
)
def test_so_it_does_with_the_parts_of_newer_families(options, numbers):
    block = {"encoder": False, "halting": False, "max_steps": 1, "norm_place": "pre", "positions": "rotary"}
    assert_unmoved_by_a_disguise(random_model(**block | options), 0, numbers)


def assert_unmoved_by_a_disguise(model, seed, numbers):
    disguised, inputs, given = (
        Disguise(model, seed).model,
        random_inputs(model, 3, seed),
        sequences(model, seed),
    )
    np.testing.assert_allclose(
        *(centred(each.forward(*given).logits) for each in (model, disguised)), atol=1e-6
    )
    plain, other = (quantize(each, inputs, numbers) for each in (model, disguised))
    assert other.decode(inputs) == plain.decode(inputs)
    np.testing.assert_array_equal(other.forward(*given).logits, plain.forward(*given).logits)


def changed(model, changes):
    tensors = {name: tensor.copy() for name, tensor in model.tensors.items()}
    changes(tensors)
    return Model(model.options, tensors, model.calibration)


def error(model, integer, given):
    return np.abs(centred(integer.forward(*given).logits - model.forward(*given).logits)).max()


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_a_large_bias_on_the_part_of_k_that_does_not_turn_does_little_harm(numbers):
    def shift(tensors):
        tensors["decoder.layers.0.self_attn.in_proj_bias"][[20, 31]] += 100

    model = random_model(encoder=False, halting=False, max_steps=1, positions="rotary", rotary_size=4)
    shifted, given = changed(model, shift), sequences(model, 0)
    plain, other = (error(model, quantize(each, None, numbers), given) for each in (model, shifted))
    assert other < 2 * plain


def test_reverse_with_one_large_v_says_the_same():
    def enlarge(tensors):
        name, channel = "decoder.layers.0.multihead_attn", 3
        tensors[f"{name}.in_proj_weight"][2 * model.width + channel] *= 1000
        tensors[f"{name}.in_proj_bias"][2 * model.width + channel] *= 1000
        tensors[f"{name}.out_proj.weight"][:, channel] /= 1000

    model = read_model("reverse")
    inputs = [model.parse(text) for text in ("31415", "27182", "90210")]
    replies = quantize(changed(model, enlarge), inputs).decode(inputs)
    assert [model.spell(reply.tokens) for reply in replies] == ["51413", "28172", "01209"]


def test_g2p_with_200_on_every_output_bias_says_the_same():
    model = read_model("g2p")
    raised = Model(model.options, model.tensors | {"output.bias": model.output.bias + 200})
    words = [model.parse("hardware")]
    assert quantize(raised, words).decode(words)[0].tokens == model.decode(words[0]).tokens


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_ids_that_a_bias_rules_out_leave_the_rest_alone(numbers):
    model = random_model(halting=False)
    model = changed(model, lambda tensors: tensors["output.bias"][:8].fill(-1e9))
    given = sequences(model, 0)
    found, wanted = (each.forward(*given).logits for each in (quantize(model, None, numbers), model))
    np.testing.assert_allclose(centred(found[:, 8:]), centred(wanted[:, 8:]), atol=0.1)
    assert found[:, :8].max() < -100


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("options", "norm", "reader"),
    [
        ({"final_norm": True}, "encoder.norm", "decoder.layers.0.multihead_attn.in_proj_weight"),
        ({}, "encoder.layers.0.norm2", "decoder.layers.0.multihead_attn.in_proj_weight"),
        ({}, "decoder.layers.0.norm3", "output.weight"),
    ],
)
def test_what_a_host_sees_is_equalised_only_if_it_must_be(options, norm, reader, numbers):
    def rescale(tensors):
        factors = 1000 ** np.linspace(-1, 1, model.width)
        tensors[f"{norm}.weight"] *= factors
        tensors[f"{norm}.bias"] *= factors
        tensors[reader][-2 * model.width :] /= factors

    model = random_model(halting=False, max_steps=1, **options)
    plain, other = (quantize(each, None, numbers) for each in (model, changed(model, rescale)))
    assert error(model, other, sequences(model, 0)) < 0.1
    seen = [
        each.encoder.result if norm.startswith("encoder") else each.program.shown[2]
        for each in (plain, other)
    ]
    assert plain.scale(seen[0]) > 0 == other.scale(seen[1])


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
def test_elements_that_are_dead_or_unread_do_no_harm(numbers):
    def prune(tensors):
        layer = "decoder.layers.0"
        for name, rows in {
            "linear1.weight": 0,
            "linear1.bias": 0,
            "norm1.weight": 1,
            "norm1.bias": 1,
        }.items():
            tensors[f"{layer}.{name}"][rows] = 0
        tensors[f"{layer}.self_attn.in_proj_weight"][[2, 19, 36]] = 0
        tensors[f"{layer}.self_attn.in_proj_weight"][3] *= 1e6
        tensors[f"{layer}.linear2.weight"][:, 0] *= 1e6
        tensors[f"{layer}.linear2.weight"][:, 1] = 0
        tensors[f"{layer}.linear1.weight"][1] *= 1e6

    model = changed(random_model(encoder=False, halting=False, max_steps=1, norm_place="pre"), prune)
    assert error(model, quantize(model, None, numbers), sequences(model, 0)) < 0.15


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(
    "options", [{}, {"encoder": False, "norm_place": "pre", "final_norm": True, "tied": True}]
)
def test_a_start_of_all_zeros_is_as_near_as_usual(options, numbers):
    def clear(tensors):
        tensors["decoder.embedding.weight"][0] = tensors["decoder.positions.weight"][0] = 0

    model = random_model(
        biases=False, learned_tables=True, coordinates="embedding", halting=False, max_steps=2, **options
    )
    model = changed(model, clear)
    assert (
        error(model, quantize(model, None, numbers), ([1, 2, 3] if model.encoder else [], [0, 3, 4, 5]))
        < 0.15
    )


PRE_NORM = {"norm_place": "pre", "final_norm": True, "learned_tables": True, "coordinates": "embedding"}
WRITERS = r"embedding\.weight|positions|out_proj|linear2"


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize(
    ("options", "times", "plus"),
    [
        (PRE_NORM, {WRITERS: 1000}, {}),
        (PRE_NORM | {"norm": "rms"}, {WRITERS: 1000}, {}),
        (PRE_NORM | {"tied": True, "encoder": False}, {WRITERS: 1000, r"decoder\.norm\.": 0.001}, {}),
        (PRE_NORM | {"norm_place": "sandwich"}, {"out_proj|linear2": 1000}, {}),
        ({"encoder": False}, {"norm1|linear2": 1000, r"linear1\.weight": 0.001}, {}),
        (PRE_NORM, {}, {WRITERS: 1000}),
        ({}, {}, {"out_proj|linear2": 1000}),
    ],
)
def test_what_a_norm_drops_from_the_stream_does_no_harm(options, times, plus, numbers):
    def disguise(tensors):
        for name, tensor in tensors.items():
            tensor *= math.prod(factor for pattern, factor in times.items() if re.search(pattern, name))
            tensor += sum(offset for pattern, offset in plus.items() if re.search(pattern, name))

    model = random_model(halting=False, max_steps=2, **options)
    disguised, given = changed(model, disguise), sequences(model, 0)
    np.testing.assert_allclose(*(each.forward(*given).logits for each in (model, disguised)), atol=1e-3)
    plain, other = (error(model, quantize(each, None, numbers), given) for each in (model, disguised))
    assert other < 2 * plain
