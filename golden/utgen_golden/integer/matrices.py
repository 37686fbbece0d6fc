"""Exact products with matrices of bytes. Floats hold every sum exactly, and are far quicker than integers."""

from functools import cache

import numpy as np

from utgen_golden.ir.values import Constant, Numeric
from utgen_golden.numbers import Integers

_KEPT_ELEMENTS = 1 << 24
_BLOCK_ELEMENTS = 1 << 16  # so that a block stays in the processor's cache
_EXACT_IN_SINGLE = 1 << 24


class Matrices:
    """Keeps small models' matrices as floats. A large model's are converted a block at a time."""

    def __init__(self) -> None:
        self._kept: dict[Constant, Numeric] = {}
        self._room = _KEPT_ELEMENTS
        self._heaviest_row = cache(_heaviest_row)

    def multiply(self, weight: Constant, x: Integers) -> Integers:
        """`x` is [vectors, inputs]."""
        if weight not in self._kept and weight.size <= min(self._room, 4 * _BLOCK_ELEMENTS):
            self._kept[weight] = weight().astype(np.float64)
            self._room -= weight.size
        if weight in self._kept:
            return np.asarray(x.astype(np.float64) @ self._kept[weight].T).astype(np.int64)
        if len(x) == 1 and self._heaviest_row(weight) << 7 <= _EXACT_IN_SINGLE:
            return _by_bytes(weight(), x[0])[None]
        rows, vectors = weight(), x.astype(np.float64)
        step = max(1, _BLOCK_ELEMENTS * min(len(x), 8) // weight.shape[1])
        sums = np.empty((len(x), len(rows)), np.int64)
        for first in range(0, len(rows), step):
            sums[:, first : first + step] = vectors @ rows[first : first + step].astype(np.float64).T
        return sums


def _by_bytes(rows: Numeric, x: Integers) -> Integers:
    """Converting is most of one vector's work. Single precision halves it, and is exact for a byte of `x`."""
    high = x + 128 >> 8
    parts = np.array([high, x - (high << 8)], np.float32)
    step = max(1, 2 * _BLOCK_ELEMENTS // rows.shape[1])
    block = np.empty((step, rows.shape[1]), np.float32)
    sums = np.empty((2, len(rows)), np.float32)
    for first in range(0, len(rows), step):
        converted = block[: len(rows) - first]
        np.copyto(converted, rows[first : first + step])
        np.dot(converted, parts[0], out=sums[0, first : first + step])
        np.dot(converted, parts[1], out=sums[1, first : first + step])
    whole = sums.astype(np.int64)
    return np.asarray((whole[0] << 8) + whole[1])


def _heaviest_row(weight: Constant) -> int:
    """A bound on the sum of a row's magnitudes."""
    if (bound := weight.shape[1] << 7) << 7 <= _EXACT_IN_SINGLE:
        return bound
    return int(np.abs(weight(), dtype=np.int16).sum(axis=1, dtype=np.int32).max())
