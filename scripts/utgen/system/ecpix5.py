"""The SoC: a VexRiscv with its ROM and serial port, LiteDRAM, and a core added by its own wrapper."""

import copy
import logging
import re
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from litedram.modules import MT41K256M16
from litedram.phy import ECP5DDRPHY
from litedram.phy.model import SDRAMPHYModel
from litex.soc.integration.soc_core import SoCCore
from litex_boards.platforms.lambdaconcept_ecpix5 import Platform
from litex_boards.targets.lambdaconcept_ecpix5 import _CRG as BoardClocks
from migen import ClockDomain

from utgen.store.folder import Core
from utgen.system import program
from utgen.system.plan import BAUD, CLOCK_HZ, TOP, require_room
from utgen_golden.support.progress import stage
from utgen_tb.dram.litedram_core import bank_arrays
from utgen_tb.tools import toolchain

_MEMORIES = {"integrated_rom_size": 0x4000, "integrated_sram_size": 0x1000}
_SERIAL = {"uart_baudrate": BAUD, "uart_fifo_depth": 64}  # A command can wait while an interrupt is served.


class Soc(SoCCore):
    """With `modelled_rows`, a model of that many rows of the DRAM takes the place of the PLL and the PHY."""

    ddrphy: ECP5DDRPHY | SDRAMPHYModel

    def __init__(self, core: Core, modelled_rows: int | None = None) -> None:
        platform = Platform(device="85F")
        chip = MT41K256M16(CLOCK_HZ, "1:2")
        super().__init__(platform, CLOCK_HZ, cpu_variant="lite", with_timer=False, **_MEMORIES, **_SERIAL)
        phy = ECP5DDRPHY(platform.request("ddram"), sys_clk_freq=CLOCK_HZ)
        if modelled_rows:
            self._clock_from_pins()
            self.ddrphy = _model_of(phy, chip, modelled_rows)
        else:
            self.ddrphy = phy
            self.crg = BoardClocks(platform, CLOCK_HZ)
            self.comb += [self.crg.stop.eq(phy.init.stop), self.crg.reset.eq(phy.init.reset)]
        # With no cache, the core sees at once what the processor has written.
        self.add_sdram(phy=self.ddrphy, module=chip, l2_cache_size=0)
        runpy.run_path(str(core.folder / f"{core.manifest.top}_litex.py"))["add_core"](self)

    def _clock_from_pins(self) -> None:
        self.cd_sys = domain = ClockDomain("sys")
        clock, reset = map(self.platform.request, ("clk100", "rst_n"))
        self.comb += [domain.clk.eq(clock), domain.rst.eq(~reset)]


def _model_of(phy: ECP5DDRPHY, chip: MT41K256M16, rows: int) -> SDRAMPHYModel:
    """It has the PHY's width and latencies, and nothing to calibrate. Each bank begins as a file."""
    settings = copy.copy(phy.settings)
    part = copy.deepcopy(chip)
    settings.phytype = "SDRAMPHYModel"
    settings.read_leveling = False
    part.geom_settings.rowbits = (rows - 1).bit_length()
    model = SDRAMPHYModel(part, settings, clk_freq=CLOCK_HZ)
    for name, array in bank_arrays(model).items():
        array.name_override = name
        array.init = [0]
    return model


def soc_files(core: Core, modelled_rows: int | None = None) -> dict[str, bytes]:
    """All but the core's own Verilog: the SoC's and the processor's, the pins, and the firmware in its ROM.

    This runs the core's wrapper, so the core must be one that has just been generated.
    """
    assert core.manifest.memory
    require_room(core.manifest.memory.bytes)
    with stage("Building the SoC and its firmware"), _quiet_logs(), toolchain.scratch({}) as folder:
        soc = Soc(core, modelled_rows)
        soc.finalize()
        rom = program.compile_firmware(soc, core).ljust(soc.bus.regions["rom"].size, b"\0")
        soc.init_rom("rom", np.frombuffer(rom, "<u4").tolist(), auto_size=False)
        soc.platform.build(soc, build_dir=str(folder), build_name=TOP, run=False)
        processor = [Path(path) for path, *_ in soc.platform.sources if "VexRiscv" in Path(path).name]
        written = [path for path in sorted(folder.iterdir()) if path.suffix in (".v", ".init", ".lpf")]
        files = {path.name: path.read_bytes() for path in (*written, *processor)}
    # Without its dates, the same SoC is found among the kept builds.
    return files | {f"{TOP}.v": re.sub(rb"(?m)^//.*\d{4}-\d\d-\d\d.*\n", b"", files[f"{TOP}.v"])}


@contextmanager
def _quiet_logs() -> Iterator[None]:
    """LiteX turns on every library's log, unless the root logger has a handler already."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
