"""The network that is trained computes what the float golden model computes."""

import itertools
import random

import numpy as np
import pytest
import torch

from utgen.training.batches import make_batch
from utgen.training.corpus import make_corpus
from utgen.training.datasets import Dataset
from utgen.training.export import to_model
from utgen.training.recipe import DECODER, ENCODER, Recipe
from utgen.training.trainer import Trainer
from utgen_golden.model.options import HaltingOptions, Options, RelativeOptions, RotaryOptions
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_keywords

HALTINGS = [{"halting": False}] + [
    {"halted": halted, "mix": mix}
    for halted in ("copy", "evolve", "reuse")
    for mix in ("sum", "blend", "last")
]
BLOCKS = [{}, {"layers": (2, 3)}, {"kernels": (3, 5)}]
SWITCHES = "decoder_only final_norm embedding_norm learned_positions learned_steps bias remainder_at_cap"


def draw_recipes():
    """Every combination of the options that decide which work is skipped, with the others drawn."""
    rng = random.Random(0)
    places, coordinates = ("post", "pre"), ("attention", "state", "embedding")
    for halting, block, place, signal in itertools.product(HALTINGS, BLOCKS, places, coordinates):
        if halting.get("halted") == "reuse" and "kernels" in block:
            block = {"layers": 4}
        drawn = {name: rng.random() < 0.5 for name in SWITCHES.split()}
        drawn["learned_steps"] &= signal != "embedding"
        width, heads = rng.choice([(8, 2), (9, 3), (5, 1)])
        yield Recipe(
            **halting | block | drawn,
            norm_place=place,
            coordinates=signal,
            width=width,
            heads=heads,
            transition=(7, 11),
            max_steps=(3, 4),
            max_length=20,
            norm=rng.choice(["layer", "rms"]),
            norm_epsilon=rng.choice([1e-5, 0.1]),
            embedding_scale=rng.choice([1, 2.5]),
            threshold=rng.choice([0.9, 0.99]),
        )


RECIPES = list(draw_recipes())
SHAPE = {"width": 12, "heads": 4, "norm": "rms", "encoder": True, "vocabulary": 5}


def random_trainer(recipe):
    pairs = [("a", "xyzzy"), ("cabbac", "z"), ("bca", "yx"), ("ccccab", "xxyyzz"), ("ab", "")]
    trainer = Trainer(make_corpus(Dataset(pairs, str), recipe), recipe)
    for parameter in trainer.network.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return trainer


def assert_same_as_golden(trainer, model, offset=0):
    examples = trainer.corpus.training
    with torch.no_grad():
        [logits], depths = trainer.network(make_batch(examples, "cpu", [offset] * len(examples)))
    golden = [model.forward(example.source, example.prompt + example.reply[:-1]) for example in examples]
    for ours, theirs in zip(logits, golden, strict=True):
        np.testing.assert_allclose(ours[: len(theirs.logits)], theirs.logits, atol=1e-4, rtol=1e-5)
    assert depths[DECODER].steps.tolist() == [n for result in golden for n in result.decoder_steps]
    if model.encoder:
        assert depths[ENCODER].steps.tolist() == [n for result in golden for n in result.encoder_steps]
    return depths


@pytest.mark.parametrize("halting", HALTINGS, ids=lambda keys: "-".join(map(str, keys.values())))
def test_forward_pass_equals_the_golden_model(halting):
    recipes = [
        recipe for recipe in RECIPES if recipe.model_dump(exclude_unset=True).items() >= halting.items()
    ]
    spreads = []
    for recipe in recipes:
        trainer = random_trainer(recipe)
        depths = assert_same_as_golden(trainer, to_model(trainer.network, trainer.corpus, recipe))
        spreads.append(len(depths[DECODER].steps.unique()))
    # Unless positions halt at different steps, nothing is skipped and the test shows little.
    assert len(recipes) == 18
    assert np.median(spreads) >= (2 if recipe.halting else 1)


NEWER_OPTIONS = (
    "activation gated positions rotary_scaling key_value_heads head_size head_norm score_scale prelude coda "
    "injection initial_state step_norm coda_norm halting_rule mix halted norm_place tied shared_embedding "
    "output_scale"
)


def draw_newer_recipe(seed):
    """The options of published and looped models, over one of the paper's recipes."""
    rng, drawn = random.Random(seed), draw_keywords(seed, **SHAPE)
    keys = rng.choice(RECIPES).model_dump(exclude_unset=True) | SHAPE
    keys |= {name: drawn[name] for name in NEWER_OPTIONS.split()}
    keys["kernels"] = None if keys.get("halted") == "reuse" else keys.get("kernels")
    keys["shared_embedding"] &= not keys["decoder_only"]
    keys["start_symbol"] = not keys["decoder_only"] or rng.random() < 0.5
    keys["rotary_scaling"] = keys["rotary_scaling"].replace("longrope", "linear")  # Only imports have it.
    keys["rotary_factor"] = 1 if keys["rotary_scaling"] == "default" else 3
    keys |= {
        "rotary_base": 30,
        "rotary_original_length": 20,
        "rotary_pairs": rng.choice(["halves", "adjacent"]),
        "rotary_low_frequency_factor": 0.5,
        "rotary_high_frequency_factor": 2,
        "shared_norm": rng.random() < 0.3,
        "relative_buckets": 8,
        "relative_max_distance": 7,
    }
    del keys["vocabulary"]  # The pairs decide it.
    return Recipe(**{name: value for name, value in keys.items() if name in Recipe.model_fields})


@pytest.mark.parametrize("seed", range(40))
def test_so_it_does_with_the_options_of_published_and_looped_models(seed):
    trainer = random_trainer(recipe := draw_newer_recipe(seed))
    assert_same_as_golden(trainer, to_model(trainer.network, trainer.corpus, recipe))


def test_every_option_of_a_model_has_a_setting():
    tables = {"rotary_": RotaryOptions, "relative_": RelativeOptions, "": HaltingOptions}
    keys = {*Options.model_fields, *(key + name for key in tables for name in tables[key].model_fields)}
    elsewhere = {"encoder", "decoder", "rotary", "relative", "rule"}
    of_imported_models = {"format", "published", "sliding_window", "sliding_layers", "checkpoint"}
    of_imported_models |= {"sliding_rotary", "rotary_layers", "rotary_size", "rotary_pair_factors"}
    of_imported_models |= {"rotary_amplitude", "attention_gate", "gainless_norms", "gate_half", "inner_steps"}
    of_imported_models |= {"speech", "pooling"}
    assert keys - set(Recipe.model_fields) == elsewhere | of_imported_models


def test_an_offset_shifts_the_position_signal():
    recipe = Recipe(width=8, heads=2, max_length=20, learned_positions=True)
    trainer = random_trainer(recipe)
    model = to_model(trainer.network, trainer.corpus, recipe)
    shifted = {name: np.roll(value, -13, 0) for name, value in model.tensors.items() if "positions" in name}
    assert_same_as_golden(trainer, Model(model.options, model.tensors | shifted), offset=13)
    with pytest.raises(AssertionError):
        assert_same_as_golden(trainer, model, offset=13)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"mix": "last"},
        {"layers": 2, "kernels": 3, "decoder_only": True},
        {
            "halting_rule": "survival",
            "mix": "last",
            "ponder_weight": 0,
            "tied": True,
            "shared_embedding": True,
        },
        {
            "prelude": 1,
            "coda": 1,
            "injection": "linear",
            "gated": True,
            "norm_place": "both",
            "step_norm": True,
        },
        {
            "positions": "relative",
            "key_value_heads": 1,
            "norm": "rms",
            "head_norm": True,
            "norm_place": "sandwich",
        },
    ],
)
def test_every_parameter_is_trained(settings):
    recipe = Recipe(width=8, heads=2, batch_size=4, learned_positions=True, learned_steps=True, **settings)
    trainer = random_trainer(recipe)
    trainer.update()
    assert [name for name, value in trainer.network.named_parameters() if not value.grad.any()] == []


def test_the_remainder_is_what_the_earlier_steps_left():
    trainer = random_trainer(Recipe(width=8, heads=2, max_steps=5))
    halting = trainer.network.decoder.halting
    halting.weight.data.zero_()
    halting.bias.data.fill_(np.log(0.4 / 0.6))
    _, depths = trainer.network(make_batch(trainer.corpus.training, "cpu"))
    assert set(depths[DECODER].steps.tolist()) == {3}
    np.testing.assert_allclose(depths[DECODER].remainders.detach(), 0.2)
