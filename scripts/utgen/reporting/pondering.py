"""Single inputs, symbol by symbol: how deep each position went, and what it attended to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from utgen.quality.fidelity import teacher_forced
from utgen.reporting.study import Study
from utgen_golden.model.symbols import Symbols
from utgen_golden.model.weights import Array

MOST_SYMBOLS = 48
MOST_IN_MAP = 24
MOST_HEADS = 4


class Pondered(NamedTuple):
    symbol: str
    steps: int


@dataclass(frozen=True)
class Sample:
    """From the integer model. Each of `reply` has the steps of the position that yielded it."""

    given: list[Pondered]
    reply: list[Pondered]
    right: bool
    cut: bool


@dataclass(frozen=True)
class AttentionMap:
    """From the float model: the last layer's weights, for each query at the last step that it took."""

    title: str
    queries: list[str]
    keys: list[str]
    weights: Array  # [heads, queries, keys]


def sample(study: Study, index: int) -> Sample:
    model = study.model
    ids = study.inputs[index]
    reply = study.integers[index]
    # A prompt's symbol is read one position later than it is given, since the start symbol comes first.
    steps = reply.encoder_steps if model.encoder else (reply.prompt_steps + reply.steps)[1 : len(ids) + 1]
    given = list(map(Pondered, _labels(model.source_symbols, list(ids)), steps))
    tokens = list(map(Pondered, _labels(model.target_symbols, reply.tokens), reply.steps))
    right = model.without_end(reply.tokens) in study.answers[tuple(ids)]
    cut = max(len(given), len(tokens)) > MOST_SYMBOLS
    return Sample(given[:MOST_SYMBOLS], tokens[:MOST_SYMBOLS], right, cut)


def attention_maps(study: Study, index: int) -> list[AttentionMap]:
    model = study.model
    reply = study.floats[index]
    source, decoder_input = teacher_forced(model, study.inputs[index], reply)
    seen: dict[tuple[str, int], Array] = {}

    def observe(name: str, step: int, value: Array) -> None:
        if name.endswith(".weights"):
            stack, _, _, kind, _ = name.split(".")
            seen[f"{stack} {kind}", step] = value[:MOST_HEADS, :MOST_IN_MAP, :MOST_IN_MAP].copy()

    def attention(name: str, steps: list[int], queries: list[str], keys: list[str]) -> AttentionMap:
        rows = [seen[name, step][:, position] for position, step in enumerate(steps[:MOST_IN_MAP])]
        title = name.replace("_", "-").capitalize()
        return AttentionMap(title, queries[:MOST_IN_MAP], keys[:MOST_IN_MAP], np.stack(rows, axis=1))

    model.forward(source, decoder_input, observe=observe)
    read = _labels(model.target_symbols, decoder_input)
    steps = reply.prompt_steps + reply.steps
    yielded = read[1:] + _labels(model.target_symbols, reply.tokens[-1:])
    maps = [attention("decoder self_attention", steps, yielded, read)]
    if model.encoder:
        given = _labels(model.source_symbols, list(source))
        maps.insert(0, attention("encoder self_attention", reply.encoder_steps, given, given))
        maps.insert(0, attention("decoder cross_attention", steps, yielded, given))
    return maps


def _labels(symbols: Symbols, ids: list[int]) -> list[str]:
    """Names that can be seen: a space or a control character is spelled out."""
    names = (symbols.name(id_)[:12] for id_ in ids)
    return [name.replace(" ", "␣") if name.isprintable() else repr(name)[1:-1] for name in names]
