from pathlib import Path

import pytest

from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.formats.samples import read_answers, read_calibration
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_support.errors import InputError
from utgen_support.rows import read_pairs, read_text

G2P = read_model(Path(__file__).parents[1] / "data" / "g2p-64")
CAT, WORD = tuple(G2P.parse("cat")), tuple(G2P.parse("word"))
ANSWERS = {WORD: [G2P.target_symbols.parse("W ER D")], CAT: [G2P.target_symbols.parse("K AE T")]}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "rows.txt").write_bytes(text.encode(encoding))
        return tmp_path / "rows.txt"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "word\tW ER D\ncat\tK AE T\n",
        "\ufeffword\tW ER D\r\ncat\tK AE T",
        "word\tW ER D\rcat\tK AE T\r",
        "\n word \t W  ER D \n\t\n\ncat\tK AE T\t\t\n \n",
        "Word\tPronunciation\nWORD\tw er d\nCat\tk ae t\n",
        "source_text,target_text\nword,W ER D\n,\ncat, K AE T\n",
        "Target\tSource\nW ER D\tword\nK AE T\tcat\n",
        "id,input text,output text,remarks\n1,word,W ER D,rare\n2,cat,K AE T,\n",
        "Pronunciation\tWord\nW ER D\tword\nK AE T\tcat\n",
        "rank,phonemes,notes,word\n1,W ER D,,word\n2,K AE T,a pet,cat\n",
        "word\tpronunciation\tfrequency\nword\tW ER D\t12\ncat\tK AE T\n",
        '"word";"W ER D"\n"cat";"K AE T"\n',
        "# two words, by hand\nword|W ER D\n# a pet\ncat|K AE T </s>\n",
    ],
)
def test_pairs_as_people_save_them(saved, text, recwarn):
    assert read_answers(saved(text), G2P) == ANSWERS
    assert not recwarn


def test_a_title_is_skipped_with_a_warning(saved):
    with pytest.warns(UserWarning, match="line 1: .*taken for a title"):
        assert (
            read_answers(saved("Words, May\t\n\ninput\toutput\nword\tW ER D\ncat\tK AE T\n"), G2P) == ANSWERS
        )


def test_with_no_model_to_ask_the_first_column_is_the_input(saved):
    with pytest.warns(UserWarning, match='head the columns "output" and "input"'):
        assert read_pairs(saved("id,phonemes,word\n1,K AE T,cat\n")) == [(2, "K AE T", "cat")]


@pytest.mark.parametrize(
    "texts", [["a\nb", "b"], [" a", "b "], [" "], ["a\rb"], ["id", "a"], ["\ufeffa"], [""]]
)
def test_calibration_inputs_come_back_unchanged(tmp_path, texts):
    model = random_model(vocabulary=8, encoder=False)
    keys = model.options.model_dump(exclude_none=True)
    keys["decoder"]["symbols"] = list("abid \n\r\ufeff")
    write_model(Model(Options.parse(keys), model.tensors, texts), tmp_path)
    assert read_model(tmp_path).calibration == tuple(texts)


def test_punctuation_in_tab_separated_text_stays(saved):
    pairs = read_pairs(saved('"Hi," he said\ta, b; c\n\tno prompt\n'))
    assert pairs == [(1, '"Hi," he said', "a, b; c"), (2, "", "no prompt")]


def test_an_input_may_have_several_answers(saved):
    assert len(read_answers(saved("cat\tK AE T\nCat\tK AA T\n"), G2P)[CAT]) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no pairs"),
        ("cat K AE T\n", "line 1: 'cat K AE T' has no output"),
        ("cat\tK AE T\n\ndog\n", "line 3: 'dog' has no output"),
        ("cat\tK AE T\t12\n", "line 1: .* has 3 columns"),
        ("input\toutput\ncat\tK AE\tT\n", "line 2: .* has 3 columns"),
        ("id\tinput\toutput\n1\tcat\n", "line 2: .* lacks a named column"),
        ("cat\tK AE T\nd0g\tD AO G\n", "line 2: '0' is not one"),
        ("cat\tK AE T\ndog\tD AO1 G\n", "line 2: 'AO1' is not one"),
        ("Wort\tAussprache\ncat\tK AE T\n", "line 1 .if this line is a title or a heading, remove it"),
        ("cat\tK AE T\n" + "a" * 21 + "\tAH\n", "line 2: the input has 21 symbols"),
        ("cat\tK AE T\na\t" + "AH " * 25, "line 2: the output has 25 symbols"),
    ],
)
def test_a_bad_row_is_named_with_its_line(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_answers(saved(text), G2P)


def test_calibration_as_people_save_it(saved):
    assert read_calibration(saved("\ufeffInputs\r\n cat \r\n\r\ndog"), G2P) == ["cat", "dog"]


def test_unreadable_files_are_named(saved, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_pairs(saved("cat\tK AE T\n", "utf-16"))
    with pytest.raises(InputError, match="cannot read"):
        read_pairs(tmp_path)
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(saved("cat"), limit=2)
