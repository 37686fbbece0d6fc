"""Shares a transition's outsized weights among copies of their hidden units.

One such weight makes its whole row coarse. Equalisation cannot shrink it if the unit's activation is outsized
too. This is outlier channel splitting (Zhao et al., arXiv 1901.09504).
"""

from functools import cached_property

import numpy as np

from utgen_golden.ir.operations import Product
from utgen_golden.ir.values import Constant, Numeric, Table, Value
from utgen_golden.model.weights import Transition

_UNITS_A_COPY = 48


class SplitTransition:
    """Its two products. How many copies there are follows from the shape alone."""

    def __init__(self, transition: Transition) -> None:
        self._first, self._second = transition.linear1, transition.linear2
        units = len(self._first.bias)
        self._spare = -(-units // _UNITS_A_COPY)
        self._size = units + self._spare

    def widen(self, label: str, x: Value) -> Product:
        def repeated(rows: Numeric) -> Numeric:
            return np.repeat(rows, self._shares, axis=0)

        weight = Constant.of(self._first.weight, np.float64).map(repeated, (self._size, x.size))
        bias = Constant.of(self._first.bias).map(lambda row: repeated(row)[None], (1, self._size))
        return Product(Value(label, self._size), x, weight, Table(bias))

    def project(self, label: str, hidden: Value) -> Product:
        def shared(weight: Numeric) -> Numeric:
            return np.repeat(weight / self._shares, self._shares, axis=1)

        width = len(self._second.bias)
        weight = Constant.of(self._second.weight, np.float64).map(shared, (width, self._size))
        return Product(Value(label, width), hidden, weight, Table.of(self._second.bias))

    @cached_property
    def _shares(self) -> Numeric:
        """Of each unit. The next copy always goes to the largest weight that is left."""
        peaks = np.abs(np.asarray(self._second.weight, np.float64)).max(axis=0)
        shares = np.ones(len(peaks), int)
        for _ in range(self._spare):
            shares[(peaks / shares).argmax()] += 1
        return shares
