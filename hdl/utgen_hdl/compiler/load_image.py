"""What a host loads into a core whose memories are on chip."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.images import Image
from utgen_hdl.compiler.ram_images import image_bytes
from utgen_hdl.isa import checksum
from utgen_hdl.isa.geometry import ceiling


def load_words(design: Design) -> NDArray[np.uint32]:
    executable = design.executable
    return sealed(ram_words(design.images), executable.fingerprint, has_checksum=executable.has_checksums)


def ram_words(images: Sequence[Image]) -> NDArray[np.uint32]:
    """Every RAM word in 32-bit parts, highest first."""
    words = np.empty(sum(image.depth * ceiling(image.width, 32) for image in images), np.uint32)
    at = 0
    for image in images:
        for block in image_bytes(image.words, image.bits):
            parts = np.pad(block, [(0, 0), (-block.shape[1] % 4, 0)]).view(">u4").ravel()
            words[at : at + len(parts)] = parts
            at += len(parts)
    return words


def sealed(words: NDArray[np.uint32], fingerprint: int, *, has_checksum: bool = True) -> NDArray[np.uint32]:
    """The fingerprint, the words, their checksum, and the fingerprint again."""
    seal = np.array([fingerprint], np.uint32)
    checksums = (
        checksum.checksums(words[None], checksum.load_seed(fingerprint)) if has_checksum else words[:0]
    )
    return np.concatenate([seal, words, checksums, seal])
