"""Training on running text, with a loss at every step."""

import json
import random

import numpy as np
import pytest
import torch

import utgen
from utgen.cli import main
from utgen.training import books
from utgen.training.batches import PADDING, make_batch
from utgen.training.corpus import make_corpus
from utgen.training.datasets import END, START, TEXT_SETTINGS, read_running_text
from utgen.training.export import to_model
from utgen.training.losses import gate_loss, step_losses
from utgen.training.recipe import Recipe, make_recipe
from utgen.training.text import tokenize, train_tokenizer
from utgen.training.trainer import Trainer

SMALL = {"text": True, "width": 16, "heads": 2, "transition": 32, "layers": 1, "max_steps": 3}
SMALL |= {"vocabulary": 300, "max_length": 16, "batch_size": 8, "updates": 3}
SENTENCES = ["The cat sat on the mat.", "A dog ran to the café!", "Where is my hat?"]


@pytest.fixture
def story(tmp_path):
    path = tmp_path / "story.txt"
    path.write_bytes("\n".join(random.Random(0).choices(SENTENCES, k=200)).encode())
    return path


def trainer_of(story, **settings):
    recipe = make_recipe(SMALL | settings, TEXT_SETTINGS)
    return Trainer(make_corpus(read_running_text(story), recipe), recipe)


def test_the_command_makes_a_language_model_that_takes_text(story, tmp_path, capsys):
    settings = SMALL | {"updates": 60, "learning_rate": 0.02}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if name != "text"]
    assert main(["train", str(story), "--text", "-o", str(tmp_path / "model"), *flags]) == 0
    printed = capsys.readouterr().out
    assert "windows of text" in printed and "after step" in printed
    [reply] = utgen.decode(tmp_path / "model", "The cat sat", max_tokens=4, on="float")
    assert (reply.text, reply.steps) == (" on the mat.", [3, 3, 3, 3])


def test_the_score_of_each_step_is_the_golden_models_at_that_depth(story):
    trainer = trainer_of(story, learning_rate=0.05)
    trainer.update()
    examples = trainer.corpus.held_out
    model = to_model(trainer.network, trainer.corpus, trainer.recipe)
    labels = torch.tensor([example.reply for example in examples]).flatten()
    logits = [
        torch.tensor(np.concatenate([depth.forward([], e.prompt + e.reply[:-1]).logits for e in examples]))
        for depth in map(model.with_steps, (1, 2, 3))
    ]
    score = trainer.score(examples)
    wanted = [torch.nn.functional.cross_entropy(step, labels).exp().item() for step in logits]
    assert score.perplexities == pytest.approx(wanted, rel=2e-3)
    assert wanted[0] != pytest.approx(wanted[2], rel=1e-2)
    agreements = [(step.argmax(1) == logits[-1].argmax(1)).float().mean().item() for step in logits]
    assert score.agreements == pytest.approx(agreements, abs=0.02)


def test_distilling_moves_the_earlier_steps_and_never_the_last():
    logits = [torch.randn(1, 2, 5, generator=torch.manual_seed(n)).requires_grad_() for n in range(3)]
    labels = torch.tensor([[PADDING, 3]])
    losses = step_losses(logits, labels, Recipe(distillation=0.25))
    first, last = (logits[step][0, 1].detach().log_softmax(0) for step in (0, 2))
    divergence = (last.exp() * (last - first)).sum()
    assert losses[0, 0].tolist() == pytest.approx([0, (0.75 * -first[3] + 0.25 * divergence).item()])
    losses.sum().backward()
    assert [step.grad is not None for step in logits] == [True, True, False]


def test_the_gates_loss_is_least_at_the_softmax_of_the_steps_losses():
    losses, labels = torch.tensor([0.2, 0.1, 0.0]).view(3, 1, 1), torch.zeros(1, 1)
    scores = (-losses / 0.1).requires_grad_()
    for entropy, is_least in [(0.1, True), (0.2, False)]:
        loss = gate_loss(scores.softmax(0), losses, labels, Recipe(exit_entropy=entropy))
        [slope] = torch.autograd.grad(loss.sum(), scores)
        assert bool(slope.abs().max() < 1e-6) == is_least


def test_the_gate_learns_to_exit_late_while_the_early_steps_differ(story):
    trainer = trainer_of(story, updates=20, learning_rate=0.05, step_loss=1e-6)
    batch = make_batch(trainer.corpus.held_out, "cpu")

    def first_exit():
        _, depths = trainer.network(batch)
        return depths[1].weights[0].mean().item()

    before = first_exit()
    for _ in range(20):
        trainer.update()
    assert first_exit() < before - 0.02


@pytest.mark.parametrize(("wanted", "rises"), [(1e-4, True), (0.9, False)])
def test_the_step_loss_grows_while_depth_gains_more_than_is_wanted(story, wanted, rises):
    trainer = trainer_of(story, depth_gain=wanted, updates=10, learning_rate=0.01, step_loss=1e-3)
    for _ in range(10):
        trainer.update()
    assert (trainer.step_weight > 1e-3) == rises


def test_a_resumed_run_ends_with_the_same_files(story, tmp_path, interrupt):
    settings = SMALL | {"updates": 6, "depth_gain": 0.05}
    utgen.train(story, tmp_path / "straight", **settings)
    interrupt(story, tmp_path / "broken", **settings)
    assert utgen.train(story, tmp_path / "broken", **settings).resumed_at == 2
    for file in ("weights.safetensors", "tokenizer.json"):
        assert (tmp_path / "broken" / file).read_bytes() == (tmp_path / "straight" / file).read_bytes()


def test_a_model_that_does_not_loop_starts_from_anothers_rows_by_token(story, tmp_path):
    first = utgen.load(utgen.train(story, tmp_path / "first", **SMALL).folder)
    story.write_text("Where is my hat? " * 100)
    flat = {"max_steps": 1, "halting": False, "start_from": tmp_path / "first", "learning_rate": 1e-9}
    second = utgen.load(utgen.train(story, tmp_path / "second", **SMALL | flat).folder)
    [[old], [new]] = (model.parse(" hat") for model in (first, second))
    assert old != new
    np.testing.assert_array_equal(second.decoder.embedding[new], first.decoder.embedding[old])


def test_a_folder_as_people_save_it_is_the_same_text(story, tmp_path):
    folder = tmp_path / "books"
    (folder / "more").mkdir(parents=True)
    (folder / "more" / "STORY.TXT").write_bytes(b"\xef\xbb\xbf" + story.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "empty.txt").write_text("\n")
    (folder / "._story.txt").write_bytes(b"\0\5")
    (folder / "cover.png").write_bytes(b"\x89PNG")
    assert read_running_text(folder).documents == read_running_text(story).documents


def test_tokenizing_in_blocks_changes_no_token():
    text = "".join(random.Random(0).choices(["cat", "'s", " ", "  ", "\n", "é", "猫", "12"], k=9000))
    tokenizer = train_tokenizer([text], 300, (START, END))
    ids = list(tokenize(tokenizer, text))
    assert ids == tokenizer.encode(text).ids
    assert tokenizer.decode(ids) == text


def test_a_books_test_passage_is_left_out_of_training(tmp_path, monkeypatch):
    monkeypatch.setenv("NLTK_DATA", str(tmp_path))
    monkeypatch.setattr("nltk.data.path", [str(tmp_path)])
    with pytest.raises(utgen.InputError, match=r"nltk\.downloader gutenberg"):
        books.read_books()
    (shelf := tmp_path / "corpora" / "gutenberg").mkdir(parents=True)
    for name in books.BOOKS:
        paragraphs = "".join(f"{name} has\r\n_line_ {n}.\r\n\r\n" for n in range(200))
        (shelf / name).write_text(f"[A title]\n\n{paragraphs}")
    texts, test = books.read_books()
    trained = "\n".join(texts).splitlines()
    assert trained[0] == "austen-emma.txt has line 0."
    assert (len(trained), len(test.splitlines())) == (198 * len(books.BOOKS), 2 * len(books.BOOKS))
    assert set(trained).isdisjoint(test.splitlines())


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (b"Too short.", {}, "too few for one window of 16"),
        (b"", {}, "has 0 tokens"),
        (b"a\0b", {}, "save it as UTF-8"),
        (None, {"vocabulary": 100}, "--vocabulary is 100"),
        (None, {"split": "words"}, "--split does nothing with --text"),
        (None, {"threshold": 0.5}, "lower the threshold when decoding"),
        (None, {"decoder_only": False}, "trains a decoder alone"),
        (None, {"step_loss": 0, "depth_gain": 0.1}, "--depth-gain does nothing without --step-loss"),
        (None, {"text": False}, "--vocabulary does nothing without --text"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(story, tmp_path, text, settings, message):
    if text is not None:
        story.write_bytes(text)
    with pytest.raises(utgen.InputError, match=message):
        utgen.train(story, tmp_path / "model", **SMALL | settings)
    assert list(tmp_path.iterdir()) == [story]


@pytest.mark.parametrize(("data", "flag"), [("chains", "--text"), ("prose", "--no-text")])
def test_named_data_keeps_its_kind(tmp_path, capsys, data, flag):
    assert main(["train", data, flag, "-o", str(tmp_path / "model"), "--json"]) == 2
    assert f"leave out {flag}" in json.dumps(capsys.readouterr())
