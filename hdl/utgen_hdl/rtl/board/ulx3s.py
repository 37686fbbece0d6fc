"""The top for Radiona's ULX3S with an LFE5U-85F. Its revisions differ in one of the pins used here."""

from typing import Literal

from amaranth import ClockDomain, ClockSignal, Instance, Module, ResetSignal, Signal, Value
from amaranth.lib import cdc, fifo, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.reference.model import Model
from utgen_hdl.config import id_bits
from utgen_hdl.rtl.board.terminal import Terminal
from utgen_hdl.rtl.board.uart import Receiver, Transmitter
from utgen_hdl.rtl.core import bus_ports

CLOCK_HZ = 25_000_000
BAUD = 115_200
DEVICE = ("--package", "CABGA381", "--speed", "6")
TYPE_AHEAD = 1024  # keys that can wait while a reply is made; later ones are lost

# Each port's site, and the pull on it.
_PINS = {
    "clk": ("G2", "NONE"),
    "button": ("R1", "DOWN"),  # FIRE1
    "serial_in": ("M1", "UP"),
    "serial_out": ("L4", "UP"),
    "led": ("B2", "NONE"),
}

Revision = Literal["3.0", "3.1"]
_WIFI_GPIO0: dict[Revision, str] = {"3.0": "L2", "3.1": "F1"}
REVISIONS = tuple(_WIFI_GPIO0)


def constraints(revision: Revision) -> str:
    lines = [f"# For the ULX3S v{revision}.", f'FREQUENCY PORT "clk" {CLOCK_HZ // 10**6} MHZ;']
    for port, (site, pull) in (_PINS | {"wifi_gpio0": (_WIFI_GPIO0[revision], "UP")}).items():
        lines += [
            f'LOCATE COMP "{port}" SITE "{site}";',
            f'IOBUF PORT "{port}" PULLMODE={pull} IO_TYPE=LVCMOS33;',
        ]
    return "\n".join([*lines, ""])


class Ulx3s(wiring.Component):
    """The Verilog module `core` behind a terminal. The button resets; the LED is lit between requests."""

    clk: Signal
    button: Signal
    serial_in: Signal
    serial_out: Signal
    led: Signal
    wifi_gpio0: Signal

    def __init__(self, core: str, model: Model) -> None:
        self._core, self._model = core, model
        inputs = {"clk": In(1), "button": In(1), "serial_in": In(1)}
        super().__init__(inputs | {"serial_out": Out(1), "led": Out(1), "wifi_gpio0": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._clock_and_reset(m)
        divisor = round(CLOCK_HZ / BAUD)
        m.submodules.receiver = receiver = Receiver(divisor)
        m.submodules.keys = keys = fifo.SyncFIFOBuffered(width=8, depth=TYPE_AHEAD)
        m.submodules.terminal = terminal = Terminal(self._model)
        m.submodules.transmitter = transmitter = Transmitter(divisor)

        buses = bus_ports(id_bits(len(self._model.source_symbols), len(self._model.target_symbols)))
        core = buses.create(path=("core",))  # Nothing drives `s_axil`, so it is all zeros.
        ports = [
            ("i" if member.flow == In else "o", "_".join(map(str, path)), Value.cast(value))
            for path, member, value in buses.flatten(core)
        ]
        m.submodules.core = Instance(
            self._core, ("i", "clk", ClockSignal()), ("i", "rst", ResetSignal()), *ports
        )

        wiring.connect(m, receiver.received, keys.w_stream)
        wiring.connect(m, keys.r_stream, terminal.keys)
        wiring.connect(m, terminal.request, core.s_axis)
        wiring.connect(m, core.m_axis, terminal.reply)
        wiring.connect(m, terminal.screen, transmitter.sent)
        m.d.comb += [
            receiver.line.eq(self.serial_in),
            self.serial_out.eq(transmitter.line),
            self.led.eq(core.s_axis.tready),
            self.wifi_gpio0.eq(1),  # Low, it would put the board's ESP32 into its boot loader.
        ]
        return m

    def _clock_and_reset(self, m: Module) -> None:
        """The reset lasts 15 cycles from configuration, or from the button's release."""
        m.domains.sync = domain = ClockDomain()
        pressed = Signal()
        m.submodules.synchronizer = cdc.FFSynchronizer(self.button, pressed)
        age = Signal(4, reset_less=True)
        with m.If(pressed):
            m.d.sync += age.eq(0)
        with m.Elif(domain.rst):
            m.d.sync += age.eq(age + 1)
        m.d.comb += [domain.clk.eq(self.clk), domain.rst.eq(~age.all())]
