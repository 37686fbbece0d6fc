"""Collects operations into regions, so that the front end reads as equations."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Operation
from utgen_golden.ir.program import Block, Region
from utgen_golden.ir.values import Constant, Kind, Table, Value
from utgen_golden.model.weights import Linear, Norm


def like(x: Value, label: str, kind: Kind = Kind.OWN) -> Value:
    """A new value of x's shape."""
    return replace(x, label=label, kind=kind, variable=False)


class Builder:
    def __init__(self) -> None:
        self._blocks: list[Block[Operation]] = []
        self._open: list[Operation] = []

    def emit(self, operation: Operation) -> Value:
        self._open.append(operation)
        return operation.result

    @contextmanager
    def layer(self) -> Iterator[None]:
        self._close(is_layer=False)
        yield
        self._close(is_layer=True)

    @contextmanager
    def loop(self, turns: int) -> Iterator[None]:
        self._close(is_layer=False)
        first = len(self._blocks)
        yield
        self._close(is_layer=False)
        self._blocks[first:] = [replace(block, turns=turns) for block in self._blocks[first:]]

    def region(self) -> Region[Operation]:
        """All that has been emitted since the last."""
        self._close(is_layer=False)
        blocks = tuple(self._blocks)
        self._blocks = []
        return Region(blocks)

    def _close(self, *, is_layer: bool) -> None:
        if self._open:
            self._blocks.append(Block(tuple(self._open), is_layer))
        self._open = []

    def product(self, label: str, linear: Linear, x: Value, kind: Kind = Kind.OWN, heads: int = 1) -> Value:
        result = Value(label, len(linear.bias), kind, heads)
        return self.emit(
            small.Product(result, x, Constant.of(linear.weight, np.float64), Table.of(linear.bias))
        )

    def add(self, label: str, x: Value, y: Value, kind: Kind = Kind.OWN) -> Value:
        return self.emit(small.Add(like(x, label, kind), x, y))

    def add_row(self, label: str, table: Table, x: Value, kind: Kind) -> Value:
        return self.add(label, self.emit(small.Lookup(like(x, f"{label}.row"), table)), x, kind)

    def scale(
        self, label: str, x: Value, gains: Table, bias: Table | None = None, kind: Kind = Kind.OWN
    ) -> Value:
        return self.emit(small.Scale(like(x, label, kind), x, gains, bias))

    def normalize(self, label: str, x: Value, norm: Norm, kind: Kind, *, keeps_mean: bool = False) -> Value:
        plain = self.emit(small.Normalize(like(x, f"{label}.normalized"), x, keeps_mean))
        return self.scale(label, plain, Table.of(norm.weight), Table.of(norm.bias), kind)
