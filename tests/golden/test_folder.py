import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from utgen_golden.formats.model_folder import example_names, read_model, write_model
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_model
from utgen_golden.support.errors import InputError

G2P = Path(__file__).parents[1] / "data" / "g2p-64"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(G2P, tmp_path / "my model")


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_model(path)
    return str(caught.value)


def test_bundled_examples_load_by_name_with_calibration_inputs_or_a_tokenizer():
    assert {"g2p", "prose"} <= set(example_names())
    assert all(model.calibration or model.tokenizer for model in map(read_model, example_names()))


@pytest.mark.parametrize("model", [read_model(G2P), *map(draw_model, range(8))])
def test_a_model_survives_writing_and_reading(model, tmp_path):
    write_model(model, tmp_path)
    back = read_model(tmp_path)
    assert (back.options, back.calibration) == (model.options, model.calibration)
    np.testing.assert_equal(back.tensors, model.tensors)


def test_float64_weights_are_not_rounded(tmp_path):
    model = random_model()
    write_model(Model(model.options, model.tensors | {"output.bias": np.full(12, 0.1)}), tmp_path)
    assert read_model(tmp_path).output.bias[0] == 0.1


def test_writing_leaves_nothing_of_the_model_before(tmp_path):
    write_model(read_model(G2P), tmp_path)
    write_model(random_model(), tmp_path)
    assert read_model(tmp_path).calibration == ()


def test_a_users_own_model_folder_is_not_overwritten(folder):
    with pytest.raises(InputError, match="not a model folder that utgen wrote"):
        write_model(random_model(), folder)
    assert read_model(folder).width == 64


def test_text_saved_on_windows(folder):
    for file in (folder / "model.toml", folder / "calibration.txt"):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    model, clean = read_model(folder), read_model(G2P)
    assert (model.options, model.calibration) == (clean.options, clean.calibration)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "", "format is missing"),
        ("format = 1", "format = 2", "format should be 1, not 2"),
        ("heads = 4", "", "heads is missing"),
        ("heads = 4", "heads = 5", "heads = 5 does not divide the model's width, 64"),
        ("heads = 4", "heads = 0", "heads should be greater than or equal to 1"),
        ("heads = 4", 'heads = "4"', "heads should be a valid integer"),
        ("heads = 4", "heads = ", "line 2"),
        ("heads = 4", "heads = 4\ndropout = 0.1", "dropout is not a known key"),
        ("heads = 4", "heads = 4\nnorm_epsilon = nan", "norm_epsilon should be"),
        ("heads = 4", 'heads = 4\nnorm = "rms"', 'norm = "rms" has no bias'),
        ('"post"', '"middle"', "norm_place should be 'post', 'pre', 'sandwich' or 'both', not 'middle'"),
        ('mix = "sum"', "", "halting.mix is missing (one of 'sum', 'blend', 'last')"),
        ("max_length = 20", "max_length = 20\nstart = 1", "encoder.start is not a known key"),
        (
            "max_length = 20",
            "max_length = 1000000000",
            "encoder.max_length should be less than or equal to 32768",
        ),
        ("max_steps = 6", "max_steps = 256", "max_steps should be less than or equal to 255"),
        ("end = 2", "end = 42", "decoder.end = 42 is not an id"),
        ('"AA", ', "", "decoder.symbols: 41 symbols are listed, but the embedding has 42 rows"),
        ('"a", ', '"b", ', "encoder.symbols: 'b' is listed 2 times"),
        ('"a", ', "1, ", "encoder.symbols.4 should be a valid string"),
        (r"\[halting\][^[]*", "", "no [halting] table"),
        (r"(?s)\[encoder\].*?\n\n", "", "no [encoder] table"),
    ],
)
def test_a_bad_key_is_named(folder, old, new, message):
    file = folder / "model.toml"
    file.write_text(re.sub(old, new, file.read_text(), count=1))
    assert message in refusal(folder)


@pytest.mark.parametrize(
    ("name", "tensor", "message"),
    [
        ("decoder.extra.weight", np.ones(3), "is not used"),
        ("decoder.layers.2.linear1.weight", np.ones((8, 64)), "is not used"),
        ("encoder.layers.0.norm2.weight", None, "is missing"),
        ("decoder.halting.weight", None, "is missing"),
        ("decoder.embedding.weight", np.ones((0, 64)), "has shape [0, 64]"),
        (
            "encoder.embedding.weight",
            np.ones((30, 32)),
            "has shape [30, 32], where [vocabulary, 64] is needed",
        ),
        ("output.weight", np.ones((64, 42)), "where [42, 64] is needed"),
        ("output.bias", np.full(42, np.nan), "not finite"),
        ("output.bias", np.ones(42, np.int8), "is I8"),
        ("decoder.positions.weight", np.ones((23, 64)), "23 rows, fewer than decoder.max_length = 24"),
        ("encoder.layers.0.depthwise1.weight", np.ones((64, 1, 4)), "must be odd"),
    ],
)
def test_a_bad_tensor_is_named(folder, name, tensor, message):
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors") | {name: tensor}
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    safetensors.numpy.save_file(kept, folder / "weights.safetensors")
    assert f"tensor {name}" in refusal(folder)
    assert message in refusal(folder)


def test_damaged_and_missing_files_are_named(folder):
    (folder / "calibration.txt").write_text("fine\n\nb4d\n")
    assert "calibration.txt, line 3: '4' is not one of" in refusal(folder)
    weights = folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert "weights.safetensors is cut short" in refusal(folder)
    assert "is a file" in refusal(weights)
    weights.unlink()
    assert "weights.safetensors: No such file" in refusal(folder)
    assert "has no model.toml" in refusal(folder.parent)
    assert "bundled example (" in refusal(folder / "absent")
