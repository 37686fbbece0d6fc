from itertools import islice
from pathlib import Path

import pytest
import tokenizers
from tokenizers.processors import TemplateProcessing

from utgen_golden.model import long_text
from utgen_golden.model.symbols import Symbols
from utgen_golden.model.tokenizer import TOKENIZER_FILE, Pieces, Tokenizer

PROSE = (Path(__file__).parents[1] / "data" / "prose.txt").read_text() + "Café 漢字 1234567.\n\n" * 9


@pytest.fixture(
    scope="module", params=[tokenizers.ByteLevelBPETokenizer, tokenizers.SentencePieceBPETokenizer]
)
def pieces(request):
    """They put a token before a text and another after it, and the second kind a space too."""
    trained = request.param()
    trained.train_from_iterator([PROSE], 400, special_tokens=["<unk>", "<s>", "</s>"], show_progress=False)
    trained.post_processor = TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
    return Pieces(400, Tokenizer({TOKENIZER_FILE: trained.to_str()}), framed=True)


@pytest.mark.parametrize("block", [37, 100, 10**6])
def test_blocks_give_the_ids_of_the_whole_text(pieces, monkeypatch, block):
    monkeypatch.setattr(long_text, "BLOCK", block)
    assert list(long_text.parse_lazily(pieces, PROSE)) == pieces.parse(PROSE)


@pytest.mark.parametrize(
    ("symbols", "text"),
    [
        (Symbols(200), "101 7\n\n42\t199 "),
        (Symbols(3, ["é", "a", "\n"]), "ae\u0301\n"),
        (Symbols(3, ["one", "two", "\n"], ", "), "one, \n, two, "),
    ],
)
def test_no_symbol_is_cut_in_two(symbols, text, monkeypatch):
    monkeypatch.setattr(long_text, "BLOCK", 5)
    text = (text * 20).removesuffix(", ")
    assert list(long_text.parse_lazily(symbols, text)) == symbols.parse(text)


def test_only_what_is_asked_for_is_tokenized(pieces, monkeypatch):
    lengths, parse = [], pieces.parse
    monkeypatch.setattr(pieces, "parse", lambda text: lengths.append(len(text)) or parse(text))
    assert list(islice(long_text.parse_lazily(pieces, PROSE * 1000), 100)) == parse(PROSE)[:100]
    assert sum(lengths) <= 4 * long_text.BLOCK


def test_each_part_of_a_long_text_fits(pieces):
    parts = pieces.spell_in_parts(pieces.parse(PROSE), 16)
    assert max(len(pieces.parse(part)) for part in parts) == 16
    assert "".join("".join(parts).split())[:1000] == "".join(PROSE.split())[:1000]
