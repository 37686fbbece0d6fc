"""`utgen.train` and `utgen train`, as users meet them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import utgen
from utgen.cli import main
from utgen.training.corpus import make_corpus
from utgen.training.datasets import read_dataset
from utgen.training.recipe import Recipe
from utgen.training.trainer import Trainer
from utgen_golden.formats.rows import read_pairs


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


@pytest.mark.parametrize("decoder_only", [False, True])
def test_it_learns_and_its_score_is_that_of_greedy_decoding(pairs, tmp_path, decoder_only):
    rows = [(row.input, row.output) for row in read_pairs(pairs)]
    if decoder_only:
        rows = [(text + "=", output.replace(" ", "")) for text, output in rows]
        pairs.write_text("".join(f"{text}\t{output}\n" for text, output in rows))
    settings = {"width": 16, "heads": 2, "transition": 32, "max_steps": 2, "coordinates": "state"}
    result = utgen.train(
        pairs,
        tmp_path / "model",
        updates=120,
        batch_size=32,
        learning_rate=0.03,
        decoder_only=decoder_only,
        **settings,
    )
    model = utgen.load(result.folder)
    right = {text: model.spell(model.decode(model.parse(text)).tokens) == output for text, output in rows}
    assert np.mean(list(right.values())) > 0.6
    held_out = [is_right for text, is_right in right.items() if text not in model.calibration]
    assert (len(held_out), np.mean(held_out)) == (result.held_out.inputs, result.held_out.sequence_accuracy)


def test_steering_brings_each_side_to_its_own_depth(pairs, tmp_path, tiny):
    settings = tiny | {"max_steps": 5, "updates": 80, "learning_rate": 0.1, "mix": "last"}
    score = utgen.train(pairs, tmp_path / "model", mean_steps=(4.2, 2.1), **settings).held_out
    means = [np.dot(shares, range(1, 6)) for shares in (score.encoder_depths, score.decoder_depths)]
    assert means == pytest.approx([4.2, 2.1], abs=0.5)


def test_a_deep_start_holds_halting_and_its_steering_back(pairs, tiny):
    recipe = Recipe(**tiny | {"updates": 4, "max_steps": 3, "deep_start": 0.5, "mean_steps": 1.5})
    trainer = Trainer(make_corpus(read_dataset(pairs), recipe), recipe)

    def has_moved():
        trainer.update()
        return bool(trainer.network.decoder.halting.weight.any()), trainer.ponder_weights != [0.01, 0.01]

    assert trainer.score(trainer.corpus.held_out).decoder_depths == [0, 0, 1]
    assert [has_moved() for _ in range(3)] == [(False, False), (False, False), (True, True)]


def test_the_seed_alone_decides_the_weights(pairs, tmp_path, tiny):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        torch.rand(1)
        callers_state = torch.get_rng_state()
        utgen.train(pairs, tmp_path / name, seed=seed, dropout=0.1, **tiny)
        assert torch.equal(torch.get_rng_state(), callers_state)
    assert weights(tmp_path / "first") == weights(tmp_path / "again") != weights(tmp_path / "other")


def test_a_resumed_run_ends_with_the_same_weights(pairs, tmp_path, tiny, interrupt):
    settings = tiny | {"updates": 6, "dropout": 0.1, "max_steps": 4, "mean_steps": 2.2}
    settings |= {"position_offsets": True, "max_length": 9}
    utgen.train(pairs, tmp_path / "straight", **settings)
    interrupt(pairs, tmp_path / "broken", **settings)
    assert not (tmp_path / "broken").exists()
    assert utgen.train(pairs, tmp_path / "broken", **settings).resumed_at == 2
    assert weights(tmp_path / "broken") == weights(tmp_path / "straight")
    assert not (tmp_path / "broken.checkpoint").exists()


def test_a_checkpoint_that_does_not_fit_is_refused_and_kept(pairs, tmp_path, tiny, interrupt):
    folder, checkpoint = tmp_path / "model", tmp_path / "model.checkpoint"
    interrupt(pairs, folder, **tiny)
    saved = checkpoint.read_bytes()
    with pytest.raises(utgen.InputError, match="differs in --seed"):
        utgen.train(pairs, folder, seed=1, **tiny)
    pairs.write_text(pairs.read_text().replace("A", "D"))
    with pytest.raises(utgen.InputError, match="differs in the data"):
        utgen.train(pairs, folder, **tiny)
    assert checkpoint.read_bytes() == saved

    for content in (saved[:-10], b"my notes"):
        checkpoint.write_bytes(content)
        with pytest.raises(utgen.InputError, match="damaged, or is not a checkpoint"):
            utgen.train(pairs, folder, **tiny)
        assert checkpoint.read_bytes() == content


def test_a_warm_start_takes_rows_by_symbol(pairs, tmp_path, tiny):
    first = utgen.load(utgen.train(pairs, tmp_path / "first", **tiny).folder)
    pairs.write_text("cd\tC D\nb\tB\n")
    settings = tiny | {"start_from": tmp_path / "first", "learning_rate": 1e-9, "seed": 1, "halting": False}
    second = utgen.load(utgen.train(pairs, tmp_path / "second", **settings).folder)
    for name, ours, theirs in [("encoder.embedding.weight", [0, 1], [1, 2]), ("output.bias", [2, 3], [3, 4])]:
        np.testing.assert_allclose(second.tensors[name][ours], first.tensors[name][theirs], atol=1e-6)
    inner = "decoder.layers.0.linear1.weight"
    np.testing.assert_allclose(second.tensors[inner], first.tensors[inner], atol=1e-6)
    with pytest.raises(utgen.InputError, match=r"linear1.weight has shape \[8, 8\].*\[9, 8\]"):
        utgen.train(pairs, tmp_path / "third", **settings | {"transition": 9})


def test_the_command_trains_a_task_and_writes_the_tests_that_fit(tmp_path, tiny, capsys):
    arguments = ["train", "addition", "-o", str(tmp_path / "model"), "--no-halting", "--held-out=10"]
    assert main([*arguments, *flags(tiny | {"max_steps": "1,2", "max_length": 41}), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["updates"], result["held_out"]["decoder_depths"]) == (3, [0, 1])
    assert sorted(file.name for file in (tmp_path / "model").glob("*.tsv")) == ["test-40.tsv", "test.tsv"]
    assert utgen.load(tmp_path / "model").options.halting is None


def test_the_command_says_what_it_made(pairs, tmp_path, tiny, capsys):
    assert main(["train", str(pairs), "-o", str(tmp_path / "model"), *flags(tiny)]) == 0
    assert "after 3 updates on 108 pairs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (None, {"heads": 3}, r"heads \(3\) must divide --width \(8\)"),
        (None, {"widht": 3}, "widht is no setting"),
        (None, {"mix": "mean"}, "--mix is 'mean'.*'sum', 'blend' or 'last'"),
        (None, {"layers": "1,2,3"}, "layers"),
        (None, {"learning_rate": "nan"}, "--learning-rate"),
        (None, {"kernels": (2, 3)}, "must be odd"),
        (None, {"mean_steps": 2}, "between 1 and --max-steps"),
        (None, {"halting": False, "mix": "last"}, "--mix does nothing with --no-halting"),
        (None, {"coordinates": "embedding", "learned_steps": True}, "no step signal"),
        (None, {"width": 4096, "layers": 2}, "parameters, and the limit"),
        (None, {"start_from": "nowhere"}, "nowhere"),
        ("a\tA\n\nabc\tA\n", {"max_length": 2}, "line 3 needs 3 positions of the encoder, which has 2"),
        ("a\t" + "A" * 5000, {}, "line 1 needs 5001 positions of the decoder"),
        ("a\tA\n\tB\n", {}, "line 2"),
        ("a\tA </s>\n", {}, "holds </s>"),
        ("", {}, "no pairs"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_named_and_leaves_nothing_behind(pairs, tmp_path, tiny, text, settings, message):
    if text is not None:
        pairs.write_text(text)
    with pytest.raises(utgen.InputError, match=message):
        utgen.train(pairs, tmp_path / "model", **tiny | settings)
    assert list(tmp_path.iterdir()) == [pairs]


def test_unknown_data_and_a_users_folder_are_refused(pairs, tmp_path):
    with pytest.raises(utgen.InputError, match="neither a file of pairs nor one of g2p, copy"):
        utgen.train("revers", tmp_path / "model")
    with pytest.raises(utgen.InputError, match="not a model folder that utgen wrote"):
        utgen.train(pairs, tmp_path)


def test_without_pytorch_the_command_gives_the_cure(tmp_path):
    script = "import sys; sys.modules['torch'] = None; from utgen.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "train", "copy", "-o", tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (
        2,
        'error: training needs PyTorch; run: pip install "utgen[train]"\n',
    )


def test_a_looped_model_of_newer_parts_learns_and_its_split_is_printed(tmp_path, capsys):
    pairs = tmp_path / "pairs.tsv"
    pairs.write_text("".join(f"{number}=\t{str(number)[::-1]}\n" for number in range(100, 1000)))
    shape = (
        "--width 16 --heads 2 --key-value-heads 1 --transition 32 --max-steps 2 --prelude 1 --injection add"
    )
    parts = "--positions rotary --coordinates embedding --activation silu --gated --norm rms"
    rest = "--norm-place sandwich --step-norm --halting-rule survival --tied --decoder-only --no-start-symbol"
    run = "--updates 160 --batch-size 32 --learning-rate 0.02"
    assert (
        main(["train", str(pairs), "-o", str(tmp_path / "model"), *f"{shape} {parts} {rest} {run}".split()])
        == 0
    )
    assert "The decoder has 13 symbols, from a split into characters: <s> </s> 0 1" in capsys.readouterr().out
    model = utgen.load(tmp_path / "model")
    texts = [str(number) for number in range(100, 1000, 45)]
    assert (
        sum(model.spell(model.decode(model.parse(f"{text}=")).tokens) == text[::-1] for text in texts) >= 16
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"key_value_heads": 3}, "does not divide --heads"),
        ({"head_norm": True}, 'needs --norm "rms"'),
        ({"positions": "rotary", "head_size": 3}, "even --head-size"),
        ({"rotary_base": 500}, "does nothing without --positions rotary"),
        ({"start_symbol": False}, "needs --decoder-only"),
    ],
)
def test_options_that_conflict_are_refused_before_training(settings, message, pairs, tmp_path):
    with pytest.raises(utgen.InputError, match=message):
        utgen.train(pairs, tmp_path / "model", **settings)
