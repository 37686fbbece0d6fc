"""The range of every value of a float program, from its constants alone. Dynamic numbers are sized by it.

A bound may be a thousand times what is ever seen, and 32 bits can afford that. Only the residual stream's
can be far worse, since it adds up every layer's. So the stream is held to a fixed multiple of its smallest
part. SmolLM2, GPT-2 and T5 then use at most a sixtieth of its range, and their embeddings keep 9 bits.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Constant, Index, Kind, Numeric, Table, Value
from utgen_golden.model.sources import FRAME_LIMIT, FRAME_UNIT
from utgen_golden.passes.calibration import Ranges
from utgen_golden.support.progress import track

STREAM_SPAN = 2.0**20
_USUAL_ROWS = 4  # A row of a table that is over this many times the median is outsized.
_POWER_ITERATIONS = 6
_POWER_MARGIN = 1.25  # So few iterations fall short of the greatest singular value.


class _Bound(NamedTuple):
    peak: float  # of any element
    length: float  # of the vector
    outsize: float = 1  # how far one token's or position's row takes these past the usual rows'


def bound_ranges(program: Program[Operation]) -> Ranges:
    bounds = _Bounds()
    for side in program.sides:
        bounds.follow(side)
    return {value: np.outer([-1, 1], np.full(value.size, peak)) for value, peak in bounds.peaks.items()}


class _Bounds:
    def __init__(self) -> None:
        self.now: dict[Value, _Bound] = {}
        self.peaks: dict[Value, float] = {}
        self.of_matrix = cache(_of_matrix)
        self.of_table = cache(_of_table)

    def follow(self, side: Side[Operation]) -> None:
        self.smallest = np.inf  # of the stream's parts, as a root mean square
        for operation in track([*side.before, *side.step.as_run()], f"Bounding the {side.label}"):
            self.record(operation)
        for operation in [*side.step.as_run() * (side.max_steps - 1), *side.after, *side.output]:
            self.record(operation)
        for operation in side:
            if operation.result.kind is Kind.STREAM:
                self.peaks[operation.result] = min(self.peaks[operation.result], STREAM_SPAN * self.smallest)

    def record(self, operation: Operation) -> None:
        result = operation.result
        is_bounded = result.size and result.kind is not Kind.LOGIT
        peak, length, outsize = self.bound(operation) if is_bounded else _Bound(1, 1)
        if result.kind is Kind.STREAM and length:
            self.smallest = min(self.smallest, length / outsize / result.size**0.5)
            peak = min(peak, STREAM_SPAN * self.smallest)
        self.now[result] = _Bound(min(peak, length), min(length, peak * max(result.size, 1) ** 0.5), outsize)
        self.peaks[result] = max(self.peaks.get(result, 0), self.now[result].peak)

    def bound(self, operation: Operation) -> _Bound:
        result = operation.result
        match operation, [self.now[value] for value in operation.inputs]:
            case small.Lookup(table=table), []:
                return self.of_table(table)
            case small.Scale(gains=Table(index=Index.TOKEN) as embedding), _:  # of a vector of ones
                return self.of_table(embedding)
            case small.Pick(weight=weight), []:
                return self.of_table(Table(weight, Index.TOKEN))
            case small.Frame(), []:
                return _Bound(FRAME_LIMIT / FRAME_UNIT, FRAME_LIMIT / FRAME_UNIT * result.size**0.5)
            case small.Product(weight=weight, bias=bias), [x]:
                matrix = self.of_matrix(weight)
                added = self.of_table(bias)
                return _Bound(matrix.peak * x.length + added.peak, matrix.length * x.length + added.length)
            case small.Scale(gains=gains, bias=bias), [x]:
                gain = self.of_table(gains).peak
                added = self.of_table(bias)
                return _sum(_Bound(gain * x.peak, gain * x.length, x.outsize), added)
            case small.Add(), [x, y]:
                return _sum(x, y)
            case small.Multiply(), [x, y]:
                return _Bound(x.peak * y.peak, min(x.length * y.peak, x.peak * y.length))
            case small.Normalize(), _:
                return _Bound(result.head_size**0.5, result.size**0.5)
            case small.Weigh(), [_, values, _]:  # Each head is a mean of Vs, but with weights of its own.
                return _Bound(values.peak, values.length * result.heads**0.5)
            case small.Apply(function=Function.GATE) | small.Halt(), _:
                return _Bound(1, result.size**0.5)
        return self.now[operation.inputs[0]]


def _sum(x: _Bound, y: _Bound) -> _Bound:
    length = x.length + y.length
    usual = x.length / x.outsize + y.length / y.outsize
    return _Bound(x.peak + y.peak, length, length / usual if usual else 1)


def _of_table(table: Table | None) -> _Bound:
    if table is None:
        return _Bound(0, 0)
    rows = table.rows()
    lengths = _row_lengths(rows)
    longest = float(lengths.max())
    usual = _USUAL_ROWS * float(np.median(lengths))
    return _Bound(float(max(rows.max(), -rows.min())), longest, max(longest / usual, 1) if usual else 1)


def _of_matrix(weight: Constant) -> _Bound:
    """Of its product with a vector of length 1."""
    matrix = weight()
    direction = np.random.default_rng(0).normal(size=matrix.shape[1:])
    for _ in range(_POWER_ITERATIONS):
        direction = (matrix @ direction) @ matrix
        direction /= np.linalg.norm(direction) or 1
    longest = float(_row_lengths(matrix).max())
    return _Bound(longest, max(longest, _POWER_MARGIN * float(np.linalg.norm(matrix @ direction))))


def _row_lengths(rows: Numeric) -> Numeric:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
