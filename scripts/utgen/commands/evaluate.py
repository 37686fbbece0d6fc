"""Accuracy on a file of inputs and their right outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from utgen.commands.decode import Backend, decode
from utgen.cores.subject import ModelLike, load
from utgen_golden.formats.samples import Answers, read_answers
from utgen_golden.reference.model import Model
from utgen_support.errors import InputError
from utgen_support.output import PathLike


@dataclass(frozen=True)
class Evaluation:
    """`inputs` counts distinct inputs, for each of which any listed output is right.

    `symbol_accuracy` is 1 less the edits that would make the outputs right, for each symbol of the nearest
    right output. `mean_steps` is for each generated token, `mean_encoder_steps` for each source position and
    `mean_cycles`, which only a simulator counts, for each input.
    """

    on: Backend
    inputs: int
    tokens: int
    sequence_accuracy: float
    symbol_accuracy: float
    mean_steps: float
    mean_encoder_steps: float | None
    mean_cycles: float | None


def evaluate(
    model: ModelLike,
    pairs: PathLike,
    *,
    on: Backend = "integer",
    ids: bool = False,
    lanes: int | None = None,
    limit: int | None = None,
) -> Evaluation:
    """Decode and score the inputs of a file of tab-separated pairs, or its first `limit` distinct ones."""
    loaded = load(model)
    answers = first(limit, read_answers(pairs, loaded, ids))
    results = decode(model, list(answers), on=on, lanes=lanes)
    steps = [count for result in results for count in result.steps]
    encoder_steps = [count for result in results for count in result.encoder_steps]
    cycles = [result.cycles for result in results if result.cycles is not None]
    return Evaluation(
        on,
        len(results),
        len(steps),
        *accuracy(loaded, [result.tokens for result in results], answers),
        mean_steps=fmean(steps),
        mean_encoder_steps=fmean(encoder_steps) if encoder_steps else None,
        mean_cycles=fmean(cycles) if cycles else None,
    )


def first(limit: int | None, answers: Answers) -> Answers:
    if limit is not None and limit < 1:
        raise InputError(f"the limit is {limit}; give at least 1")
    return dict(islice(answers.items(), limit))


def accuracy(model: Model, replies: Sequence[Sequence[int]], answers: Answers) -> tuple[float, float]:
    """Sequence and symbol accuracy of the tokens that were generated for each input of `answers`."""
    nearest = [
        min((edit_distance(model.without_end(tokens), answer), len(answer)) for answer in right)
        for tokens, right in zip(replies, answers.values(), strict=True)
    ]
    edits, lengths = zip(*nearest, strict=True)
    return edits.count(0) / len(edits), max(0.0, 1 - sum(edits) / max(1, sum(lengths)))


def edit_distance(output: Sequence[int], answer: Sequence[int]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    if list(output) == list(answer):
        return 0
    symbols, columns = np.array(answer), np.arange(len(answer) + 1)
    row = columns
    for symbol in output:
        row = np.concatenate([row[:1] + 1, np.minimum(row[1:] + 1, row[:-1] + (symbols != symbol))])
        row = np.minimum.accumulate(row - columns) + columns  # insertions
    return int(row[-1])
