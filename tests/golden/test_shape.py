"""Models that have a shape and no weights."""

import json

import pytest
import tomli_w

from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.reference.random_model import draw_keywords, random_model
from utgen_golden.support.errors import InputError

LLAMA_3_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "intermediate_size": 14336,
    "num_key_value_heads": 8,
}


def write_shape(folder, model, **shape):
    (folder / "model.toml").write_text(
        tomli_w.dumps(model.options.model_dump(exclude_none=True) | {"shape": shape})
    )


def test_a_configuration_alone_gives_the_size_and_does_not_run(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_3_8B))
    model = read_model(tmp_path).with_context(2048)
    assert (model.parameters, model.has_weights) == (8_030_261_248, False)
    for use in (
        lambda: model.decode([1]),
        lambda: model.forward([], [1]),
        lambda: write_model(model, tmp_path / "x"),
    ):
        with pytest.raises(InputError, match="no weights"):
            use()


def test_a_size_beyond_the_limit_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_3_8B | {"num_hidden_layers": 126}))
    with pytest.raises(InputError, match="parameters; the limit is"):
        read_model(tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_a_shape_table_stands_for_the_tensors(seed, tmp_path):
    drawn = draw_keywords(seed)
    model = random_model(seed, **drawn)
    sizes = "width transition layers encoder_layers prelude coda vocabulary source_vocabulary kernels"
    parts = "inner_layers biases embedding_norm inner_norm step_norm coda_norm final_norm"
    write_shape(
        tmp_path,
        model,
        learned_positions=drawn["learned_tables"] and drawn["positions"] == "added",
        learned_steps=drawn["learned_tables"] and drawn["coordinates"] != "embedding",
        **{key: drawn[key] for key in f"{sizes} {parts}".split() if drawn[key] is not None},
    )
    shaped = read_model(tmp_path)
    assert (shaped.parameters, shaped.has_weights, model.has_weights) == (model.parameters, False, True)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"width": 16}, r"\[shape\]: transition is missing"),
        ({"width": 16, "transition": 8}, r"shape\.vocabulary is missing"),
        ({"width": 16, "transition": 8, "depth": 2}, "depth is not a known key .*layers"),
    ],
)
def test_a_bad_shape_is_named(shape, message, tmp_path):
    write_shape(tmp_path, random_model(), **shape)
    with pytest.raises(InputError, match=message):
        read_model(tmp_path)


def test_weights_and_a_shape_table_exclude_each_other(tmp_path):
    write_model(random_model(), tmp_path)
    assert not read_model(tmp_path, weights=False).has_weights
    write_shape(tmp_path, random_model(), width=16, transition=8, vocabulary=3)
    with pytest.raises(InputError, match=r"remove \[shape\]"):
        read_model(tmp_path)
