"""Takes constant parts out of values, where a bias further on can hold them or a softmax drops them."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from utgen_golden.ir.operations import Convert, Move, Operation, Product, Scale, Score, Weigh
from utgen_golden.ir.values import Constant, Numeric, Table, Value
from utgen_golden.passes.equalisation.groups import Dataflow
from utgen_golden.passes.equalisation.rotation import Rotation
from utgen_golden.passes.fold import share_heads

_MEDIAN_ROWS = 2048  # are enough to find what a head's rows have in common


class Offsets:
    """`removed` is what each value has lost."""

    def __init__(self, flow: Dataflow) -> None:
        self.flow = flow
        self.removed: dict[Value, Constant] = {}
        self.changes = self._without_common_row()
        self.makers: dict[Value, Operation] = {}
        for operation in flow.program:
            self.changes[operation] = self.makers[operation.result] = self._moved(operation)
        self.program = flow.program.replacing(self.changes)

    def _without_common_row(self) -> dict[Operation, Operation]:
        """A tied embedding adds it back."""
        head, picks = self.flow.head, self.flow.picks
        common = _kept(head.weight.map(partial(_common_row, tied=bool(picks)), (head.x.size,)))
        weight = head.weight.map(lambda rows: rows - common())
        changes: dict[Operation, Operation] = {head: replace(head, weight=weight)}
        for pick in picks:
            changes[pick] = replace(pick, weight=weight)
            self.removed[pick.result] = common
        return changes

    def _moved(self, original: Operation) -> Operation:
        operation = self.changes.get(original, original)
        result = original.result
        lost = [self.removed[value] for value in self.flow.inputs[original] if value in self.removed]
        match operation, lost:
            case Convert() | Move(tap=0, swapped=False), [offset]:
                self.removed[result] = offset
            case Weigh(cache=values), [offset]:
                self.removed[result] = offset.map(lambda x: share_heads(x, values, result), (result.size,))
        if not isinstance(operation, Product | Scale) or operation.bias is None:
            return operation
        bias = _kept(_restored(operation, *lost)) if lost else operation.bias.rows
        measured = self.flow.measured
        if original is self.flow.head:
            bias = bias.map(lambda row: row - row.max())  # An id that a bias rules out must not count.
        elif self._can_lose(result) and (rotation := Rotation.before(operation, self.makers, measured)):
            # A K's bias turns with it, so only its mean over the context is common to all positions.
            self.removed[result] = mean = Constant((result.size,), cache(rotation.mean))
            bias = bias.map(lambda row: row - mean())
        elif self._can_lose(result) and result in measured:
            self.removed[result] = Constant.of(measured[result].mean)
            bias = bias.map(lambda row: row - measured[result].mean)
        elif self._can_lose(result):
            self.removed[result] = bias.map(lambda row: row[0], (result.size,))
            bias = Constant.of(np.zeros(bias.shape))
        return replace(operation, bias=Table(bias))

    def _can_lose(self, value: Value) -> bool:
        readers = self.flow.readers[value]
        match readers:
            # The weights on V sum to 1, and what all Ks share moves a query's scores alike.
            case [Convert(result=cached)]:
                return all(isinstance(reader, Score | Weigh) for reader in self.flow.readers[cached])
        return value not in self.flow.public and all(isinstance(reader, Product) for reader in readers)


def _common_row(rows: Numeric, *, tied: bool) -> Numeric:
    """The median, so that one wild row does not spread. A far smaller embedding would drown in it."""
    median = np.median(rows[:: -(-len(rows) // _MEDIAN_ROWS)], axis=0)
    drowns = tied and np.einsum("ij,ij->i", rows, rows).min() < median @ median / 16
    return np.zeros_like(median) if drowns else np.asarray(median)


def _restored(operation: Product | Scale, lost: Constant) -> Constant:
    """The bias that makes up for what the input has lost."""

    def added(offset: Numeric) -> Numeric:
        if isinstance(operation, Scale):
            return operation.gains.rows() * offset
        return operation.weight() @ offset if offset.any() else np.zeros(1)

    assert operation.bias is not None
    return operation.bias.rows.map(lambda bias: bias + added(lost()))


def _kept(constant: Constant) -> Constant:
    return Constant(constant.shape, cache(constant.compute))
