import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

import utgen

DOCS = Path(__file__).parents[2] / "docs"
SIDE = {"max_steps": 1, "max_length": 6}
OPTIONS = {"heads": 2, "norm_place": "pre", "coordinates": "embedding", "decoder": SIDE | {"start": 0}}
RENAME = {
    "tokens": "decoder.embedding",
    "places": "decoder.positions.weight",
    "stack": "decoder",
    "head": "output",
}


class Language(nn.Module):
    """A decoder-only model of stock layers, with its output tied to its embedding."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(8, 2, 12, dropout=0, norm_first=True)
        self.stack = nn.TransformerEncoder(layer, 2, nn.LayerNorm(8), enable_nested_tensor=False)
        self.tokens, self.head = nn.Embedding(5, 8), nn.Linear(8, 5, bias=False)
        self.head.weight = self.tokens.weight
        self.places = nn.Parameter(torch.randn(10, 8))

    def forward(self, ids):
        mask = nn.Transformer.generate_square_subsequent_mask(len(ids))
        return self.head(self.stack(self.tokens(ids) + self.places[: len(ids)], mask))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_stock_layers_give_the_same_logits_from_memory_and_from_a_folder(dtype, tmp_path):
    network, ids = Language().to(dtype), [0, 3, 1, 4]
    model = utgen.from_state_dict(network.state_dict(keep_vars=True), rename=RENAME, **OPTIONS)
    expected = network.float()(torch.tensor(ids)).detach()
    np.testing.assert_allclose(model.forward([], ids).logits, expected, atol=1e-4)

    utgen.save(model, tmp_path)
    narrow = {name: torch.tensor(tensor, dtype=dtype) for name, tensor in model.tensors.items()}
    safetensors.torch.save_file(narrow, tmp_path / "weights.safetensors")
    np.testing.assert_equal(utgen.load(tmp_path).tensors, model.tensors)


def test_one_tensor_serves_several_names_and_another_is_dropped():
    state = Language().state_dict() | {"mask": torch.ones(3, dtype=torch.bool)}
    del state["head.weight"]
    rename = {"tokens": ["decoder.embedding", "output"], "stack.": "decoder.", "places": None, "mask": None}
    model = utgen.from_state_dict(state, rename=rename, **OPTIONS)
    np.testing.assert_equal(model.output.weight, model.decoder.embedding)


def test_what_the_tensors_cannot_tell_is_asked_for():
    with pytest.raises(utgen.InputError) as caught:
        utgen.from_state_dict(Language().state_dict(), rename=RENAME)
    for key in ("heads", "norm_place", "coordinates", "decoder"):
        assert f"{key} is missing" in str(caught.value)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"rename": {}}, r"decoder\.embedding\.weight.* is missing"),
        ({"rename": RENAME | {"token": "output"}}, "rename has 'token'"),
        ({"rename": RENAME | {"head": "decoder.embedding"}}, r"both tokens\.weight and head\.weight"),
        ({"dropout": 0.1}, "dropout is not a known key"),
        ({"calibration": ["1 2", "7"]}, "calibration input '7'"),
        ({"rename": RENAME | {"head": "output.*"}}, r"more of \* to fill"),
        ({"state_dict": Language().to("meta").state_dict()}, "tensor places is on the meta device"),
        ({"tied": True, "state_dict": Language().state_dict() | {"head.weight": torch.ones(5, 8)}}, "differ"),
        ({"check": torch.ones(2, 5)}, r"check should be \(ids, logits\)"),
        ({"check": ([0, 1, 2], torch.ones(2, 5))}, r"of shape \[1, 3, 5\]"),
        ({"check": ([0, 1], torch.full((2, 5), torch.nan))}, "finite"),
        ({"check": ([0, 9], torch.ones(2, 5))}, "check: the decoder's input holds 9"),
        ({"calibration": "1 2"}, "list of sample inputs"),
        ({"state_dict": Language()}, r"call its \.state_dict"),
        ({"state_dict": {"model": {}}, "rename": {}}, "'model' holds a dict"),
    ],
)
def test_mistakes_are_named(keywords, message):
    with pytest.raises(utgen.InputError, match=message):
        utgen.from_state_dict(
            **{"state_dict": Language().state_dict(), "rename": RENAME, **OPTIONS} | keywords
        )


@pytest.mark.parametrize("part", [np.s_[:], np.s_[-1], np.s_[None, -1:]])
def test_logits_of_every_position_or_of_the_last_are_checked(part):
    network, ids = Language(), torch.tensor([0, 3, 1, 4])
    keywords = {"rename": RENAME, "check": (ids, network(ids)[part]), **OPTIONS}
    utgen.from_state_dict(network.state_dict(), **keywords)
    with pytest.raises(utgen.InputError, match="logits differ from yours"):
        utgen.from_state_dict(network.state_dict(), **keywords, activation="gelu")


def test_a_check_on_which_nothing_halts_early_says_so():
    model = utgen.load("reverse").with_settings(threshold=1.0, max_steps=2)
    tensors = model.tensors | {"decoder.halting.bias": np.array([-30.0])}
    options = model.options.model_dump(exclude_none=True, exclude={"format"})
    logits = utgen.from_state_dict(tensors, **options).forward([1], [0]).logits
    with pytest.warns(UserWarning, match="says nothing of threshold"):
        utgen.from_state_dict(tensors, **options, check=([1], [0], logits))


def test_the_manuals_looped_model_loads_and_a_wrong_option_is_refused(tmp_path, monkeypatch):
    example = DOCS / "examples" / "looped.py"
    excerpt = (DOCS / "own-model.md").read_text().rpartition("```py\n")[2].partition("```")[0]
    assert excerpt in example.read_text()
    monkeypatch.setattr(sys, "argv", [str(example), str(tmp_path)])
    names = runpy.run_path(str(example))
    assert utgen.load(tmp_path).parameters == sum(tensor.numel() for tensor in names["network"].parameters())
    for right, wrong in [('"gelu"', '"silu"'), ('"zero"', '"embedding"'), ("LOOPS", "2"), ("HEADS", "4")]:
        with pytest.raises(utgen.InputError, match="logits differ from yours"):
            exec(excerpt.replace(right, wrong), names)


def rms_norm(x):
    return functional.rms_norm(x, x.shape[-1:])


class Bare(nn.Module):
    """A looped block with no gains, a joint gate under squared ReLU, and adjacent rotary pairs."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.wte = nn.Embedding(9, 8, _weight=0.02 * torch.randn(9, 8))
        for name, sizes in {
            "qkv": (8, 24),
            "out": (8, 8),
            "fc": (8, 12),
            "down": (6, 8),
            "head": (8, 9),
        }.items():
            self.add_module(name, nn.Linear(*sizes, bias=False))

    def forward(self, ids):
        angles = torch.outer(torch.arange(len(ids)), torch.tensor([1, 0.01]))

        def rotated(x):
            pairs = torch.view_as_complex(rms_norm(x).unflatten(-1, (2, 2)))
            return torch.view_as_real(pairs * torch.exp(1j * angles)).flatten(-2)

        x, self.states = rms_norm(self.wte(ids)), []
        for _ in range(3):
            q, k, v = self.qkv(rms_norm(x)).unflatten(-1, (3, 2, 4)).permute(1, 2, 0, 3)
            context = functional.scaled_dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
            x = x + self.out(context.transpose(0, 1).flatten(1))
            up, gate = self.fc(rms_norm(x)).chunk(2, -1)
            self.states.append(x := x + self.down(up * gate.relu().square()))
        return self.head(rms_norm(x))


def bring_bare(**changes):
    network, ids = Bare().requires_grad_(False), torch.tensor([0, 3, 1, 4, 8])
    layer = {"qkv": "self_attn.in_proj", "out": "self_attn.out_proj", "fc": "linear1", "down": "linear2"}
    rename = {old: f"decoder.layers.0.{new}" for old, new in layer.items()}
    options = OPTIONS | {
        "norm": "rms",
        "norm_epsilon": 2**-23,
        "head_norm": True,
        "gainless_norms": ["layers", "heads", "embedding_norm", "norm"],
        "activation": "relu_squared",
        "gated": True,
        "gate_half": "second",
        "positions": "rotary",
        "rotary": {"pairs": "adjacent"},
        "decoder": SIDE | {"max_steps": 3},
    }
    return network, utgen.from_state_dict(
        network.state_dict(),
        rename=rename | {"wte": "decoder.embedding", "head": "output"},
        check=(ids, network(ids)),
        **options | changes,
    )


def test_a_model_without_gains_loads_and_gives_each_layers_state(tmp_path):
    network, model = bring_bare()
    utgen.save(model, tmp_path)
    states = utgen.load(tmp_path).forward([], [0, 3, 1, 4, 8], states=True).states
    assert list(states) == ["decoder.embedding", "decoder.layers.0"]
    np.testing.assert_allclose(states["decoder.layers.0"], torch.stack(network.states), atol=1e-5)


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"norm_epsilon": 1e-5}, r"match with norm_epsilon = 1\.19"),
        ({"rotary": {}}, "match with rotary.pairs = 'adjacent'$"),
        ({"decoder": SIDE}, "match with decoder.max_steps = 3$"),
        ({"coordinates": "state"}, "match with coordinates = 'embedding'$"),
        (
            {"gainless_norms": ["layers", "heads", "norm"]},
            r"match with gainless_norms = \['embedding_norm', ",
        ),
        ({"gate_half": "first", "decoder": SIDE}, "(?=.*gate_half = 'second')(?=.*max_steps = 3).* and "),
        ({"rotary": {"pairs": "adjacent", "amplitude": 2.0}}, r"No other .*states=True"),
        ({"gated": False}, "holds the gate too, give gated = true"),
        ({"gainless_norms": ["heads"]}, 'no gain, add "layers" to gainless_norms'),
    ],
)
def test_the_advice_names_the_options_that_would_match(wrong, advice):
    with pytest.raises(utgen.InputError, match=advice):
        bring_bare(**wrong)


@pytest.mark.parametrize("rename", [RENAME, {f"module._orig_mod.{old}": new for old, new in RENAME.items()}])
def test_the_names_of_a_compiled_and_distributed_network(rename, tmp_path):
    state = Language().state_dict()
    plain = utgen.from_state_dict(state, rename=RENAME, **OPTIONS)
    wrapped = {
        f"module._orig_mod.{name}": tensor
        for name, tensor in (state | {"position_ids": torch.arange(6)}).items()
    }
    np.testing.assert_equal(utgen.from_state_dict(wrapped, rename=rename, **OPTIONS).tensors, plain.tensors)

    utgen.save(plain, tmp_path)
    wrapped = {f"_orig_mod.{name}": torch.tensor(tensor) for name, tensor in plain.tensors.items()}
    safetensors.torch.save_file(wrapped, tmp_path / "weights.safetensors")
    np.testing.assert_equal(utgen.load(tmp_path).tensors, plain.tensors)
