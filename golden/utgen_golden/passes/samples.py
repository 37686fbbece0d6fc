"""The bundled text on which a model's float program is run before it is rounded."""

import random
from collections.abc import Iterable, Iterator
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
_MOST_ELEMENTS = 6 << 20  # positions times width for each kind of text, which bounds the memory
_MARKS = ("", "", ".", ".", "?", "!")


def text_samples(model: Model) -> list[Sample]:
    """A model with an encoder is given each text on both sides."""
    if model.tokenizer is None:
        return []
    if model.options.speech:
        return [_speech_sample(model)]
    room = min(_POSITIONS_FOR_WIDTH * model.width, _MOST_ELEMENTS // model.width)
    samples = [*_filling(model, sample_texts(), room)]
    if model.options.embeds:
        samples += _filling(model, _fragments(model, room), room)
    return samples


def without_logits(program: Program[Operation]) -> Program[Operation]:
    """With a head of one row. Those of all the samples' positions would take gigabytes."""
    head = program.makers[program.decoder.result]
    assert isinstance(head, Product)
    row = Constant.of(np.zeros((1, head.x.size)))
    return program.replacing(
        {head: Product(replace(head.result, size=1), head.x, row, Table.of(np.zeros(1)))}
    )


def sample_texts() -> list[str]:
    """Sentences, and then passages."""
    return _read("sample_text.txt").splitlines() + _read("sample_passages.txt").split("\n%\n")


def _fragments(model: Model, most: int) -> Iterator[str]:
    """A few words of the text, or of the vocabulary. In so short an input, no error is averaged away."""
    draw, symbols = random.Random(0), model.source_symbols
    words = " ".join(sample_texts()).split()
    for number in range(most):
        length, first = 1 + number % 3, draw.randrange(len(words))
        if number % 2:
            chosen = [symbols.spell([draw.randrange(len(symbols))]) for _ in range(length)]
        else:
            chosen = words[first : first + length]
        yield " ".join(chosen) + draw.choice(_MARKS)


def _filling(model: Model, texts: Iterable[str], room: int) -> Iterator[Sample]:
    for ids in readable(model, texts):
        source = ids if model.encoder else []
        own = [id_ for id_ in ids if id_ < len(model.target_symbols)]
        yield Tokens.of(source), Tokens.of(model.decoder_input(own)[: model.decoder.max_length])
        if (room := room - len(ids)) <= 0:
            return


def _speech_sample(model: Model) -> Sample:
    """A recording and its reply, which is short, and so goes on with the text."""
    source, symbols = bundled_source(model.options, "rounding"), model.target_symbols
    text = [id_ for id_ in symbols.parse(_read("sample_text.txt").replace("\n", " ")) if id_ < len(symbols)]
    decoder_input = model.decoder_input([*model.without_end(model.decode(source).tokens), *text])
    return Tokens.of(source), Tokens.of(decoder_input[: model.decoder.max_length])


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8").strip()
