"""LiteDRAM's own controller and AXI port, over its model of an Arty's DDR3 chip."""

from functools import cache

from litedram.core.controller import ControllerSettings, LiteDRAMController
from litedram.core.crossbar import LiteDRAMCrossbar
from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litedram.modules import MT41K128M16
from litedram.phy.model import BankModel, SDRAMPHYModel
from migen import ClockDomain, Memory, Module
from migen.fhdl.verilog import convert

_CLOCK_HERTZ, _DATA_PINS, _COMMANDS_A_BANK = 100e6, 16, 16
_ADDRESS = ("addr", "len", "size", "burst")
_CHANNELS = {
    "aw": _ADDRESS,
    "w": ("data", "strb", "last"),
    "b": ("resp",),
    "ar": _ADDRESS,
    "r": ("data", "resp", "last"),
}


@cache
def verilog() -> str:
    """The module `litedram`, which needs no initialisation. The chip's banks are `bank_0` to `bank_7`."""
    top = Module()
    chip = MT41K128M16(_CLOCK_HERTZ, "1:4")
    top.clock_domains.cd_sys = ClockDomain("sys")
    phy = SDRAMPHYModel(chip, data_width=_DATA_PINS, clk_freq=_CLOCK_HERTZ)
    settings = ControllerSettings(cmd_buffer_depth=_COMMANDS_A_BANK)
    controller = LiteDRAMController(
        phy.settings, chip.geom_settings, chip.timing_settings, _CLOCK_HERTZ, settings
    )
    crossbar = LiteDRAMCrossbar(controller.interface)
    native = crossbar.get_port()
    bus = LiteDRAMAXIPort(controller.interface.data_width, address_width=28)
    top.submodules += [phy, controller, crossbar, LiteDRAMAXI2Native(bus, native)]
    top.comb += controller.dfi.connect(phy.dfi)

    ports = {
        channel + field: getattr(getattr(bus, channel), field)
        for channel, fields in _CHANNELS.items()
        for field in (*fields, "valid", "ready")
    }
    for name, part in (ports | bank_arrays(phy)).items():
        part.name_override = name
    return str(convert(top, {top.cd_sys.clk, top.cd_sys.rst, *ports.values()}, "litedram"))


def bank_arrays(phy: SDRAMPHYModel) -> dict[str, Memory]:
    banks = [part for _, part in phy._submodules if isinstance(part, BankModel)]
    arrays = [special for bank in banks for special in bank._fragment.specials if isinstance(special, Memory)]
    return {f"bank_{index}": array for index, array in enumerate(arrays)}
