"""The fixed tables that tell positions and steps apart."""

import numpy as np
from numpy.typing import NDArray

from utgen_golden.model.options import RelativeOptions, RotaryOptions
from utgen_golden.model.weights import Array, Rotary
from utgen_golden.support.errors import InputError


def sinusoids(count: int, width: int) -> Array:
    """The coordinate signal for n = 1 .. count: element 2j is a sine and element 2j + 1 its cosine."""
    element = np.arange(width)
    angles = np.arange(1, count + 1)[:, None] / 10000 ** (element // 2 * 2 / width)
    return np.where(element % 2 == 0, np.sin(angles), np.cos(angles))


def rotary_of(count: int, head_size: int, options: RotaryOptions) -> Rotary:
    size = options.size or head_size
    if size > head_size:
        raise InputError(f"rotary.size = {size} exceeds the head size, {head_size}")
    if options.pair_factors is not None and len(options.pair_factors) != size // 2:
        raise InputError(f"rotary.pair_factors has {len(options.pair_factors)} numbers for {size // 2} pairs")
    elements = np.arange(size)
    pairs = elements.reshape(-1, 2) if options.pairs == "adjacent" else elements.reshape(2, -1).T
    return Rotary(pairs, rotary_angles(count, size, options), options.amplitude or 1.0)


def rotary_angles(count: int, size: int, rotary: RotaryOptions) -> Array:
    """[positions from 0, pairs] (Su et al., arXiv 2104.09864)."""
    frequencies = rotary.base ** (-np.arange(0, size, 2) / size) / np.array(rotary.pair_factors or 1)
    kept: Array | float = 0.0  # the share of each frequency that scaling leaves alone
    if rotary.scaling == "llama3":
        turns = rotary.original_length * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rotary.low_frequency_factor, rotary.high_frequency_factor], [0, 1])
    return np.outer(np.arange(count), frequencies * (kept + (1 - kept) / rotary.factor))


def distance_buckets(count: int, relative: RelativeOptions, *, causal: bool) -> NDArray[np.int64]:
    """T5's bucket for each key - query from 1 - count to count - 1.

    Near distances have a bucket each, and far ones share buckets that widen geometrically. Where later keys
    are seen, they have the upper half of the buckets.
    """
    offset = np.arange(1 - count, count)
    each_way = relative.buckets if causal else relative.buckets // 2
    distance = np.maximum(-offset, 0) if causal else np.abs(offset)
    near = each_way // 2
    reach = np.log(np.maximum(distance, near) / near) / np.log(relative.max_distance / near)
    far = near + (reach * (each_way - near) + 1e-9).astype(np.int64)  # An exact edge must not round down.
    bucket = np.where(distance < near, distance, np.minimum(far, each_way - 1))
    return bucket if causal else np.where(offset > 0, bucket + each_way, bucket)
