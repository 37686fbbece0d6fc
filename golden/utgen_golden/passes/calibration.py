"""The range of every value of a float program, over sample inputs. Static numbers are sized by it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Kind, Numeric, Value
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import stage

MOST_POSITIONS = 2048  # of the samples and their replies; more would not change the ranges
RANDOM_POSITIONS = 512
LONGEST = 256  # positions of one sequence. Attention only averages, so more of them widen no range.
_POSITIONS_AT_ONCE = 128

Ranges = dict[Value, Numeric]
"""[2, size]: each element's least and greatest value."""


def calibrate(program: Program[Operation], model: Model, inputs: Sequence[Sequence[int]]) -> Ranges:
    ranges: Ranges = {}

    def observe(value: Value, step: int, found: Numeric) -> None:
        if not value.size:
            return
        rows = np.concatenate([found, ranges.get(value, found[:0])])
        ranges[value] = np.stack([rows.min(axis=0), rows.max(axis=0)])
        if value.kind is Kind.CACHED and not found.any(axis=1).all():
            vanishing.add(value)

    vanishing: set[Value] = set()
    samples = (
        (_thinned(source), _thinned(decoder_input))
        for source, decoder_input in teacher_forced(model, inputs, MOST_POSITIONS)
    )
    # Samples seldom reach every symbol and the last position, and greedy replies are much alike.
    made = _random_sequences(program, RANDOM_POSITIONS * (1 if inputs else 4))
    interpreter = Interpreter(program)
    with stage("Calibrating"):
        for batch in _batches(chain(samples, made)):
            interpreter.run_together(batch, observe)
    # A vector of zeros must stay exactly that, for a norm would blow its error up. So it becomes the centre.
    return ranges | {value: np.outer([-1, 1], np.abs(ranges[value]).max(axis=0)) for value in vanishing}


def teacher_forced(
    model: Model, inputs: Sequence[Sequence[int]], positions: int, seed: int = 0
) -> Iterator[tuple[list[int], list[int]]]:
    """Sources and decoder inputs of greedy replies, to inputs drawn from all, until `positions` are spent."""
    for place in np.random.default_rng(seed).permutation(len(inputs)):
        ids = list(inputs[place])
        source, prompt = (ids, []) if model.encoder else ([], ids)
        decoder_input = [
            *model.decoder_input(prompt),
            *model.decode(ids, min(positions, LONGEST)).tokens[:-1],
        ]
        yield source, decoder_input
        if (positions := positions - len(source) - len(decoder_input)) <= 0:
            return


def readable(model: Model, texts: Iterable[str], *, chat: bool = False) -> Iterator[list[int]]:
    """Those of utgen's own texts that the model can take, as its inputs. One that is too long is cut."""
    for text in texts:
        try:
            if chat:
                ids = model.parse(text, chat=True)
            else:
                ids = model.check_input(model.source_symbols.parse(text)[: model.longest_input])
        except InputError:
            continue
        if ids:
            yield ids


def _thinned(ids: Sequence[int]) -> Tokens:
    positions = _spread(len(ids))
    return Tokens(np.asarray(ids, int)[positions], positions)


def _spread(length: int) -> Numeric:
    """All positions of a short sequence, and of a long one some, from the first to the last."""
    return np.linspace(0, length - 1, min(length, LONGEST)).round().astype(int)


def _random_sequences(program: Program[Operation], positions: int) -> Iterator[tuple[Tokens, Tokens]]:
    """Seeded sources and decoder inputs: the longest source, the shortest, then any length."""
    generator = np.random.default_rng(0)
    length = program.decoder.max_length
    start = program.options.decoder.start
    longest = program.encoder.max_length if program.encoder else 0
    count = min(64, max(3, positions // max(length, longest)))
    first = [] if start is None else [start]
    for source_length in [longest, 1, *generator.integers(1, max(longest, 1) + 1, count - 2)]:
        source = generator.integers(program.source_vocabulary, size=min(source_length, longest))
        ids = generator.integers(program.decoder.result.size, size=length - len(first))
        yield _thinned(source.tolist()), _thinned([*first, *ids.tolist()])


def _batches(sequences: Iterable[tuple[Tokens, Tokens]]) -> Iterator[list[tuple[Tokens, Tokens]]]:
    batch = []
    positions = 0
    for source, decoder_input in sequences:
        batch.append((source, decoder_input))
        if (positions := positions + max(len(source.ids), len(decoder_input.ids))) >= _POSITIONS_AT_ONCE:
            yield batch
            batch = []
            positions = 0
    if batch:
        yield batch
