"""Fills the templates from the actual core."""

import re
from collections.abc import Collection, Mapping, Sequence

import jinja2
from amaranth import Shape
from amaranth.lib import wiring

from utgen.integration.image import IMAGE_TAG, image_contents, image_path, vector_scales
from utgen.integration.symbols import symbols_text
from utgen.integration.vectors import VECTORS_TAG, probe, samples, vectors_path, vectors_text
from utgen_golden.model.options import FRAMES_A_POSITION, MAX_LENGTH, MAX_STEPS
from utgen_golden.model.settings import EVERY_SAMPLER
from utgen_golden.model.sources import FRAME_UNIT
from utgen_golden.reference.model import Model
from utgen_golden.support.large import Contents
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.image_header import header_values
from utgen_hdl.config import FRAMES_FOLLOW, Config
from utgen_hdl.export.rams import PACKED, ULTRA, ULTRA_DEPTH
from utgen_hdl.export.verilog import RamModule
from utgen_hdl.isa import checksum, header
from utgen_hdl.isa.listing import listing
from utgen_hdl.memory_port import OUTSTANDING, PAGE_BYTES
from utgen_hdl.perf.estimate import Workload, replay
from utgen_hdl.perf.memory_timing import LATENCY
from utgen_hdl.rtl.core import RESET_PORTS, Reset, core_ports, memory_parameters
from utgen_hdl.rtl.host import axi_lite, registers
from utgen_hdl.rtl.memory.ram import image_file
from utgen_hdl.rtl.ports import RESET_CYCLES, Fault, Refusal
from utgen_tb.dram.model import memory_nets, model_text

WRONG_IMAGE, SATURATED = 7, 16  # Of the driver's results, these are the same numbers for every core.

_MOST_REPLAYED = 4096  # positions

# Each template, and the file that it becomes.
_FILES = {
    "datasheet.md": "DATASHEET.md",
    "files.f": "{}.f",
    "fusesoc.core": "{}.core",
    "constraints.sdc": "{}.sdc",
    "vivado.tcl": "{}_vivado.tcl",
    "litex.py": "{}_litex.py",
    "driver.h": "driver/{}.h",
    "driver.c": "driver/{}.c",
    "testbench.v": "testbench/{}_testbench.v",
}


def integration_files(
    design: Design,
    model: Model,
    name: str,
    builtin: bool,
    reset: Reset,
    rtl: Collection[str],
    rams: Sequence[RamModule],
    inputs: Sequence[Sequence[int]],
    check: Mapping[str, object],
    cost: Mapping[str, float] | None = None,
) -> dict[str, Contents]:
    """The contents of each file, by its path in the core's folder.

    `rtl` has the paths there of the Verilog, the images and the lint waivers. `inputs` are sample ids, and
    `check` is how near the core is to the float model, and `cost` a token's cycles, as `core.json` has them.
    """
    runs = samples(design, inputs)
    image = image_contents(design)
    builtin = builtin and design.window is None
    paths = {template: path.format(name) for template, path in _FILES.items()}
    paths |= {"image": image_path(name), "vectors": vectors_path(name), "listing": f"{name}.lst"}
    paths["symbols.c"] = f"driver/{name}_symbols.c"
    paths["memory"] = f"testbench/{name}_memory.v"
    facts = {
        "name": name,
        "NAME": name.upper(),
        "builtin": builtin,
        "reset": reset,
        "reset_port": RESET_PORTS[reset],
        "paths": paths,
        "samples": runs,
        "probe": probe(design, inputs) if builtin else None,
        "rams": rams,
        "check": check,
        "cost": cost,
        "turn_ends": _turn_ends(model, design),
        "image_bytes": len(image),
        **_design_facts(design),
        **_rtl_facts(rtl),
    }
    files = {paths[template]: _TEMPLATES.get_template(f"{template}.j2").render(facts) for template in _FILES}
    files[paths["symbols.c"]] = symbols_text(model, name)
    files[paths["vectors"]] = vectors_text(design, runs)
    files[paths["listing"]] = listing(design.executable.instructions)
    if design.window is not None:
        files[paths["memory"]] = model_text().replace("module axi_memory", f"module {name}_memory")
    return {**{path: text.encode() for path, text in files.items()}, paths["image"]: image}


def _design_facts(design: Design) -> dict[str, object]:
    config = design.config
    return {
        "design": design,
        "model": design.model,
        "options": design.model.options,
        "config": config,
        "window": design.window,
        "capacity": design.capacity,
        "header": {name: word for word, name in enumerate(header_values(design))}
        if design.capacity
        else None,
        "has_ring": config.reply_ring < config.machine.decoder.max_length,  # that a reply can go round
        "ports": _ports(config),
        "languages": _languages(design),
        "beat_type": f"uint{config.id_bits}_t",
        "input_type": "int16_t" if design.host_encoder else f"uint{config.id_bits}_t",
        "register_map": registers.register_map(config),
        "reset_values": registers.reset_values(config),
        "longest_cycles": _longest_cycles(design),
        "is_longest_a_bound": _is_too_long_to_replay(design) or config.guesses > 0,
        "vector_scales": vector_scales(design),
    }


def _turn_ends(model: Model, design: Design) -> list[int]:
    """The ids that end a turn of a chat, and at which the core does not stop."""
    if model.encoder:
        return []
    return [
        id_ for id_ in model.for_chat().options.decoder.ends if id_ not in design.model.options.decoder.ends
    ]


def _languages(design: Design) -> dict[str, int]:
    """Those whose codes can be part of a name in C."""
    languages = speech.languages if (speech := design.model.options.speech) else {}
    return {code: id_ for code, id_ in languages.items() if re.fullmatch("[a-z]+", code)}


def _is_too_long_to_replay(design: Design) -> bool:
    return design.model.encoder is None and design.max_length > _MOST_REPLAYED


def _longest_cycles(design: Design) -> int:
    """No guess costs more than a real position and its early logits, which are less than another."""
    return (1 + 2 * design.config.guesses) * _longest_without_guesses(design)


def _longest_without_guesses(design: Design) -> int:
    """A very long reply is bounded by as many tokens as its last."""
    if _is_too_long_to_replay(design):
        last = Workload([], [design.max_steps], kept=design.max_length - 1)
        return design.max_length * replay(design, last, EVERY_SAMPLER).cycles
    longest = Workload.uniform(design.model, length=MAX_LENGTH, tokens=MAX_LENGTH, steps=MAX_STEPS)
    return replay(design, longest, EVERY_SAMPLER).cycles


def _rtl_facts(rtl: Collection[str]) -> dict[str, object]:
    def with_suffix(suffix: str) -> list[str]:
        return sorted(path for path in rtl if path.endswith(suffix))

    return {
        "sources": with_suffix(".v"),
        "images": with_suffix(".hex"),
        "waivers": with_suffix(".vlt"),
    }


def _ports(config: Config) -> list[dict[str, object]]:
    """All but the clock and the reset."""
    signature = core_ports(config.id_bits, "high", config.window.port if config.window else None)
    return [
        {"name": "_".join(path), "input": member.flow == wiring.In, "width": Shape.cast(member.shape).width}
        for path, member in signature.members.flatten()
        if member.is_port and path not in (("clk",), ("rst",))
    ]


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("utgen.integration"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"grouped": "{:,}".format, "hex": "0x{:X}".format}
_TEMPLATES.globals |= {
    "image_file": image_file,
    "registers": registers,
    "axi_lite": axi_lite,
    "Refusal": Refusal,
    "Fault": Fault,
    "isa": header,
    "POLYNOMIAL": checksum.POLYNOMIAL,
    "LATENCY": LATENCY,
    "memory_parameters": memory_parameters,
    "memory_nets": memory_nets,
    "OUTSTANDING": OUTSTANDING,
    "PACKED": PACKED,
    "ULTRA": ULTRA,
    "ULTRA_DEPTH": ULTRA_DEPTH,
    "PAGE_BYTES": PAGE_BYTES,
    "RESET_CYCLES": RESET_CYCLES,
    "SATURATED": SATURATED,
    "FRAME_UNIT": FRAME_UNIT,
    "FRAMES_A_POSITION": FRAMES_A_POSITION,
    "FRAMES_FOLLOW": FRAMES_FOLLOW,
    "IMAGE_TAG": IMAGE_TAG,
    "VECTORS_TAG": VECTORS_TAG,
}
