"""A design as files that a simulator or a synthesis tool can read."""

from typing import Literal

from utgen_hdl.compiler.design import Design
from utgen_hdl.core import Core
from utgen_hdl.export.verilog import convert
from utgen_hdl.memory.ram import image_file, image_text
from utgen_support.progress import stage

DEFAULT_NAME = "utgen_core"

Weights = Literal["builtin", "loadable"]


def rtl_files(design: Design, name: str = DEFAULT_NAME, weights: Weights = "builtin") -> dict[str, bytes]:
    """The Verilog and, for built-in weights, the memory images."""
    builtin = weights == "builtin"
    with stage("Writing Verilog"):
        sources = convert(Core(design, builtin), name, initial_values=builtin)
    images = design.images if builtin else []
    return {file: text.encode() for file, text in sources.items()} | {
        image_file(name, image.name): image_text(image.words, image.bits) for image in images
    }
