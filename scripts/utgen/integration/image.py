"""The file that carries a set of weights to a core: a tag, then the words of a load, all little-endian."""

from utgen_hdl.compiler.design import Design
from utgen_hdl.host.loader import load_words
from utgen_hdl.ports import Region

IMAGE_TAG = "UTGW"


def image_path(name: str) -> str:
    return f"{name}.bin"


def image_bytes(design: Design) -> bytes:
    words = load_words(design.images, design.executable.fingerprint)
    return IMAGE_TAG.encode() + words.astype("<u4", copy=False).data


def vector_units(design: Design) -> dict[str, float]:
    """What a 1 stands for in the windows a, b and c, once this image is loaded."""
    shown = zip(Region, design.model.program.shown, strict=False)
    return {region.name.lower(): design.model.unit(value) for region, value in shown if value is not None}
