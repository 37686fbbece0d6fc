"""The bundled text on which a model's float program is run before it is rounded."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files

import numpy as np

from utgen_golden.formats.sound import bundled_source
from utgen_golden.ir.interpreter import Tokens
from utgen_golden.ir.operations import Operation, Product
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Table
from utgen_golden.passes.calibration import readable
from utgen_golden.reference.model import Model

Sample = tuple[Tokens, Tokens]
"""A source and a decoder's input."""

_POSITIONS_FOR_WIDTH = 12
_MOST_ELEMENTS = 6 << 20  # positions times width, which bounds the memory for a wide model


def text_samples(model: Model) -> list[Sample]:
    """A model with an encoder is given each text on both sides."""
    if model.tokenizer is None:
        return []
    if model.options.speech:
        return [_speech_sample(model)]
    samples = []
    room = min(_POSITIONS_FOR_WIDTH * model.width, _MOST_ELEMENTS // model.width)
    for ids in readable(model, sample_texts(with_fragments=model.options.embeds)):
        source = ids if model.encoder else []
        own = [id_ for id_ in ids if id_ < len(model.target_symbols)]
        decoder_input = model.decoder_input(own)[: model.decoder.max_length]
        samples.append((Tokens.of(source), Tokens.of(decoder_input)))
        if (room := room - len(ids)) <= 0:
            break
    return samples


def without_logits(program: Program[Operation]) -> Program[Operation]:
    """With a head of one row. Those of all the samples' positions would take gigabytes."""
    head = program.makers[program.decoder.result]
    assert isinstance(head, Product)
    row = Constant.of(np.zeros((1, head.x.size)))
    return program.replacing(
        {head: Product(replace(head.result, size=1), head.x, row, Table.of(np.zeros(1)))}
    )


def sample_texts(*, with_fragments: bool = False) -> Iterator[str]:
    """Sentences, and then passages. Of a fragment, most of an embedding is the special tokens around it."""
    lines = _read("sample_text.txt").splitlines()
    if with_fragments:
        halves = (words[len(words) // 2 :] for words in map(str.split, lines))
        yield from (" ".join(half[: 1 + number % 3]) for number, half in enumerate(halves))
    yield from lines
    yield from _read("sample_passages.txt").split("\n%\n")


def _speech_sample(model: Model) -> Sample:
    """A recording and its reply, which is short, and so goes on with the text."""
    source, symbols = bundled_source(model.options, "rounding"), model.target_symbols
    text = [id_ for id_ in symbols.parse(_read("sample_text.txt").replace("\n", " ")) if id_ < len(symbols)]
    decoder_input = model.decoder_input([*model.without_end(model.decode(source).tokens), *text])
    return Tokens.of(source), Tokens.of(decoder_input[: model.decoder.max_length])


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8").strip()
