"""`utgen.board`: from a model to a bitstream for the ULX3S-85F, with open tools."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from utgen.cores.choices import LaneChoices, takes_choices
from utgen.cores.subject import ModelLike, Subject
from utgen.synthesis import mapping, routing
from utgen_golden.reference.model import Model
from utgen_hdl.board import ulx3s
from utgen_hdl.board.terminal import keyboard
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.export.verilog import convert
from utgen_hdl.geometry import ceiling
from utgen_support import toolchain
from utgen_support.errors import InputError
from utgen_support.output import PathLike, replace_folder, require_replaceable_folder
from utgen_support.progress import stage

TOP = "ulx3s"
DEFAULT_LANES = 16  # A person cannot tell these from more, and they route much sooner.

_CONSTRAINTS, _ROUTED, _BITSTREAM = f"{TOP}.lpf", f"{TOP}.config", f"{TOP}.bit"


@dataclass(frozen=True)
class Board:
    """There is no `bitstream`, and nothing is written, if `fmax_mhz` falls short of `clock_mhz`."""

    bitstream: Path | None
    lanes: int
    fmax_mhz: float
    clock_mhz: int = ulx3s.CLOCK_HZ // 10**6
    baud: int = ulx3s.BAUD
    revision: str = "3.0"


@takes_choices()
def board(
    model: ModelLike,
    output: PathLike,
    *,
    seed: int = 0,
    revision: ulx3s.Revision = "3.0",
    **choices: Unpack[LaneChoices],
) -> Board:
    """Put a model behind the board's serial port. `output` gets the bitstream, its sources and the logs.

    `revision` is the one printed on the board.
    """
    if revision not in ulx3s.REVISIONS:
        raise InputError(f"revision is {revision!r}; give {' or '.join(map(repr, ulx3s.REVISIONS))}")
    require_replaceable_folder(output, "board")
    pack_command = routing.yowasp("ecppack")
    subject = Subject(model, memory="chip", **choices)
    keyboard(subject.model)  # Refuses, before any long work, a model that cannot be typed to.
    design = subject.new_design(choices["lanes"] or (None if subject.core else DEFAULT_LANES), "chip")
    blocks = ceiling(sum(memory.bits for memory in design.memories), routing.BLOCK_RAM_BITS)
    routing.LARGEST.require_fit({"DSPs": design.multipliers, "block RAMs": blocks})
    files = board_files(design, subject.model, revision)

    with toolchain.scratch(files) as folder:
        netlist = mapping.map_to_cells(folder, TOP, "ecp5").netlist
        options = [*ulx3s.DEVICE, "--lpf", _CONSTRAINTS, "--textcfg", _ROUTED]
        fmax_mhz = routing.place_and_route(netlist, folder, options, seed).fmax_mhz
        if fmax_mhz * 1e6 < ulx3s.CLOCK_HZ:
            return Board(None, design.geometry.lanes, fmax_mhz, revision=revision)
        with stage("Packing the bitstream"):
            toolchain.check([*pack_command, "--compress", _ROUTED, _BITSTREAM], folder)
        with replace_folder(output, "board") as staging:
            (staging / "rtl").mkdir()
            for file in files:
                shutil.copy(folder / file, staging / "rtl")
            for file in (_BITSTREAM, mapping.LOG_FILE, routing.LOG_FILE):
                shutil.copy(folder / file, staging)
    return Board(Path(output, _BITSTREAM), design.geometry.lanes, fmax_mhz, revision=revision)


def board_files(design: Design, model: Model, revision: ulx3s.Revision = "3.0") -> dict[str, bytes]:
    """The core just as `generate` writes it, the top around it, and the pins."""
    around = convert(ulx3s.Ulx3s(DEFAULT_NAME, model), TOP) | {_CONSTRAINTS: ulx3s.constraints(revision)}
    return rtl_files(design) | {file: text.encode() for file, text in around.items()}
