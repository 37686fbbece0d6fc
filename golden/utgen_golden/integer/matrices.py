"""Exact products with matrices of bytes. Floats hold every sum exactly, and are far quicker than integers."""

import numpy as np

from utgen_golden.ir.values import Constant, Numeric
from utgen_golden.numbers import Integers

_KEPT_ELEMENTS = 1 << 24
_BLOCK_ELEMENTS = 1 << 16  # so that a block stays in the processor's cache


class Matrices:
    """Keeps small models' matrices as floats. A large model's are converted a block at a time."""

    def __init__(self) -> None:
        self._kept: dict[Constant, Numeric] = {}
        self._room = _KEPT_ELEMENTS

    def multiply(self, weight: Constant, x: Integers) -> Integers:
        """`x` is [vectors, inputs]."""
        if weight not in self._kept and weight.size <= self._room:
            self._kept[weight] = weight().astype(np.float64)
            self._room -= weight.size
        vectors = x.astype(np.float64)
        if weight in self._kept:
            return np.asarray(vectors @ self._kept[weight].T).astype(np.int64)
        rows = weight()
        step = max(1, _BLOCK_ELEMENTS * min(len(x), 8) // weight.shape[1])
        sums = np.empty((len(x), len(rows)), np.int64)
        for first in range(0, len(rows), step):
            sums[:, first : first + step] = vectors @ rows[first : first + step].astype(np.float64).T
        return sums
