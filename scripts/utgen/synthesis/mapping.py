"""Running Yosys: from Verilog to a target's cells, and what went badly on the way."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from utgen.synthesis import fanout, hard_registers, xilinx
from utgen.synthesis.deep_rams import map_deep_rams
from utgen.synthesis.targets import TARGETS
from utgen_golden.support.progress import stage
from utgen_hdl.export.netlist import Netlist
from utgen_tb.tools import toolchain

NETLIST_FILE = "netlist.json"
LOG_FILE = "yosys.log"

# Yosys takes a wire between LUTs for 0.3 ns, and so saves area by chains of eight. Routed, it is about 1 ns.
_SHALLOW_LOGIC = 'scratchpad -set abc9.script "+&scorr; &sweep; &dc2; &dch -f -r; &if -W 1000 -D 6500"'

# Mapped with the rest, the program's tables become a knot of five levels that the router must go around.
_FLAT_PROGRAM = (
    "memory_collect w:program_* %m; memory_map w:program_* %m; techmap w:program_* %cie*",
    "abc -lut 4:6 -script +collapse;strash;dch;if;mfs2 w:program_* %cie*",
)

# Flip-flops that lie together must share a reset and an enable, so one that few have is better made of logic.
_SHARED_CONTROLS = (
    "dfflegalize -cell $_DFF_P_ 01 -cell $_DFFE_P?_ 01 -cell $_SDFF_PP?_ r -cell $_SDFFE_PP??_ r "
    "-minsrst 4 -mince 2"
)

# A memory with fewer words or bits than this is as well off in LUTs.
LARGE_DEPTH, LARGE_BITS = 256, 16 * 1024


@dataclass(frozen=True)
class Mapping:
    netlist: Netlist
    warnings: list[str]


Memories = dict[str, tuple[int, int]]


def find_memories(folder: Path, top: str) -> Memories:
    """The depth and width of each RAM of the design that lies in `folder`, by its instance's path."""
    run_yosys(folder, "Finding the memories", [read_sources(folder, top), "flatten; dump -o memories.il m:*"])
    # In Yosys 0.71 the name stands in a comment, after a number.
    found = re.findall(
        r"memory (?:width (\d+) )?size (\d+) .*?\\(\S+)\.ram_words", (folder / "memories.il").read_text()
    )
    return {path: (int(depth), int(width or 1)) for width, depth, path in found}


def sources_in(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("*.v"))


def read_sources(folder: Path, top: str) -> str:
    return f"read_verilog -defer {' '.join(sources_in(folder))}; hierarchy -check -top {top}"


def map_to_cells(folder: Path, top: str, target: str, *, plain: bool = False) -> Mapping:
    """Synthesize the Verilog that lies in `folder`, and leave the netlist and the log there.

    A `plain` netlist is Yosys's own, without what utgen does to one for an ECP5 or for Xilinx's parts.
    """
    rams = find_memories(folder, top)
    if target == "ecp5" and not plain:
        log, netlist = _map_for_ecp5(folder, top, rams)
    elif target in ("xilinx", "ultrascale") and not plain:
        log, netlist = _map_for_xilinx(folder, top, target)
    else:
        script = [*_flatten(folder, top), TARGETS[target].script.format(top=top)]
        log, netlist = _map(folder, top, f"Synthesizing for {target}", script)
    (folder / LOG_FILE).write_text(log, encoding="utf-8")
    warnings = _memories_in_logic(log, top, rams)
    warnings += _wide_products(folder / "products.json", top, TARGETS[target].dsp_operand_bits)
    return Mapping(netlist, warnings)


def _flatten(folder: Path, top: str, *for_each_module: str) -> list[str]:
    return [
        f"{read_sources(folder, top)}; proc",
        # Of a net's many names, a critical path is best told in those of its registers.
        "setattr -set register 1 t:$dff %co:+[Q] w:* %i",
        # ABC9 confuses an array's element `x[0]` with bit 0 of `x`, and crashes.
        "rename -hide w:*]",
        *for_each_module,
        "flatten; opt_expr; opt_clean; wreduce; json -o products.json t:$mul",
    ]


def _map(folder: Path, top: str, description: str, commands: list[str]) -> tuple[str, Netlist]:
    log = run_yosys(folder, description, [*commands, f"check -assert; write_json {NETLIST_FILE}"])
    return log, Netlist(folder / NETLIST_FILE, top)


def _map_for_xilinx(folder: Path, top: str, target: str) -> tuple[str, Netlist]:
    commands = [*_flatten(folder, top, *xilinx.WHOLE_TABLES), *xilinx.commands(folder, top, target)]
    log, netlist = _map(folder, top, f"Synthesizing for {target}", commands)
    xilinx.pack_output_registers(netlist)
    if target == "ultrascale":
        xilinx.retarget_dsps(netlist)
    netlist.write(folder / NETLIST_FILE)
    return log, netlist


def _map_for_ecp5(folder: Path, top: str, rams: Memories) -> tuple[str, Netlist]:
    synthesize = TARGETS["ecp5"].script.format(top=top)
    first_log = run_yosys(
        folder,
        "Synthesizing for ecp5: memories and multipliers",
        [
            *_flatten(folder, top, *_FLAT_PROGRAM),
            f"{synthesize} -run :coarse",
            f"{synthesize} -run map_cells:check",  # So that the program's LUTs stay as they are.
            f"{synthesize} -run coarse:map_ram",
            *map_deep_rams(folder, (depth for depth, _ in rams.values())),
            f"{synthesize} -run map_ram:map_ffram",
            hard_registers.PREPARE,
            f"json -o coarse.json {top}",
        ],
    )
    coarse = Netlist(folder / "coarse.json", top)
    hard_registers.pack_hard_registers(coarse)
    coarse.write(folder / "coarse.json")
    # A second Yosys would number its new cells from 1 again, and could meet a name that the first gave.
    (folder / "numbering.il").write_text("autoidx 100000000\n")
    resume = [
        "read_rtlil numbering.il; read_json coarse.json",
        f"{synthesize} -run :coarse",
        "opt_clean; opt_dff",
        f"{synthesize} -run map_ffram:map_ffs",
        _SHARED_CONTROLS,
        _SHALLOW_LOGIC,
        f"{synthesize} -run map_ffs:",
    ]
    log, netlist = _map(folder, top, "Synthesizing for ecp5: logic", resume)
    fanout.copy_busy_drivers(netlist)
    netlist.write(folder / NETLIST_FILE)
    return first_log + log, netlist


def run_yosys(folder: Path, description: str, commands: list[str]) -> str:
    yosys = toolchain.find("yosys")
    with stage(description) as current:

        def follow(line: str) -> None:
            if match := re.match(r"\d+\.\d+\. Executing (\w+) pass", line):
                current.note = match[1].lower()

        return toolchain.check([yosys.path, "-p", "; ".join(commands)], folder, follow=follow)


def _memories_in_logic(log: str, top: str, rams: Memories) -> list[str]:
    homes = dict.fromkeys(
        re.findall(rf"^using FF mapping for memory {top}\.(\S+)\.ram_words", log, re.M), "logic"
    )
    for path, cell in re.findall(rf"^mapping memory {top}\.(\S+)\.ram_words via (\S+)", log, re.M):
        if "DPR16X4" in cell or "LUTRAM" in cell:
            homes[path] = "LUT RAM"
    warnings = []
    for path, home in homes.items():
        depth, width = rams[path]
        if depth >= LARGE_DEPTH and depth * width >= LARGE_BITS:
            warnings.append(f"The memory {path}, {depth} words of {width} bits, is in {home}, not block RAM.")
    return warnings


def _wide_products(path: Path, top: str, limits: tuple[int, int] | None) -> list[str]:
    if limits is None:
        return []
    warnings = []
    for cell in json.loads(path.read_bytes())["modules"].get(top, {"cells": {}})["cells"].values():
        wide, narrow = sorted((len(cell["connections"][port]) for port in "AB"), reverse=True)
        if wide > limits[0] or narrow > limits[1]:
            place = cell["attributes"]["src"].split("|")[-1].rpartition("-")[0].rpartition(".")[0]
            warnings.append(f"The product of {wide} x {narrow} bits at {place} takes more than one DSP.")
    return warnings
