"""No core gives wrong answers in silence: `auto` avoids them, and otherwise they are refused."""

import json

import numpy as np
import pytest
import tokenizers

import utgen
from utgen.benchmarks.workloads import BENCHMARKS
from utgen.cli import main
from utgen.cores import quantizing
from utgen.cores.subject import Subject
from utgen.quality import agreement
from utgen.quality.ablation import Ablation
from utgen.quality.agreement import Judge
from utgen.quality.perplexity import divergences
from utgen.quality.probes import probes
from utgen_golden.passes import scales
from utgen_golden.passes.equalisation.rotation import Rotation
from utgen_golden.passes.pipeline import quantize
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import draw_model, random_model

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
        ["generate", sharp, "-o", core, "--numbers", "static", "--lanes", 1, "--allow-drift"],
        ["pack", sharp, core, "-o", image, "--allow-drift"],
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
    assert utgen.decode(core, [[1, 3]])  # A stored core opens,
    for build in (lambda: utgen.generate(core, tmp_path / "new"), lambda: utgen.pack(core, core, image)):
        with pytest.raises(utgen.CheckFailed, match="--allow-drift"):  # but nothing more is built on it.
            build()


@pytest.mark.parametrize(
    "arguments",
    [
        ["generate", "-o", "core"],
        ["flow", "-o", "core"],
        ["decode", "1 3"],
        ["decode", "1 3", "--on", "verilator"],
        ["decode", "1 3", "--on", "icarus"],
    ],
    ids=" ".join,
)
def test_drift_is_refused_with_status_1_and_no_output(sharp, arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([arguments[0], str(sharp), *arguments[1:], "--numbers", "static"]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "DOES NOT FOLLOW" in printed.err and "--allow-drift" in printed.err
    assert not [*tmp_path.iterdir()]


@pytest.mark.filterwarnings("ignore:the integers saturate")
def test_what_measures_drift_never_refuses_it(sharp, tmp_path):
    (text := tmp_path / "text").write_text("1 3 2 2")
    assert utgen.evaluate(sharp, text=text, numbers="static").divergence > 0.02
    assert utgen.report(sharp, output=tmp_path / "page.html", numbers="static")
    assert utgen.info(sharp, numbers="static").cycles_per_token
    assert utgen.decode(sharp, "1 3", numbers="static", allow_drift=True)
    assert utgen.decode(sharp, "1 3", numbers="static", on="float")


def with_bias(model, rows, size):
    name = "decoder.layers.0.self_attn.k_proj.bias"
    bias = np.array(model.tensors[name])
    bias[rows] += size
    return Model(model.options, model.tensors | {name: bias})


def cause(model, **choices):
    with pytest.raises(utgen.CheckFailed) as refusal:
        utgen.decode(model, [[1, 2]], **choices)
    return str(refusal.value)


@pytest.mark.parametrize("weight_bits", [8, 4])
def test_the_refusal_blames_k_where_k_is_the_cause(checkpoint, monkeypatch, weight_bits):
    model = with_bias(utgen.load(checkpoint("qwen2", rope_theta=1e6)), [2, 8], 300)
    assert utgen.decode(model, [[1, 2]], weight_bits=weight_bits)
    monkeypatch.setattr(Rotation, "mean", lambda self: np.zeros(self.x.size))  # K keeps its bias.
    assert "in the cached decoder.layers.0.self_attention.key," in cause(model, weight_bits=weight_bits)


def test_the_refusal_blames_the_weights_where_they_are_the_cause():
    """Two hidden units are all but alike, and the next matrix takes their difference a thousandfold."""
    model = random_model(encoder=False, halting=False, max_steps=1, layers=2, norm_place="pre")
    tensors, layer = {name: tensor.copy() for name, tensor in model.tensors.items()}, "decoder.layers.1"
    first, second = tensors[f"{layer}.linear1.weight"], tensors[f"{layer}.linear2.weight"]
    first[1] = first[0] + first[2] / 300
    tensors[f"{layer}.linear1.bias"][:2] = 10
    second[:, 0] *= 1000
    second[:, 1] = -second[:, 0]
    message = cause(Model(model.options, tensors), numbers="dynamic")
    assert f"the weights of {layer}.transition" in message
    assert "Dynamic numbers drift too" in cause(Model(model.options, tensors), numbers="static")


def test_the_refusal_blames_the_activations_where_they_are_the_cause(checkpoint, monkeypatch):
    monkeypatch.setitem(scales.HEADROOM, "dynamic", 0.01)
    assert "in the activations" in (message := cause(checkpoint("llama"))) and "saturates" in message


def test_drift_on_one_kind_of_input_is_not_hidden_by_the_others(checkpoint, add_tokenizer, monkeypatch):
    add_tokenizer(folder := checkpoint("llama", vocab_size=270))
    model = utgen.load(folder)
    _, given = probes(model)
    kinds = {"plain sentences", "requests", "code", "other scripts", "numbers and tables"}
    assert {probe.kind for probe in given} == kinds | {"a long run of one token"}
    usual = {id_ for probe in given if probe.kind != "other scripts" for id_ in probe.decoder_input}
    rare = sorted(set(range(270)) - usual)
    embedding = np.array(model.tensors["decoder.embedding.weight"])
    embedding[rare] += np.random.default_rng(0).normal(0, 0.06, embedding[rare].shape)
    integer = quantize(
        Model(model.options, model.tensors | {"decoder.embedding.weight": embedding}), None, "dynamic"
    )
    check = Judge(model).check(integer)
    assert check.divergence < 0.02
    assert "on other scripts" in check.drift


@pytest.mark.parametrize("numbers", ["static", "dynamic"])
@pytest.mark.parametrize("seed", range(1, 6))
def test_four_bits_are_the_users_own_choice_and_no_drift(seed, numbers):
    model = draw_model(seed, width=32, vocabulary=20, halting=False, max_steps=2, encoder_steps=2)
    judge = Judge(model, weight_bits=4)
    integer, (_, given) = judge.quantize(numbers), probes(model)
    floats, integers = (
        np.concatenate([form.forward(probe.source, probe.decoder_input).logits for probe in given])
        for form in (model, integer)
    )
    check = judge.check(integer)
    assert check.drift is None
    assert check.divergence == pytest.approx(divergences(floats, integers).mean(), abs=1e-6)
    assert divergences(Ablation(model, integer).logits(given), integers).mean() < check.divergence / 10


def test_a_large_models_integers_are_kept_and_never_go_stale(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("UTGEN_CACHE", str(tmp_path))
    monkeypatch.setattr(quantizing, "KEPT_PARAMETERS", range(10**6))
    made = []
    monkeypatch.setattr(
        agreement, "quantize", lambda *given, **how: made.append(1) or quantize(*given, **how)
    )
    model = utgen.load(checkpoint("qwen2"))

    def quantized(model, **choices):
        made.clear()
        return utgen.decode(model, [[1, 2]], max_tokens=3, **choices), bool(made)

    reply, _ = quantized(model)
    assert quantized(model) == (reply, False)
    [kept] = (path for path in (tmp_path / "integers").iterdir() if not path.suffix)
    damaged = bytearray(kept.read_bytes())
    damaged[-500] ^= 1
    kept.write_bytes(damaged)
    assert quantized(model) == (reply, True)
    assert quantized(with_bias(model, [0], 1))[1] and quantized(model, context=9)[1]
    monkeypatch.setenv("UTGEN_CACHE", str(kept))  # No folder can be made there.
    assert quantized(model) == (reply, True)


def test_a_stock_transformer_with_large_scores_keeps_its_replies(sorter):
    model = sorter(width=32, updates=60, scale=30)
    inputs = [f"{number:05}" for number in range(11, 100_000, 1009)]
    wanted = [result.tokens for result in utgen.decode(model, inputs, on="float")]

    def same(**choices):
        found = utgen.decode(model, inputs, **choices)
        return np.mean([result.tokens == tokens for result, tokens in zip(found, wanted, strict=True)])

    assert same() >= 0.9 > same(numbers="static", allow_drift=True)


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
