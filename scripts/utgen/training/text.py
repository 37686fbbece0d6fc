"""Running text: reading it, and a tokenizer for it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from utgen_golden.formats.rows import read_running_text
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike

MOST_TEXT_BYTES = 64 << 20
# A tokenizer takes some 150 bytes for each character, and more than linear time on one endless word. A
# block ends where a word does, so that cutting there changes no token.
_BLOCK = re.compile(r".{1,4096}(?:\Z|(?<=\S)(?=\s))|.{1,4096}", re.DOTALL)
_BLOCKS_AT_ONCE = 64


def read_documents(path: PathLike) -> list[str]:
    """A file's text, or that of each .txt file in a folder and below it."""
    path = Path(path)
    files = [path]
    if path.is_dir():
        named = (file for file in path.rglob("*.[tT][xX][tT]") if not file.name.startswith("."))
        files = sorted(file for file in named if file.is_file())
        if not files:
            raise InputError(f"{path} holds no .txt file; give a file of text, or a folder of .txt files")
    elif not path.exists():
        raise InputError(f"{path} does not exist; give a file of text, or a folder of .txt files")
    if sum(file.stat().st_size for file in files) > MOST_TEXT_BYTES:
        raise InputError(f"{path} has more text than the limit of {MOST_TEXT_BYTES >> 20} MiB; give less")
    return [text for file in files if (text := read_running_text(file).strip())]


def train_tokenizer(documents: Sequence[str], size: int, special: Sequence[str]) -> Tokenizer:
    """Byte-level BPE, which can spell any text. It has fewer than `size` tokens if the merges run out."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=list(special),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((block for text in documents for block in _blocks(text)), trainer)
    return tokenizer


def tokenize(tokenizer: Tokenizer, text: str) -> Iterator[int]:
    blocks = _blocks(text)
    while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
        for encoding in tokenizer.encode_batch_fast(some):
            yield from encoding.ids


def _blocks(text: str) -> Iterator[str]:
    return (block[0] for block in _BLOCK.finditer(text))
