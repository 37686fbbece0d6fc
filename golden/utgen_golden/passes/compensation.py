"""Rounds a matrix so that its weights' errors cancel on the inputs that it is likely to meet.

This is GPTQ (Frantar et al., arXiv 2210.17323). Columns are rounded one after another, and each makes up for
the errors of those before it, as far as their inputs are correlated. The inputs come from running the float
program on bundled text. All of it is in double precision, so that no rounding turns on the order of a sum.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from utgen_golden.ir.interpreter import Interpreter
from utgen_golden.ir.operations import Operation, Product
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Numeric, Value
from utgen_golden.numbers.codes import BLOCK, Bytes, Codebook
from utgen_golden.passes.samples import Sample, without_logits
from utgen_golden.passes.scales import LARGEST_WEIGHT

_WIDEST_SPAN = 768  # Only columns of one span make up for each other, so time grows as the weights do.
_DAMPING = 0.1  # Inputs unlike the samples are taken to be this likely, against 1 for those like them.


class Feedback(NamedTuple):
    """For a span of a matrix: its `columns` in the order of rounding, and what each takes of each error.

    `importance` is what a column's squared error costs, once the later ones have made up for it.
    """

    columns: Numeric
    shares: Numeric  # lower triangular
    importance: Numeric


class Correlations:
    """Runs the program only as far as it is asked, so that one layer's correlations are held at a time."""

    def __init__(self, program: Program[Operation], samples: list[Sample]) -> None:
        self._complete: dict[Constant, list[Numeric]] = {}
        self._to_come = _correlations(program, samples)

    def feedback(self, weight: Constant) -> list[Feedback]:
        while weight not in self._complete:
            self._complete.update([next(self._to_come)])
        spans = zip(_spans(weight.shape[1]), self._complete.pop(weight), strict=True)
        return [_feedback(span, correlation) for span, correlation in spans]


def round_with_feedback(
    steps: Numeric, spans: list[Feedback], codebook: Codebook | None = None
) -> tuple[Bytes, Bytes]:
    """The bytes, and for a codebook each block's scale, which suits what earlier errors left of it."""
    rounded = np.empty(steps.shape, np.int8)
    scales = np.zeros((len(steps), -(-steps.shape[1] // BLOCK)), np.int8)
    for columns, shares, importance in spans:
        exact = np.ascontiguousarray(steps[:, columns].T)
        chosen = np.empty(exact.shape, np.int8)
        errors = np.empty_like(exact)
        for first in range(0, len(columns), BLOCK):
            block, scale = slice(first, first + BLOCK), scales[:, columns[first] // BLOCK]
            wanted = exact[block] + shares[block, :first] @ errors[:first]
            if codebook:
                scale[:] = codebook.choose_scales(np.ascontiguousarray(wanted.T), importance[block])
            for column, values in enumerate(wanted, first):
                values += shares[column, first:column] @ errors[first:column]
                chosen[column] = codebook.nearest(values, scale) if codebook else _nearest_byte(values)
                errors[column] = exact[column] - chosen[column]
        rounded[:, columns] = chosen.T
    return rounded, scales


def _nearest_byte(steps: Numeric) -> Numeric:
    return np.asarray(np.floor(steps + 0.5).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT))


def _correlations(
    program: Program[Operation], samples: list[Sample]
) -> Iterator[tuple[Constant, list[Numeric]]]:
    """Each matrix, with the correlations of its inputs over all positions, steps and turns."""
    head = program.makers[program.decoder.result]
    assert isinstance(head, Product)
    program = without_logits(program)
    interpreter = Interpreter(program)
    sums = dict[Constant, list[Numeric]]()
    runs_left = Counter(
        operation for side in program.sides for operation in side.step.as_run() * side.max_steps
    )
    measured: Value | None = None  # Q, K and V have one input.
    for operation, _ in interpreter.operations(samples):
        if isinstance(operation, Product):
            if operation.x is not measured:
                measured, latest = operation.x, _correlate(interpreter.rows(operation.x))
            weight = (head if operation.result.label == head.result.label else operation).weight
            earlier = sums.pop(weight, None)
            sums[weight] = [*map(np.add, latest, earlier)] if earlier else latest
            runs_left[operation] -= 1
            if runs_left[operation] <= 0:
                yield weight, sums.pop(weight)
        if operation.target is measured:
            measured = None


def _correlate(x: Numeric) -> list[Numeric]:
    """Each position counts alike, or the few with massive activations would be all that counts."""
    x = x / np.linalg.norm(x, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    return [x[:, span].T @ x[:, span] for span in _spans(x.shape[1])]


def _spans(size: int) -> list[slice]:
    """Of whole blocks."""
    parts = np.array_split(np.arange(0, size, BLOCK), -(-size // _WIDEST_SPAN))
    return [slice(starts[0], starts[-1] + BLOCK) for starts in parts]


def _feedback(span: slice, correlation: Numeric) -> Feedback:
    order = _order(correlation.diagonal())
    damped = correlation + np.eye(len(order)) * (_DAMPING * correlation.diagonal().mean() or 1)
    last_first = order[::-1]
    factor = np.linalg.cholesky(damped[np.ix_(last_first, last_first)])[::-1, ::-1]
    return Feedback(
        span.start + order, np.ascontiguousarray((factor / factor.diagonal()).T), factor.diagonal() ** 2
    )


def _order(sizes: Numeric) -> Numeric:
    """The largest inputs go first, while many columns are left to make up for them.

    A block's columns stay together, since they share a scale. One that is not full goes last.
    """
    blocks = np.split(np.arange(len(sizes)), range(BLOCK, len(sizes), BLOCK))
    blocks.sort(key=lambda block: (len(block) < BLOCK, -sizes[block].max()))
    return np.concatenate([block[np.argsort(-sizes[block], kind="stable")] for block in blocks])
