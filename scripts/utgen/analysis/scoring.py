"""How near replies are to the right outputs."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from utgen_golden.formats.samples import Answers
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"--limit is {limit}; give at least 1")


def first(limit: int | None, answers: Answers) -> Answers:
    check_limit(limit)
    return dict(islice(answers.items(), limit))


def accuracy(model: Model, replies: Sequence[Sequence[int]], answers: Answers) -> tuple[float, float]:
    """Sequence and symbol accuracy of the tokens that were generated for each input of `answers`."""
    nearest = [
        min((edit_distance(model.without_end(tokens), answer), len(answer)) for answer in right)
        for tokens, right in zip(replies, answers.values(), strict=True)
    ]
    edits, lengths = zip(*nearest, strict=True)
    return edits.count(0) / len(edits), max(0.0, 1 - sum(edits) / max(1, sum(lengths)))


def edit_distance(output: Sequence[int | str], answer: Sequence[int | str]) -> int:
    """The fewest insertions, deletions and substitutions that turn one into the other."""
    if list(output) == list(answer):
        return 0
    symbols = np.array(answer)
    columns = np.arange(len(answer) + 1)
    row = columns
    for symbol in output:
        row = np.concatenate([row[:1] + 1, np.minimum(row[1:] + 1, row[:-1] + (symbols != symbol))])
        row = np.minimum.accumulate(row - columns) + columns  # insertions
    return int(row[-1])
