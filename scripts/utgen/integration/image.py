"""The file that carries a set of weights to a core.

It has a tag and then the words of a load, all little-endian. For external memory it is a flat copy of that.
"""

from utgen_golden.support.large import Contents
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.images import SEAL_BYTES
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.isa.codes import Region

IMAGE_TAG = "UTGW"


def image_path(name: str) -> str:
    return f"{name}.bin"


def image_bytes(design: Design) -> bytes:
    return bytes(image_contents(design))


def image_contents(design: Design) -> Contents:
    """A large one is not held in memory."""
    if design.window is not None:
        flat = flat_image(design)
        # In the padding after the seal, where it tells `pack` that a file is one that it may replace.
        flat[SEAL_BYTES:][: len(IMAGE_TAG)] = list(IMAGE_TAG.encode())
        return flat
    words = load_words(design)
    return IMAGE_TAG.encode() + words.astype("<u4", copy=False).data


def vector_scales(design: Design) -> dict[str, float]:
    """What a 1 stands for in the windows a, b and c, once this image is loaded."""
    if design.model.answer:
        return {Region.C.name.lower(): design.model.answer_scale}
    shown = zip(Region, design.model.program.shown, strict=False)
    return {region.name.lower(): design.model.scale(value) for region, value in shown if value is not None}
