"""The file that carries a set of weights to a core: a tag, then the words of a load, all little-endian."""

from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Work
from utgen_hdl.host.loader import load_words
from utgen_hdl.host.profile import fingerprint

IMAGE_TAG = "UTGW"


def image_path(name: str) -> str:
    return f"{name}.bin"


def image_bytes(design: Design) -> bytes:
    return IMAGE_TAG.encode() + load_words(design.images, fingerprint(design)).astype("<u4").tobytes()


def vector_units(design: Design) -> dict[str, float]:
    """What a 1 stands for in the windows a, b and c, once this image is loaded."""
    return {
        work.region.name.lower(): float(work.operation.unit[0])
        for work in design.program.instructions
        if isinstance(work, Work) and work.region is not None and work.operation.unit is not None
    }
