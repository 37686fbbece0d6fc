"""The inputs of the check against float: a few hundred positions, of every kind that users send."""

import tomllib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import islice
from typing import NamedTuple

from utgen_golden.formats.sound import bundled_source
from utgen_golden.passes.calibration import LONGEST, readable, teacher_forced
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs

RUN = "a long run of one token"

_MOST_POSITIONS, _LEAST_POSITIONS = 512, 128
_MOST_PRODUCTS = 5e10  # so that a large model gets fewer positions
_MOST_SAMPLES, _RANDOM_INPUTS = 24, 8
_SHARES, _SENTENCES = 8, 3  # Plain sentences get so many shares of the positions, and each other kind one.
_REPLY_TOKENS = 16  # A reply's first tokens are the least certain, so many short ones show the most.
_SPEECH_TOKENS = 64
_MOST_RUNS = 3


class Probe(NamedTuple):
    """The arguments of one `forward`."""

    kind: str
    source: list[int]
    decoder_input: list[int]


def probes(model: Model) -> tuple[str, list[Probe]]:
    """Where they are from, in words, and the probes."""
    if model.options.speech:
        source = bundled_source(model.options, "check")
        reply = model.decode(source, _SPEECH_TOKENS)
        return "a bundled recording", [Probe("speech", source, model.decoder_input(reply.tokens[:-1]))]
    affordable = int(_MOST_PRODUCTS / (model.parameters * model.decoder.max_steps))
    positions = min(max(affordable, _LEAST_POSITIONS), _MOST_POSITIONS)
    found = {
        "the model's samples": _of_samples(model, positions),
        "bundled text": [*_of_text(model, positions // _SHARES)],
    }
    if sources := [source for source in found if found[source]]:
        return " and ".join(sources), [probe for source in sources for probe in found[source]]
    inputs = random_inputs(model, _RANDOM_INPUTS, seed=1)
    longest = min(positions, LONGEST) // _RANDOM_INPUTS
    randoms = _with_replies(model, "random inputs", [ids[:longest] for ids in inputs], positions)
    return "random inputs", [*randoms, *_run_of(model, max(inputs, key=len), positions // _SHARES)]


def as_request(model: Model, sentence: str) -> str:
    """T5 is trained to be told its task first."""
    is_t5 = model.published and model.options.positions == "relative"
    return f"translate English to German: {sentence}" if is_t5 else sentence


def _of_samples(model: Model, positions: int) -> list[Probe]:
    inputs = [model.parse(text)[: min(positions, LONGEST)] for text in model.calibration]
    return _with_replies(model, "the model's samples", inputs, positions)


def _with_replies(model: Model, kind: str, inputs: list[list[int]], positions: int) -> list[Probe]:
    # Another seed than calibration's, so that of many samples these are mostly others.
    sequences = teacher_forced(model, inputs, positions, seed=1)
    return [Probe(kind, *sequence) for sequence in islice(sequences, _MOST_SAMPLES)]


def _of_text(model: Model, share: int) -> Iterator[Probe]:
    if model.tokenizer is None:
        return
    texts = tomllib.loads(files(__package__).joinpath("probes.toml").read_text("utf-8"))
    for kind, text in texts.items():
        lines = text.splitlines()
        if kind == "requests":
            inputs = _requests(model, lines)
        elif model.encoder:
            inputs = [*readable(model, lines)]
        else:
            inputs = [*readable(model, ["\n".join(lines[first:]) for first in range(len(lines))])]
        positions = share * (_SENTENCES if kind == "plain sentences" else 1)
        yield from _filling(model, kind, inputs, positions)
    for ids in readable(model, ["and so on and so on"]):
        yield from _run_of(model, ids, share)


def _requests(model: Model, lines: list[str]) -> list[list[int]]:
    """In the chat template, if the model has one that leaves them room."""
    chats = [*readable(model, lines, chat=True)]
    return chats or [*readable(model, [as_request(model, line) for line in lines])]


def _run_of(model: Model, ids: list[int], positions: int) -> Iterator[Probe]:
    """Of the middle one of `ids`, which is no start or end, and if that leaves room, of those after it."""
    runs = ([id_] * min(positions, model.longest_input) for id_ in ids[len(ids) // 2 :][:_MOST_RUNS])
    return _filling(model, RUN, runs, positions)


def _filling(model: Model, kind: str, inputs: Iterable[list[int]], positions: int) -> Iterator[Probe]:
    """One input after another, until the decoder has had so many `positions`."""
    for ids in filter(None, inputs):
        if model.encoder:
            source = ids
            tokens = model.decode(ids, _REPLY_TOKENS).tokens[:-1]
        else:
            source = []
            tokens = ids
        decoder_input = model.decoder_input(tokens)[:positions]
        yield Probe(kind, source, decoder_input)
        if not (positions := positions - len(decoder_input)):
            return
