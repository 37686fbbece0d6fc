"""BERT's tokenizer, for the many checkpoints that have only its list of words."""

from collections.abc import Mapping
from typing import Any

from tokenizers import BertWordPieceTokenizer

from utgen_golden.support.errors import InputError

WORDS_FILE = "vocab.txt"


def is_word_piece(tokenizer_class: str | None) -> bool:
    return str(tokenizer_class).removesuffix("Fast") in ("BertTokenizer", "DistilBertTokenizer")


def word_piece_tokenizer(words: str, settings: Mapping[str, Any]) -> str:
    """The `tokenizer.json` that transformers makes of `vocab.txt` and its `tokenizer_config.json`."""
    ids = {word: id_ for id_, word in enumerate(words.removesuffix("\n").split("\n"))}
    names = [f"{name}_token" for name in ("unk", "sep", "cls", "pad", "mask")]
    tokens = {name: settings[name] for name in names if isinstance(settings.get(name), str)}
    try:
        tokenizer = BertWordPieceTokenizer(
            ids,
            lowercase=settings.get("do_lower_case", True),
            strip_accents=settings.get("strip_accents"),
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            **tokens,
        )
    except TypeError as error:
        raise InputError(f"{WORDS_FILE} or its settings are damaged ({error!s:.200})") from None
    return str(tokenizer.to_str())
