"""What the SoC, its firmware and the host agree on. None of it needs LiteX."""

import shutil
from enum import IntEnum
from importlib.util import find_spec

from utgen.choices import CoreChoices, LaneChoices
from utgen.cores.subject import Subject
from utgen.store.folder import Core
from utgen.store.manifest import FORMAT
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME

TOP = "ecpix5"
CLOCK_HZ, BAUD = 60_000_000, 3_000_000  # The SoC routes near 74 MHz at best, and any model should meet it.
DRAM_BASE, DRAM_BYTES = 0x4000_0000, 512 << 20
MAILBOX_BYTES = 1 << 20  # DRAM begins with room for a request and its reply, and the core's window follows.
DEFAULT_LANES = 16  # The DRAM gives at most 8 weights a cycle.
_BUS_BITS = 128

COMPILER, OBJCOPY = "riscv64-unknown-elf-gcc", "riscv64-unknown-elf-objcopy"
_PACKAGES = ("litex", "litex_boards", "litedram", "liteeth", "pythondata_cpu_vexriscv")


class Command(IntEnum):
    """`firmware/main.c` has the arguments and the answer of each."""

    IDENTIFY = 0
    PREPARE = 1
    WRITE = 2
    LABEL = 3
    BEGIN = 4
    POLL = 5
    FETCH = 6
    COUNT = 7
    PEEK = 8
    POKE = 9
    READ = 10
    MOVE = 11


def require_tools() -> None:
    """Name at once all that is lacking."""
    lacking = []
    if packages := [name for name in _PACKAGES if not find_spec(name)]:
        lacking.append(f"the Python packages {', '.join(packages)}: install utgen with its `soc` extra")
    if programs := [name for name in (COMPILER, OBJCOPY) if not shutil.which(name)]:
        lacking.append(
            f"{' and '.join(programs)} on PATH: `apt install gcc-riscv64-unknown-elf` on Debian or Ubuntu, "
            "and elsewhere a bare-metal RISC-V GCC of that name"
        )
    if lacking:
        raise InputError(f"The SoC needs {'. It also needs '.join(lacking)}.")


def core_choices(chosen: LaneChoices, lanes: int | None = None) -> CoreChoices:
    """The user's, and what the SoC decides."""
    choices: CoreChoices = {**chosen, "lanes": lanes or chosen.get("lanes")}
    return choices | {"memory": "external", "bus_bits": _BUS_BITS, "address_bits": 32, "encoder": "chip"}


def require_suitable(core: Core) -> Core:
    """Of one that exists."""
    port, built = core.port(), core.manifest
    wanted = (_BUS_BITS, DEFAULT_NAME, "chip", "high", FORMAT)
    if port is None or (port.bus_bits, built.top, built.encoder, built.reset, built.format) != wanted:
        raise InputError(
            f"{core.folder} does not suit the SoC. Give the `core` folder that `utgen board` wrote, or "
            "generate one with --general and the default --bus-bits, --name and --reset."
        )
    return core


def outline(subject: Subject) -> Design:
    """The subject's core, found before the long work of making it, and refused if the DRAM cannot hold it."""
    design = subject.design(subject.choices["lanes"] or DEFAULT_LANES, outlined=True)
    assert design.window is not None
    require_room(design.window.bytes)
    return design


def require_room(window_bytes: int) -> None:
    """The DRAM's addresses would wrap round, and the core would write over its own image."""
    if window_bytes > (room := DRAM_BYTES - MAILBOX_BYTES):
        raise InputError(
            f"The core needs {window_bytes:,} bytes of memory, and the ECPIX-5 has {room:,} for it. "
            "Give a shorter --context, --weight-bits 4 or a smaller model."
        )
