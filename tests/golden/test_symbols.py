import pytest

from utgen_golden.model.symbols import Symbols
from utgen_golden.support.errors import InputError

LETTERS = Symbols(4, ["<s>", "a", "b", "é"])
PHONEMES = Symbols(3, ["AA", "B", "CH"], " ")


@pytest.mark.parametrize(
    ("symbols", "text", "ids"),
    [
        (LETTERS, "ab", [1, 2]),
        (LETTERS, " AB ", [1, 2]),
        (LETTERS, "e\u0301É", [3, 3]),
        (LETTERS, "", []),
        (PHONEMES, " aa  CH\u00a0B", [0, 2, 1]),
        (Symbols(2, ["a", " "]), " a ", [1, 0, 1]),
        (Symbols(2, ["a", "A"]), "Aa", [1, 0]),
        (Symbols(2, ["x y", "z"], ","), "z, x y", [1, 0]),
        (Symbols(12), " 0 11 ", [0, 11]),
    ],
)
def test_parses_text_as_people_type_it(symbols, text, ids):
    assert symbols.parse(text) == ids
    assert symbols.parse(symbols.spell(ids)) == ids
    assert symbols.parse(" ".join(map(str, ids)), ids=True) == ids


@pytest.mark.parametrize(
    ("symbols", "text", "message"),
    [
        (LETTERS, "ax", "'x' is not one of the model's symbols, which are: a b é"),
        (LETTERS, "a b", "' ' is not one"),
        (Symbols(3, ["a", "A", "b"]), "B", "'B' is not one"),
        *(
            (Symbols(12), text, "is not an id; give whole numbers from 0 to 11")
            for text in ("12", "-1", "1,2", "²")
        ),
    ],
)
def test_names_what_it_cannot_parse(symbols, text, message):
    with pytest.raises(InputError, match=message):
        symbols.parse(text)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], "1 symbols are listed"),
        (["a", "a"], "2 times"),
        (["a", ""], "id 1 is empty"),
        (["a", "b c"], "separator"),
    ],
)
def test_symbols_must_be_unambiguous(names, message):
    with pytest.raises(InputError, match=message):
        Symbols(2, names, " ")
