"""The checksum that guards an image, in NumPy and in logic.

It is a CRC-32 with a sparse polynomial, which takes a quarter of the logic of Ethernet's. A word of more than
32 bits is folded first: its part j counts times 1 + x**j, so that no two parts can change places unseen. The
checksum is what brings the CRC's register to 0, as one more word.
"""

from collections.abc import Sequence

import numpy as np
from amaranth import Module, Signal, Value
from numpy.typing import NDArray

BITS = 32
BYTES = BITS // 8
_TAPS = (0, 2, 6, 7)  # of x**32 + x**7 + x**6 + x**2 + 1, which is primitive
POLYNOMIAL = sum(1 << tap for tap in _TAPS)  # without x**32
_WORDS_AT_ONCE = 1 << 14  # so that they stay in the processor's cache

Words = NDArray[np.uint32]


def fold_words(words: NDArray[np.uint8]) -> Words:
    """32 bits for each row of little-endian bytes."""
    folded = np.empty(len(words), np.uint32)
    for start in range(0, len(words), _WORDS_AT_ONCE):
        some = words[start : start + _WORDS_AT_ONCE]
        first, *others = np.pad(some, [(0, 0), (0, -some.shape[1] % BYTES)]).view("<u4").T.copy()
        plain, shifted = first, np.zeros_like(first)
        for part in reversed(others):
            plain ^= part
            shifted ^= part
            shifted = shifted << 1 ^ (shifted >> BITS - 1) * POLYNOMIAL
        folded[start : start + len(some)] = plain ^ shifted
    return folded


def checksums(frames: Words, seed: int) -> Words:
    """One for each row of folded words. Each turn joins neighbours, so a long frame takes few turns."""
    sums, factor = np.pad(frames, [(0, 0), (1, 1)]), POLYNOMIAL
    sums[:, 0] = seed
    while sums.shape[1] > 1:
        sums = np.pad(sums, [(0, 0), (sums.shape[1] % 2, 0)])
        sums = _times(sums[:, ::2], factor) ^ sums[:, 1::2]
        factor = int(_times(np.array([factor], np.uint32), factor)[0])
    return sums[:, 0]


def load_seed(fingerprint: int) -> int:
    """Anything but the fingerprint, or a load that has only just begun would seem sealed."""
    return fingerprint ^ 1


def _times(values: Words, factor: int) -> Words:
    product = np.zeros_like(values)
    for bit in reversed(range(factor.bit_length())):
        product = product << 1 ^ (product >> BITS - 1) * POLYNOMIAL
        if factor >> bit & 1:
            product ^= values
    return product


def fold(m: Module, word: Value) -> Value:
    """The twin of `fold_words`."""
    parts = [word[low : low + BITS] for low in range(0, len(word), BITS)]
    terms = _sum([*parts, *(part.shift_left(j) for j, part in enumerate(parts[1:], start=1))])
    while len(terms) > BITS:
        unreduced = Signal(len(terms))  # Amaranth would copy the sum for each use, in every round.
        m.d.comb += unreduced.eq(terms)
        terms = _reduced(unreduced)
    return terms


def advance(crc: Value, folded: Value) -> Value:
    """The CRC's register after one more word."""
    return _reduced(_reduced(crc.shift_left(BITS))) ^ folded


def _reduced(value: Value) -> Value:
    """With the same remainder, in 25 fewer bits or in `BITS`."""
    return _sum([value[:BITS], *(value[BITS:].shift_left(tap) for tap in _TAPS)])


def _sum(terms: Sequence[Value]) -> Value:
    """As a tree, since synthesis would leave a chain as long as it is."""
    middle = len(terms) // 2
    return _sum(terms[:middle]) ^ _sum(terms[middle:]) if middle else terms[0]
