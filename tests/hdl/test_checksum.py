"""The checksum against its definition, and what the manual says that it always catches."""

import random

import numpy as np
import pytest

from utgen_hdl.isa.checksum import checksums, fold_words

POLYNOMIAL = 0x1_0000_00C5


def remainder(value):
    while value >> 32:
        value ^= POLYNOMIAL << value.bit_length() - 33
    return value


@pytest.mark.parametrize(("size", "count"), [(1, 1), (2, 7), (4, 64), (64, 33), (256, 5)])
def test_it_is_the_remainder_of_a_long_division(size, count):
    draw = random.Random(size)
    words, crc = [draw.randbytes(size) for _ in range(count)], (seed := draw.getrandbits(32))
    for word in words:
        crc <<= 32
        for j, low in enumerate(range(0, size, 4)):
            part = int.from_bytes(word[low : low + 4], "little")
            crc ^= part ^ part << j if j else part
    folded = fold_words(np.frombuffer(b"".join(words), np.uint8).reshape(count, size))
    assert checksums(folded[None], seed).tolist() == [remainder(crc << 32)]


def test_no_two_flipped_bits_cancel_within_256_words_of_64_bytes():
    flips = fold_words(np.packbits(np.eye(512, dtype=np.uint8), axis=1))
    syndromes = [flips]
    for _ in range(255):
        syndromes.append(checksums(syndromes[-1][:, None], 0))
    assert np.all(syndromes) and len(np.unique(syndromes)) == 256 * 512
