import csv
import io
from pathlib import Path

import pytest

from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.formats.rows import read_pairs, read_text
from utgen_golden.formats.samples import read_answers, read_calibration
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_golden.support.errors import InputError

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


@pytest.mark.parametrize("rows", [["input\toutput"], ["output\tinput"], ["input\toutput", "source\ttarget"]])
def test_one_row_at_most_is_a_heading_and_that_is_said(saved, rows):
    with pytest.warns(UserWarning, match="line 1: .* is taken for a heading; if it is a pair"):
        pairs = read_pairs(saved("\n".join([*rows, "a\ta"])), lambda pair: True)
    assert [f"{pair.input}\t{pair.output}" for pair in pairs] == [*rows[1:], "a\ta"]


SENTENCES = ["Good morning.\tGuten Morgen.", "Thank you!\tDanke!", "It rains.\tEs regnet.", "Go.\tGeh."]
WORDS = ["dog\thund", "cat\tkatze", "tree\tbaum", "house\thaus"]


@pytest.mark.parametrize(
    ("heading", "rows"),
    [
        ("english\tgerman", WORDS),
        ("Animal\tTier", WORDS),
        ("before\tafter", SENTENCES),
        ("en\tde", SENTENCES),
    ],
)
def test_a_heading_of_other_words_is_named(saved, heading, rows):
    with pytest.warns(UserWarning, match="line 1: .* taken for a heading; if it is a pair"):
        assert read_pairs(saved("\n".join([heading, *rows])), lambda pair: True)[0].line == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [SENTENCES, WORDS])
def test_a_first_row_like_the_others_is_data(saved, rows):
    assert len(read_pairs(saved("\n".join(rows * 2)))) == 8


@pytest.mark.parametrize("separator", "\t,;")
def test_quoted_cells_are_read_as_csv_wrote_them(saved, separator):
    rows = [("one\ntwo", 'say "a;b"'), ("a, b", "c \n\n# d"), ("e", "f")]
    csv.writer(written := io.StringIO(), delimiter=separator, quoting=csv.QUOTE_ALL).writerows(rows)
    lines = [(line, *row) for line, row in zip((1, 3, 6), rows, strict=True)]
    assert read_pairs(saved(written.getvalue())) == lines


def test_stray_quotation_marks_join_no_rows(saved):
    assert read_pairs(saved('"a\tb\nc"\td\n')) == [(1, '"a', "b"), (2, 'c"', "d")]


@pytest.mark.filterwarnings("ignore:.*taken for a title")
@pytest.mark.parametrize("above", ["Sentences, May", "# one, two\n# three, four\n# five, six", "a;b|c,d"])
def test_the_rows_decide_the_separator(saved, above):
    pairs = read_pairs(saved(f"{above}\nYes, sir\tJa\nNo, sir\tNein\n"))
    assert [pair[1:] for pair in pairs] == [("Yes, sir", "Ja"), ("No, sir", "Nein")]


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
    with pytest.warns(UserWarning, match="line 1: 'Inputs' is taken for a heading"):
        assert read_calibration(saved("\ufeffInputs\r\n cat \r\n\r\ndog"), G2P) == ["cat", "dog"]


def test_calibration_that_is_longer_than_the_context_is_cut_into_windows(saved):
    assert read_calibration(saved("a" * 20 + "b" * 20 + "c\ndog"), G2P) == ["a" * 20, "b" * 20, "c", "dog"]
    assert G2P.with_calibration(["hardware"]).with_context(5).calibration == ("hardw", "are")


def test_unreadable_files_are_named(saved, tmp_path):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_pairs(saved("cat\tK AE T\n", "utf-16"))
    with pytest.raises(InputError, match="cannot read"):
        read_pairs(tmp_path)
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(saved("cat"), limit=2)
