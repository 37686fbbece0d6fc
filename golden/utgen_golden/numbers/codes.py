"""Weights of 4, 5 or 6 bits. Each is a code, which its block's scale turns into a lane's byte."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers.arithmetic import round_shift

BLOCK = 32  # weights of a row that share a scale
BLOCK_FRACTION = 5  # A scale is a sign above these bits, which count 32nds from 1.

_WHOLE = 1 << BLOCK_FRACTION
_FACTORS = np.concatenate([np.arange(1, _WHOLE + 1), -np.arange(1, _WHOLE + 1)])

_FINENESS = 4  # The search takes weights to a quarter of a byte's step.
_GRID = np.arange(-128 * _FINENESS, 128 * _FINENESS + 1) / _FINENESS
# The scales that are tried, over the one that gives the largest weight the largest code.
_TRIED = np.array([0.88, 0.92, 0.96, 1, 1.04, 1.09, -1.12, -1.2])

Bytes = NDArray[np.int8]
Steps = NDArray[np.floating]
"""Weights before rounding, in units of a byte's step."""


class Codebook:
    """The `levels` that codes stand for under a scale of 1."""

    def __init__(self, levels: Sequence[int]) -> None:
        self.levels = list(levels)
        self.bits = len(levels).bit_length() - 1
        self.expanded = round_shift(_FACTORS[:, None] * levels, BLOCK_FRACTION)  # by scale and code

    def choose_scales(self, blocks: Steps, importance: Steps | float = 1) -> Bytes:
        """For each block along the last axis, the scale that leaves the least weighted squared error."""
        places = _places(blocks)
        largest = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=-1)[..., None], axis=-1)
        factors = largest * _TRIED * _WHOLE / self.levels[0]
        tried = np.clip(np.rint(np.abs(factors)), 1, _WHOLE) - 1 + np.where(factors < 0, _WHOLE, 0)
        starts = tried.astype(np.int32) * len(_GRID)
        errors = [
            (self._misses.take(starts[..., [trial]] + places) * importance).sum(axis=-1)
            for trial in range(len(_TRIED))
        ]
        return np.take_along_axis(tried, np.argmin(errors, axis=0)[..., None], axis=-1)[..., 0].astype(
            np.int8
        )

    def nearest(self, steps: Steps, scales: Bytes) -> Bytes:
        """The nearest bytes that a code gives under these scales."""
        return self._bytes[scales, _places(steps)]

    def encode(self, steps: Steps) -> tuple[Bytes, Bytes]:
        """A matrix's bytes, and each block's scale."""
        blocks = np.pad(steps, [(0, 0), (0, -steps.shape[1] % BLOCK)]).reshape(len(steps), -1, BLOCK)
        scales = self.choose_scales(blocks)
        return self.nearest(blocks, scales[..., None]).reshape(len(steps), -1)[:, : steps.shape[1]], scales

    def codes_of(self, weights: Bytes, scales: Bytes) -> NDArray[np.uint8]:
        """Those that give a matrix's bytes."""
        places = (weights.astype(np.int32) + 128) * _FINENESS
        return self._codes[scales.repeat(BLOCK, axis=1)[:, : weights.shape[1]], places]

    @cached_property
    def _codes(self) -> NDArray[np.uint8]:
        """By scale and place on the grid, as are the next two."""
        return np.asarray(np.abs(self.expanded[:, None, :] - _GRID[:, None]).argmin(axis=2), np.uint8)

    @cached_property
    def _bytes(self) -> Bytes:
        return np.take_along_axis(self.expanded, self._codes, axis=1).astype(np.int8)

    @cached_property
    def _misses(self) -> NDArray[np.float32]:
        return np.square(self._bytes - _GRID, dtype=np.float32)


def _places(steps: Steps) -> NDArray[np.int32]:
    return np.rint((steps + 128) * _FINENESS).clip(0, len(_GRID) - 1).astype(np.int32)


# The first two are by Lloyd's algorithm, on blocks of Student's t with 9 degrees of freedom whose largest
# weight is negative. The last is even: a table would save a fifth of its error, for four LUTs a bit.
EVEN_BITS = 6
CODEBOOKS = {
    4: Codebook([-127, -100, -76, -58, -43, -31, -19, -9, 2, 12, 23, 35, 48, 63, 81, 106]),
    5: Codebook([
        -127, -116, -102, -90, -78, -68, -59, -51, -44, -38, -32, -26, -21, -16, -11, -6,
        -1, 4, 9, 14, 20, 25, 31, 37, 43, 50, 57, 64, 72, 82, 94, 112,
    ]),
    EVEN_BITS: Codebook(range(-126, 128, 4)),
}  # fmt: skip
