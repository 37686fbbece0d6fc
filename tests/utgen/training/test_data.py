"""Datasets, the corpus made from them, and its batches."""

import random
import zlib
from collections import Counter

import pytest

from utgen.training import datasets
from utgen.training.batches import PADDING, POOL, training_batch
from utgen.training.corpus import make_corpus
from utgen.training.datasets import NAMED, Dataset, chains, read_dataset
from utgen.training.recipe import Recipe, make_recipe
from utgen_golden.formats.model_folder import find_model, read_model


def test_the_tasks_are_the_papers():
    rng = random.Random(0)
    for length in range(3, 41):
        text, output = datasets.copy(rng, length)
        assert (len(text), output) == (length, text)
        text, output = datasets.reverse(rng, length)
        assert (len(text), list(output)) == (length, list(reversed(text)))
        text, output = datasets.addition(rng, length)
        values = [sum(int(digit) * 10**n for n, digit in enumerate(x)) for x in [*text.split("+"), output]]
        assert (len(text), values[0] + values[1]) == (length, values[2])


def test_g2p_trains_on_no_test_word_and_is_the_bundled_examples_data():
    recipe = make_recipe({}, NAMED["g2p"].settings)
    dataset = datasets.pronunciations(recipe)
    assert all(zlib.crc32(word.encode()) % 10 for word, _ in dataset.pairs)
    test = dataset.tests["test.tsv"]
    assert {zlib.crc32(word.encode()) % 10 for word, _ in test} == {0}
    assert (find_model("g2p") / "test.tsv").read_text() == "".join(f"{a}\t{b}\n" for a, b in test)

    corpus, model = make_corpus(dataset, recipe), read_model("g2p")
    assert corpus.symbols == [list(model.options.encoder.symbols), list(model.options.decoder.symbols)]
    assert corpus.calibration == list(model.calibration)


def test_an_input_with_several_outputs_is_held_out_whole():
    pairs = [(str(number), output) for number in range(200) for output in "xy"]
    corpus = make_corpus(Dataset(pairs, str), Recipe(held_out=15))
    held_out = Counter(example.text for example in corpus.held_out)
    assert list(held_out.values()) == [2] * 15
    assert held_out.keys().isdisjoint([example.text for example in corpus.training] + corpus.calibration)


@pytest.mark.parametrize(
    ("split", "symbols"),
    [
        ("auto", [["a", "b"], ["<s>", "</s>", "x", "yz"]]),
        ("words,characters", [["ab", "b"], ["<s>", "</s>", *" xyz"]]),
    ],
)
def test_symbols_are_characters_or_words(split, symbols):
    assert make_corpus(Dataset([("ab", "x yz"), ("b", "x")], str), Recipe(split=split)).symbols == symbols


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", " \t ").replace("\n", " \n\n"),
        lambda text: text.replace("\t", ","),
        lambda text: "Word\tPhonemes\n" + text,
        lambda text: text.replace("A B", "A  B"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_corpus(pairs, resave):
    clean = make_corpus(read_dataset(pairs), Recipe())
    pairs.write_bytes(resave(pairs.read_text()).encode())
    assert make_corpus(read_dataset(pairs), Recipe()) == clean


def test_an_epoch_holds_every_pair_once():
    recipe = Recipe(batch_size=5, held_out=0)
    corpus = make_corpus(Dataset([(str(n * n), "x") for n in range(10 * POOL)], str), recipe)
    pieces = [piece for update in range(2 * POOL) for piece in training_batch(corpus, recipe, update, "cpu")]
    seen = [row[row != PADDING].tolist() for piece in pieces for row in piece.source]
    assert sorted(seen) == sorted(example.source for example in corpus.training)


def test_a_curriculum_lets_the_longest_pairs_in_last():
    recipe = Recipe(updates=20 * POOL, curriculum=0.5, held_out=0)
    corpus = make_corpus(Dataset([("a" * (1 + n % 50), "x") for n in range(5000)], str), recipe)
    first, halfway, last = (
        max(
            piece.source.shape[1]
            for turn in range(POOL)
            for piece in training_batch(corpus, recipe, pool * POOL + turn, "cpu")
        )
        for pool in (0, 5, 10)
    )
    assert (first, halfway, last) == (pytest.approx(10, abs=1), pytest.approx(30, abs=2), 50)


def test_each_cell_leads_to_its_digit_through_up_to_five_links():
    dataset, links = chains(Recipe(updates=1)), set()
    for text, digits in dataset.tests["test.tsv"]:
        cells = dict(zip("abcdefghijklmnop", text, strict=True))
        for held, digit in zip(text, digits, strict=True):
            path = [held]
            while path[-1] in cells:
                path.append(cells[path[-1]])
            assert path[-1] == digit
            links.add(len(path) - 1)
    assert links == set(range(6))
    assert not dict(dataset.pairs).keys() & dict(dataset.tests["test.tsv"]).keys()


def test_offsets_reach_every_position_and_no_further():
    recipe = Recipe(max_length=(9, 7), position_offsets=True)
    corpus = make_corpus(Dataset([("ab", "xy")], str), recipe)
    offsets = {int(n) for piece in training_batch(corpus, recipe, 0, "cpu") for n in piece.offsets}
    assert offsets == {0, 1, 2, 3, 4}


def test_an_unknown_heading_and_a_comment_are_not_learned(tmp_path):
    rows = [(str(number), str(number)[::-1]) for number in range(100, 160)]
    text = "".join(f"{given},{wanted}\n" for given, wanted in rows)
    (tmp_path / "pairs.csv").write_text(f"# Made in May, by hand\nNumber,Reversed digits\n{text}")
    with pytest.warns(UserWarning, match="comment"), pytest.warns(UserWarning, match="line 2: .* heading"):
        assert read_dataset(tmp_path / "pairs.csv").pairs == rows


@pytest.mark.parametrize("spaced", [[1500], range(1500, 3000, 2)])
def test_a_stray_space_is_pointed_out(spaced):
    pairs = [(f"12 {n}" if n in spaced else str(10_000 + n), "x") for n in range(3000)]
    with pytest.warns(UserWarning, match="row 1500: '12 1500' holds a space.* --split characters"):
        make_corpus(Dataset(pairs, "row {}".format), Recipe())


@pytest.mark.filterwarnings("error")
def test_real_words_and_a_chosen_split_bring_no_warning(pairs):
    assert make_corpus(read_dataset(pairs), Recipe()).separators == ["", " "]
    assert make_corpus(Dataset([("1 2", "x"), ("34", "x")], str), Recipe(split="words")).separators == [
        " ",
        " ",
    ]
