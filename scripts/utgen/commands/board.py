"""`utgen.board`: from a model to a bitstream for a ULX3S or an ECPIX-5, with open tools."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack

from utgen.choices import LaneChoices, takes_choices
from utgen.commands.generate import generate
from utgen.cores.subject import ModelLike, Subject
from utgen.store.folder import read_core
from utgen.synthesis import mapping, routing
from utgen.synthesis.targets import DEFAULT_SEED
from utgen.system import bitstream, plan
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import RECORD, PathLike, replace_folder, require_replaceable_folder
from utgen_golden.support.progress import stage
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.export.verilog import convert
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.rtl.board import ulx3s
from utgen_hdl.rtl.board.terminal import keyboard
from utgen_tb.tools import toolchain

TOP = "ulx3s"
DEFAULT_LANES = 16  # A person cannot tell these from more, and they route much sooner.


@dataclass(frozen=True)
class Board:
    """There is no `bitstream`, and nothing is written, if `fmax_mhz` falls short of `clock_mhz`."""

    bitstream: Path | None
    lanes: int
    fmax_mhz: float
    clock_mhz: int = ulx3s.CLOCK_HZ // 10**6
    baud: int = ulx3s.BAUD
    revision: str | None = "3.0"
    board: str = TOP


@takes_choices()
def board(
    model: ModelLike,
    output: PathLike,
    *,
    seed: int = DEFAULT_SEED,
    revision: ulx3s.Revision = "3.0",
    board: Literal["ulx3s", "ecpix5"] | None = None,
    **choices: Unpack[LaneChoices],
) -> Board:
    """Put a model behind a board's serial port. `output` gets the bitstream, its sources and the logs.

    The ULX3S keeps the weights on chip, and `revision` is the one printed on it. The ECPIX-5 keeps them in
    its DRAM, and is the default for a published model and for a core with external memory.
    """
    if revision not in ulx3s.REVISIONS:
        raise InputError(f"--revision is {revision!r}; give {' or '.join(map(repr, ulx3s.REVISIONS))}")
    if board not in (None, TOP, plan.TOP):
        raise InputError(f"--board is {board!r:.60}; give {TOP!r} or {plan.TOP!r}")
    require_replaceable_folder(output, "board")
    routing.yowasp("ecppack")  # Refuses before any long work.
    if board == plan.TOP or (board is None and Subject(model, download=False, **choices).port):
        return _ecpix5(model, Path(output), seed, choices)
    return _ulx3s(model, Path(output), seed, revision, choices)


def _ulx3s(
    model: ModelLike, output: Path, seed: int, revision: ulx3s.Revision, choices: LaneChoices
) -> Board:
    subject = Subject(model, memory="chip", **choices)
    subject.model.require_computed_settings()
    keyboard(subject.model)  # Refuses, before any long work, a model that cannot be typed to.
    design = subject.new_design(choices["lanes"] or (None if subject.core else DEFAULT_LANES), "chip")
    _require_fit(design, routing.LARGEST)
    files = board_files(design, subject.model, revision)
    with toolchain.scratch(files) as folder:
        netlist = mapping.map_to_cells(folder, TOP, "ecp5").netlist
        fmax_mhz = routing.place_and_route(netlist, folder, [*ulx3s.DEVICE, *_files_of(TOP)], seed).fmax_mhz
        written = _write(folder, TOP, files, output) if fmax_mhz * 1e6 >= ulx3s.CLOCK_HZ else None
    return Board(written, design.geometry.lanes, fmax_mhz, revision=revision)


def _ecpix5(model: ModelLike, output: Path, seed: int, choices: LaneChoices) -> Board:
    plan.require_tools()
    from utgen.system.ecpix5 import soc_files

    design = plan.outline(Subject(model, download=False, **plan.core_choices(choices)))
    _require_fit(design, bitstream.PART)
    lanes = design.geometry.lanes
    with toolchain.scratch({}) as aside:
        core = read_core(generate(model, aside / "core", **plan.core_choices(choices, lanes)))
        files = soc_files(core)
        with toolchain.scratch(files) as folder:
            fmax_mhz, is_met = bitstream.route(folder, core, _files_of(plan.TOP), seed)
            written = _write(folder, plan.TOP, files, output, core.folder) if is_met else None
    return Board(written, lanes, fmax_mhz, plan.CLOCK_HZ // 10**6, plan.BAUD, None, plan.TOP)


def _require_fit(design: Design, part: routing.Part) -> None:
    blocks = ceiling(sum(memory.bits for memory in design.memories), routing.BLOCK_RAM_BITS)
    part.require_fit({"DSPs": design.multipliers, "block RAMs": blocks})


def _files_of(top: str) -> list[str]:
    """nextpnr's options for the pins that it reads and the routed design that it writes."""
    return ["--lpf", f"{top}.lpf", "--textcfg", f"{top}.config"]


def _write(folder: Path, top: str, sources: Iterable[str], output: Path, core: Path | None = None) -> Path:
    """Pack the design that was routed in `folder`, and give the bitstream's path."""
    packed = f"{top}.bit"
    with stage("Packing the bitstream"):
        command = [*routing.yowasp("ecppack"), "--compress", f"{top}.config", packed]
        toolchain.check(command, folder, name="ecppack")
    with replace_folder(output, "board") as staging:
        (staging / "rtl").mkdir()
        for file in sources:
            shutil.copy(folder / file, staging / "rtl")
        for file in (packed, mapping.LOG_FILE, routing.LOG_FILE):
            shutil.copy(folder / file, staging)
        if core:
            shutil.copytree(core, staging / "core", ignore=shutil.ignore_patterns(Path(RECORD).parent.name))
    return output / packed


def board_files(design: Design, model: Model, revision: ulx3s.Revision = "3.0") -> dict[str, bytes]:
    """The core just as `generate` writes it, the top around it, and the pins."""
    around = convert(ulx3s.Ulx3s(DEFAULT_NAME, model), TOP) | {f"{TOP}.lpf": ulx3s.constraints(revision)}
    return rtl_files(design) | {file: text.encode() for file, text in around.items()}
