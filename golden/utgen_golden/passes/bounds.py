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
from utgen_golden.ir.values import Constant, Kind, Numeric, Table, Value
from utgen_golden.passes.calibration import Ranges
from utgen_support.progress import track

STREAM_SPAN = 2.0**20
_POWER_ITERATIONS = 6
_POWER_MARGIN = 1.25  # So few iterations fall short of the greatest singular value.


class _Bound(NamedTuple):
    peak: float  # of any element
    length: float  # of the vector


def bound_ranges(program: Program[Operation]) -> Ranges:
    bounds = _Bounds()
    for side in program.sides:
        bounds.follow(side)
    return {value: np.outer([-1, 1], np.full(value.size, peak)) for value, peak in bounds.peaks.items()}


class _Bounds:
    def __init__(self) -> None:
        self.now: dict[Value, _Bound] = {}
        self.peaks: dict[Value, float] = {}
        self.of_matrix, self.of_table = cache(_of_matrix), cache(_of_table)

    def follow(self, side: Side[Operation]) -> None:
        self.smallest = np.inf  # of the stream's parts, as a root mean square
        for operation in track([*side.before, *side.step], f"Bounding the {side.label}"):
            self.record(operation)
        for operation in [*list(side.step) * (side.max_steps - 1), *side.after, *side.output]:
            self.record(operation)
        for operation in side:
            if operation.result.kind is Kind.STREAM:
                self.peaks[operation.result] = min(self.peaks[operation.result], STREAM_SPAN * self.smallest)

    def record(self, operation: Operation) -> None:
        result = operation.result
        peak, length = self.bound(operation) if result.size and result.kind is not Kind.LOGIT else (1.0, 1.0)
        if result.kind is Kind.STREAM and length:
            self.smallest = min(self.smallest, length / result.size**0.5)
            peak = min(peak, STREAM_SPAN * self.smallest)
        self.now[result] = _Bound(min(peak, length), min(length, peak * max(result.size, 1) ** 0.5))
        self.peaks[result] = max(self.peaks.get(result, 0), self.now[result].peak)

    def bound(self, operation: Operation) -> tuple[float, float]:
        result = operation.result
        match operation, [self.now[value] for value in operation.inputs]:
            case small.Lookup(table=table), []:
                return self.of_table(table)
            case small.Pick(weight=weight), []:
                return self.of_table(Table(weight))
            case small.Product(weight=weight, bias=bias), [x]:
                matrix, added = self.of_matrix(weight), self.of_table(bias)
                return matrix.peak * x.length + added.peak, matrix.length * x.length + added.length
            case small.Scale(gains=gains, bias=bias), [x]:
                gain, added = self.of_table(gains).peak, self.of_table(bias)
                return gain * x.peak + added.peak, gain * x.length + added.length
            case small.Add(), [x, y]:
                return x.peak + y.peak, x.length + y.length
            case small.Multiply(), [x, y]:
                return x.peak * y.peak, min(x.length * y.peak, x.peak * y.length)
            case small.Normalize(), _:
                return result.head_size**0.5, result.size**0.5
            case small.Weigh(), [_, values, _]:  # Each head is a mean of Vs, but with weights of its own.
                return values.peak, values.length * result.heads**0.5
            case small.Apply(function=Function.GATE) | small.Halt(), _:
                return 1, result.size**0.5
        return self.now[operation.inputs[0]]


def _of_table(table: Table | None) -> _Bound:
    if table is None:
        return _Bound(0, 0)
    rows = table.rows()
    return _Bound(float(max(rows.max(), -rows.min())), _longest_row(rows))


def _of_matrix(weight: Constant) -> _Bound:
    """Of its product with a vector of length 1."""
    matrix = weight()
    direction = np.random.default_rng(0).normal(size=matrix.shape[1:])
    for _ in range(_POWER_ITERATIONS):
        direction = (matrix @ direction) @ matrix
        direction /= np.linalg.norm(direction) or 1
    longest = _longest_row(matrix)
    return _Bound(longest, max(longest, _POWER_MARGIN * float(np.linalg.norm(matrix @ direction))))


def _longest_row(rows: Numeric) -> float:
    return float(np.einsum("ij,ij->i", rows, rows).max() ** 0.5)
