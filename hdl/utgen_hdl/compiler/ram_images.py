"""A RAM's contents as bytes, and as text for `$readmemh`."""

import binascii
import io
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from utgen_hdl.isa.geometry import ceiling

_FIELDS_AT_ONCE = 1 << 20


def image_text(words: ArrayLike, bits: int | Sequence[int]) -> bytes:
    """The `$readmemh` text of an array with a row for each word and a column for each of its fields.

    `bits` is the width of every field, or of each. Field 0 takes the lowest bits, and a negative value is
    stored in two's complement. A field wider than 63 bits needs a list of Python's integers.
    """
    fields, widths = _fields(words, bits)
    digits, text = ceiling(sum(widths), 4), io.BytesIO()
    for block in _word_bytes(fields, widths):
        lines = np.full((len(block), digits + 1), ord("\n"), np.uint8)
        lines[:, :-1] = np.frombuffer(binascii.hexlify(block.data), np.uint8).reshape(len(block), -1)[
            :, -digits:
        ]
        text.write(lines.data)
    return text.getvalue()


def image_bytes(words: ArrayLike, bits: int | Sequence[int]) -> Iterator[NDArray[np.uint8]]:
    """The same words, some at a time: a row of bytes for each, with the highest first."""
    return _word_bytes(*_fields(words, bits))


def _fields(words: ArrayLike, bits: int | Sequence[int]) -> tuple[np.ndarray, list[int]]:
    fields = np.asarray(words, None if isinstance(words, np.ndarray) else object)
    fields = fields.reshape(len(fields), -1)
    widths = np.broadcast_to(bits, fields.shape[1]).tolist()
    for least, most, width in zip(fields.min(axis=0), fields.max(axis=0), widths, strict=True):
        if not -(1 << width >> 1) <= int(least) <= int(most) < 1 << width:
            raise ValueError(f"Values from {least} to {most} do not fit {width} bits")
    return fields, widths


def _word_bytes(fields: np.ndarray, widths: list[int]) -> Iterator[NDArray[np.uint8]]:
    step = ceiling(_FIELDS_AT_ONCE, len(widths))
    for block in (fields[first : first + step] for first in range(0, len(fields), step)):
        if set(widths) in ({8}, {16}, {32}):  # All the large memories, for which bits would be too slow.
            yield block[:, ::-1].astype(np.int64).astype(f">u{widths[0] // 8}", "C").view(np.uint8)
        else:
            planes = [
                column >> bit & 1
                for column, width in zip(block.T, widths, strict=True)
                for bit in range(width)
            ]
            yield np.packbits(np.array(planes, np.uint8).T, axis=1, bitorder="little")[:, ::-1].copy()
