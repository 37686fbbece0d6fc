"""What a host copies to the base of external memory."""

import zlib

import numpy as np
from numpy.typing import NDArray

from utgen_golden.numbers import SHIFT_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.frames import all_frames, closing_address
from utgen_hdl.compiler.image_header import loaded_words
from utgen_hdl.compiler.images import Image
from utgen_hdl.isa.addresses import RINGS, Memory
from utgen_hdl.isa.checksum import checksums, fold_words


def flat_image(design: Design) -> NDArray[np.uint8]:
    """Every word is little-endian. A program with no frames has an image with no checksums."""
    window, fingerprint = design.window, design.executable.fingerprint
    assert window is not None
    flat = np.zeros(window.image_bytes, np.uint8)
    flat.view("<u4")[[0, -1]] = fingerprint
    if design.capacity:
        loaded = loaded_words(design)
        flat.view("<u4")[: len(loaded)] = loaded
    folded = {}
    for table in design.images:
        memory = Memory(table.name)
        start, size = window.starts[memory], design.config.word_bytes[memory]
        section = flat[start : start + table.depth * size].reshape(-1, size)
        section[:, : table.width // 8] = _bytes(table)
        folded[memory] = fold_words(section)

    digest = zlib.crc32(flat.data)  # In every checksum, so that no two images agree on any frame.
    for frames in all_frames(design):
        memory, variant = RINGS[frames.port], closing_address(design, frames).variant
        first = window.starts[memory] // design.config.word_bytes[memory]
        for offsets, ends in zip(frames.offsets, frames.ends, strict=True):
            words = folded[memory][offsets[:, None] + (frames.words - first)]
            places = window.checksums[memory].word(ends, variant)
            flat.view("<u4")[places] = checksums(words, fingerprint) ^ digest
    return flat


def _bytes(table: Image) -> NDArray[np.uint8]:
    if Memory(table.name) is Memory.CONSTANTS:
        shift, epsilon = table.words.astype(np.int64).T
        return (shift % (1 << SHIFT_BITS) | epsilon << SHIFT_BITS).astype("<u4")[:, None].view(np.uint8)
    return table.words.astype(f"<i{table.width // table.words.shape[1] // 8}", copy=False).view(np.uint8)
