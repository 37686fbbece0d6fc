"""Weights of four bits. Each is a code, which its block's scale turns into a lane's byte."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers.arithmetic import round_shift

CODE_BITS = 4
BLOCK = 32  # weights of a row that share a scale
BLOCK_FRACTION = 5  # A scale is a sign above these bits, which count 32nds from 1.

# By Lloyd's algorithm, on blocks of Student's t with 9 degrees of freedom whose largest weight is negative.
CODEBOOK = np.array([-127, -100, -76, -58, -43, -31, -19, -9, 2, 12, 23, 35, 48, 63, 81, 106])

_WHOLE = 1 << BLOCK_FRACTION
_FACTORS = np.concatenate([np.arange(1, _WHOLE + 1), -np.arange(1, _WHOLE + 1)])
EXPANDED = round_shift(_FACTORS[:, None] * CODEBOOK, BLOCK_FRACTION)  # by scale and code

_FINENESS = 4  # The search takes weights to a quarter of a byte's step.
_GRID = np.arange(-128 * _FINENESS, 128 * _FINENESS + 1) / _FINENESS
# The scales that are tried, over the one that gives the largest weight the largest code.
_TRIED = (0.88, 0.92, 0.96, 1, 1.04, 1.09, -1.12, -1.2)

Bytes = NDArray[np.int8]


@cache
def _search_tables() -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """By scale and place on the grid: the nearest code, and its squared error."""
    misses = np.square(EXPANDED[:, None, :] - _GRID[:, None], dtype=np.float32)
    return misses.argmin(axis=2).astype(np.uint8), misses.min(axis=2)


def encode(steps: NDArray[np.floating]) -> tuple[Bytes, Bytes]:
    """The bytes nearest to a matrix within 128 that codes can give, and each block's scale."""
    nearest, misses = _search_tables()
    blocks = np.pad(steps, [(0, 0), (0, -steps.shape[1] % BLOCK)]).reshape(len(steps), -1, BLOCK)
    places = np.rint((blocks + 128) * _FINENESS).astype(np.int32)
    largest = np.take_along_axis(blocks, np.abs(blocks).argmax(axis=2)[..., None], axis=2)
    factors = largest * np.array(_TRIED) * _WHOLE / CODEBOOK[0]
    tried = (np.clip(np.rint(np.abs(factors)), 1, _WHOLE) - 1 + np.where(factors < 0, _WHOLE, 0)).astype(
        np.int32
    )
    errors = [
        misses.take(tried[..., [trial]] * len(_GRID) + places).sum(axis=2) for trial in range(len(_TRIED))
    ]
    scales = np.take_along_axis(tried, np.argmin(errors, axis=0)[..., None], axis=2)
    weights = EXPANDED[scales, nearest[scales, places]].reshape(len(steps), -1)[:, : steps.shape[1]]
    return weights.astype(np.int8), scales[..., 0].astype(np.int8)


def codes_of(weights: Bytes, scales: Bytes) -> NDArray[np.uint8]:
    """Those that give what `encode` gave."""
    places = (weights.astype(np.int32) + 128) * _FINENESS
    nearest, _ = _search_tables()
    return nearest[scales.repeat(BLOCK, axis=1)[:, : weights.shape[1]], places]
