"""What a host copies to the base of external memory."""

import zlib

import numpy as np

from utgen_golden.ir.values import Numeric
from utgen_golden.numbers import SHIFT_BITS
from utgen_golden.support.large import Bytes, make_room, pieces, zeros
from utgen_golden.support.progress import Stage, stage
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.frames import all_frames, closing_address
from utgen_hdl.compiler.image_header import loaded_words
from utgen_hdl.compiler.images import contents
from utgen_hdl.isa.addresses import RINGS, Memory
from utgen_hdl.isa.checksum import checksums, fold_words
from utgen_hdl.memory_port import field_bits

_WORDS_AT_ONCE = 1 << 20


def flat_image(design: Design) -> Bytes:
    """Every word is little-endian. A program with no frames has an image with no checksums."""
    window, fingerprint = design.window, design.executable.fingerprint
    assert window is not None
    flat = zeros(window.image_bytes)
    flat.view("<u4")[[0, -1]] = fingerprint
    if design.capacity:
        loaded = loaded_words(design)
        flat.view("<u4")[: len(loaded)] = loaded
    bits = field_bits(design.geometry, design.model.formats)
    with stage("Packing the image", 2 * len(flat)) as progress:
        for memory, address, words in contents(design.model, design.executable, design.geometry):
            rows = _bytes(memory, words, bits[memory][0])
            _section(design, flat, memory)[address : address + len(rows), : rows.shape[1]] = rows
            progress.done += rows.size
        _add_checksums(design, flat, progress)
    return flat


def _section(design: Design, flat: Bytes, memory: Memory) -> Bytes:
    """[words, bytes]."""
    assert design.window is not None
    start, size = design.window.starts[memory], design.config.word_bytes[memory]
    return flat[start : start + design.executable.depths[memory] * size].reshape(-1, size)


def _add_checksums(design: Design, flat: Bytes, progress: Stage) -> None:
    window, fingerprint = design.window, design.executable.fingerprint
    assert window is not None
    digest = 0  # In every checksum, so that no two images agree on any frame.
    for piece in pieces(flat):
        digest = zlib.crc32(piece, digest)
    for frames in all_frames(design):
        memory, variant = RINGS[frames.port], closing_address(design, frames).variant
        section = _section(design, flat, memory)
        words = frames.words - window.starts[memory] // section.shape[1]
        every, step = frames.offsets.ravel(), max(1, _WORDS_AT_ONCE // len(words))
        for offsets in (every[first : first + step] for first in range(0, len(every), step)):
            make_room(size := len(offsets) * len(words) * section.shape[1])
            folded = fold_words(section.take((offsets[:, None] + words).ravel(), axis=0))
            places = window.checksums[memory].word(frames.words[-1] + offsets, variant)
            flat.view("<u4")[places] = checksums(folded.reshape(len(offsets), -1), fingerprint) ^ digest
            progress.done = min(progress.done + size, 2 * len(flat))


def _bytes(memory: Memory, words: Numeric, bits: int) -> Bytes:
    if memory is Memory.CONSTANTS:
        shift, epsilon = words.astype(np.int64).T
        return (shift % (1 << SHIFT_BITS) | epsilon << SHIFT_BITS).astype("<u4")[:, None].view(np.uint8)
    return np.ascontiguousarray(words, f"<i{bits // 8}").view(np.uint8)
