"""A design as files that a simulator or a synthesis tool can read."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from utgen_golden.support.progress import stage
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.ram_images import image_text
from utgen_hdl.export.attributes import port_attributes
from utgen_hdl.export.verilog import RamModule, export
from utgen_hdl.rtl.core import Core, Reset, memory_parameters
from utgen_hdl.rtl.memory.ram import ASIC, image_file

DEFAULT_NAME = "utgen_core"

Weights = Literal["builtin", "loadable"]


@dataclass(frozen=True)
class Rtl:
    """`files` has the Verilog and, for built-in weights, the memory images. `rtlil` is its source."""

    files: dict[str, bytes]
    rams: list[RamModule]
    rtlil: dict[str, str]


def core_rtl(
    design: Design,
    name: str = DEFAULT_NAME,
    weights: Weights = "builtin",
    reset: Reset = "high",
    *,
    asic: bool = False,
) -> Rtl:
    """An `asic` has no initial contents, so its weights are loadable."""
    builtin = weights == "builtin" and not (asic and design.window is None)
    initialised = builtin and design.window is None
    port = design.window.port if design.window else None
    with stage("Writing Verilog"):
        verilog = export(
            Core(design.config, builtin, reset),
            name,
            initial_values=initialised,
            platform=ASIC if asic else None,
            attributes=partial(port_attributes, memory=port),
            parameters=memory_parameters(port) if port else (),
        )
    files = {file: text.encode() for file, text in verilog.files.items()}
    for image in design.images if initialised else []:
        files[image_file(name, image.name)] = image_text(image.words, image.bits)
    return Rtl(files, verilog.rams, verilog.rtlil)


def rtl_files(design: Design, name: str = DEFAULT_NAME, weights: Weights = "builtin") -> dict[str, bytes]:
    return core_rtl(design, name, weights).files
