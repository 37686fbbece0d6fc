"""No core gives wrong answers in silence: `auto` avoids them, and otherwise every command warns."""

import json

import numpy as np
import pytest
import tokenizers

import utgen
from utgen.benchmarks.workloads import BENCHMARKS
from utgen.cli import main
from utgen.cores.subject import Subject
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model

PROMPTS = [[1, 3], [3, 1], [2, 3, 2], [3, 2, 2], [2, 1], [1, 2]]


def copier(top_score):
    """Its one head copies the greatest id so far, whose score is a tenth of `top_score` above the next's."""
    shape = {"width": 4, "heads": 1, "transition": 1, "vocabulary": 4, "max_length": 4, "max_steps": 1}
    model = random_model(
        encoder=False,
        halting=False,
        positions="none",
        coordinates="embedding",
        norm="rms",
        norm_place="pre",
        **shape,
    )
    tensors = {name: np.zeros_like(tensor) for name, tensor in model.tensors.items()}
    layer, identity = "decoder.layers.0", np.eye(4)
    tensors["decoder.embedding.weight"] = tensors["output.weight"] = identity
    tensors[f"{layer}.self_attn.out_proj.weight"] = 4 * identity
    tensors[f"{layer}.norm1.weight"] += 0.5  # A normed embedding is then itself again.
    query, key, value = tensors[f"{layer}.self_attn.in_proj_weight"].reshape(3, 4, 4)
    query[0], key[0], value[:] = 2 * top_score, [0, 0.8, 0.9, 1], identity
    return Model(model.options, tensors, [" ".join(map(str, prompt)) for prompt in PROMPTS])


@pytest.fixture(scope="module")
def sharp(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharp") / "model"
    utgen.save(copier(900), folder)
    return folder


@pytest.mark.parametrize(
    ("top_score", "numbers"), [(90, "static"), (330, "dynamic"), (900, "dynamic"), (1e5, "dynamic")]
)
@pytest.mark.filterwarnings("error")
def test_auto_copies_the_right_symbol_however_high_its_score(top_score, numbers):
    model = copier(top_score)
    for on in ("float", "integer"):
        assert [result.tokens[0] for result in utgen.decode(model, PROMPTS, on=on)] == list(map(max, PROMPTS))
    assert Subject(model).numbers == numbers


def test_generate_reports_the_numbers_that_it_took(command, sharp, tmp_path):
    written = command("generate", sharp, "-o", tmp_path / "core", "--lanes", 1)
    assert (written["numbers"], written["agreement"], written["drift"]) == ("dynamic", 1, None)
    assert 0 <= written["divergence"] < 0.001
    assert "Warning" not in (tmp_path / "core" / "DATASHEET.md").read_text()
    assert utgen.decode(tmp_path / "core", [[1, 3]])[0].tokens[0] == 3


def test_a_core_that_drifts_says_so_wherever_it_goes(sharp, tmp_path, capsys):
    core, image = tmp_path / "core", tmp_path / "image.bin"
    for arguments in (
        ["generate", sharp, "-o", core, "--numbers", "static", "--lanes", 1],
        ["pack", sharp, core, "-o", image],
        ["verify", core, "--simulator", "icarus", "--count", 1],
    ):
        assert main(list(map(str, arguments))) == 0
        printed, drift = capsys.readouterr(), json.loads((core / "core.json").read_text())["drift"]
        assert f"warning: {drift}" in printed.err
        assert "DO NOT FOLLOW FLOAT" in printed.out
    assert "drifts is decoder.layers.0.self_attention.context," in drift
    assert "decoder.layers.0.self_attention.scores saturates" in drift
    assert "--numbers dynamic" in drift
    assert drift in (core / "DATASHEET.md").read_text()


def test_a_stock_transformer_with_large_scores_keeps_its_replies(sorter):
    model = sorter(width=32, updates=60, scale=30)
    inputs = [f"{number:05}" for number in range(11, 100_000, 1009)]
    wanted = [result.tokens for result in utgen.decode(model, inputs, on="float")]

    def same(**choices):
        found = utgen.decode(model, inputs, **choices)
        return np.mean([result.tokens == tokens for result, tokens in zip(found, wanted, strict=True)])

    assert same() >= 0.9 > same(numbers="static")


@pytest.mark.filterwarnings("ignore:the model has no calibration")
def test_the_check_says_which_inputs_it_used(checkpoint):
    folder = checkpoint("llama", vocab_size=270)
    assert Subject(folder).check().checked_on.endswith("positions of random inputs")
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(["the cat sat"] * 3, show_progress=False)
    pieces.save(str(folder / "tokenizer.json"))
    assert Subject(folder).check().checked_on == "512 positions of bundled text"
    assert Subject(copier(9)).check().checked_on == "24 positions of the model's samples"


@pytest.mark.filterwarnings("ignore:the model has no calibration")
@pytest.mark.parametrize("name", ["reverse", "g2p", "tiny", "small", "wide"])
def test_the_examples_and_the_workloads_stay_static(name):
    subject = Subject(BENCHMARKS[name].model() if name in BENCHMARKS else name)
    assert (subject.numbers, subject.check().drift) == ("static", None)
