"""The range of every value of a float program, over sample inputs. Static numbers are sized by it."""

from collections.abc import Iterator, Sequence

import numpy as np

from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Numeric, Value
from utgen_golden.reference.model import Model
from utgen_support.progress import track

MOST_POSITIONS = 2048  # of the samples; more would not change the ranges
RANDOM_POSITIONS = 512

Ranges = dict[Value, Numeric]
"""[2, size]: each element's least and greatest value."""


def calibrate(program: Program[Operation], model: Model, inputs: Sequence[Sequence[int]]) -> Ranges:
    ranges: Ranges = {}

    def observe(value: Value, step: int, found: Numeric) -> None:
        if value in ranges:
            least, greatest = ranges[value]
            np.minimum(least, np.minimum.reduce(found), out=least)
            np.maximum(greatest, np.maximum.reduce(found), out=greatest)
        elif value.size:
            ranges[value] = np.stack([found.min(axis=0), found.max(axis=0)])

    interpreter = Interpreter(program)
    for ids in track(inputs[: max(1, MOST_POSITIONS // program.decoder.max_length)], "Calibrating"):
        source, prompt = (ids, []) if model.encoder else ([], ids)
        interpreter.run(source, [*model.decoder_input(prompt), *model.decode(ids).tokens[:-1]], observe)
    # Samples seldom reach every symbol and the last position, and greedy replies are much alike.
    for source, decoder_input in _random_sequences(program, RANDOM_POSITIONS * (1 if inputs else 4)):
        interpreter.run(source, decoder_input, observe)
    return ranges


def _random_sequences(program: Program[Operation], positions: int) -> Iterator[tuple[list[int], list[int]]]:
    """Seeded sources and decoder inputs: the longest source, the shortest, then any length."""
    generator = np.random.default_rng(0)
    length, start = program.decoder.max_length, program.options.decoder.start
    longest = program.encoder.max_length if program.encoder else 0
    count = min(64, max(3, positions // max(length, longest)))
    first = [] if start is None else [start]
    for source_length in [longest, 1, *generator.integers(1, max(longest, 1) + 1, count - 2)]:
        source = generator.integers(program.source_vocabulary, size=min(source_length, longest))
        ids = generator.integers(program.decoder.result.size, size=length - len(first))
        yield source.tolist(), [*first, *ids.tolist()]
