"""Compiling the firmware: the files of `firmware/`, the core's driver, and LiteX's own DRAM calibration."""

from pathlib import Path

import litex.soc
from litedram.init import get_sdram_phy_c_header
from litex.soc.integration import export
from litex.soc.integration.soc_core import SoCCore

from utgen.store.folder import Core
from utgen.system.plan import COMPILER, MAILBOX_BYTES, OBJCOPY, Command
from utgen_tb.tools import toolchain

_OWN = Path(__file__).with_name("firmware")
_SOFTWARE = Path(litex.soc.__file__).with_name("software")
_PROCESSOR = _SOFTWARE.with_name("cores") / "cpu" / "vexriscv"
_BORROWED = ("liblitedram/sdram.c", "liblitedram/accessors.c", "libbase/crc32.c", "libbase/system.c")

_OPTIONS = (
    *("-march=rv32im", "-misa-spec=2.2", "-mabi=ilp32", "-std=gnu11", "-O2", "-ffreestanding", "-nostdlib"),
    *("-ffunction-sections", "-Wl,--gc-sections"),
    "-DSDRAM_TEST_DISABLE",  # Every block of the image is read back instead.
)


def compile_firmware(soc: SoCCore, core: Core) -> bytes:
    """The contents of the ROM."""
    driver = core.folder.absolute() / "driver"
    sources = [_PROCESSOR / "crt0.S", *sorted(_OWN.glob("*.c")), driver / f"{core.manifest.top}.c"]
    sources += [_SOFTWARE / path for path in _BORROWED]
    headers = [f"-I{path}" for path in (".", _OWN, driver, _SOFTWARE, _SOFTWARE / "include", _PROCESSOR)]
    facts = {"MAILBOX_BYTES": MAILBOX_BYTES} | {
        f"COMMAND_{command.name}": command.value for command in Command
    }
    with toolchain.scratch({}) as folder:
        (folder / "generated").mkdir()
        for name, text in _generated(soc).items():
            (folder / "generated" / name).write_text(text)
        options = [*_OPTIONS, *headers, *(f"-D{name}={value}" for name, value in facts.items())]
        toolchain.check([COMPILER, *options, "-T", _OWN / "rom.ld", *sources, "-o", "rom.elf"], folder)
        toolchain.check([OBJCOPY, "-Obinary", "rom.elf", "rom.bin"], folder)
        return (folder / "rom.bin").read_bytes()


def _generated(soc: SoCCore) -> dict[str, str]:
    """What LiteX's builder would write, which also insists on a C library and on Meson to build it."""
    dram = soc.sdram.controller.settings
    return {
        "soc.h": export.get_soc_header(soc.constants),
        "mem.h": export.get_mem_header(soc.mem_regions),
        "csr.h": export.get_csr_header(soc.csr_regions, soc.constants, soc.mem_regions["csr"].origin),
        "sdram_phy.h": get_sdram_phy_c_header(dram.phy, dram.timing, dram.geom),
        "regions.ld": export.get_linker_regions(soc.mem_regions),
    }
