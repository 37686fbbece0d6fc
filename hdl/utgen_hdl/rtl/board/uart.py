"""A serial port of 8 data bits, no parity and 1 stop bit. A bit lasts `divisor` cycles."""

from amaranth import Cat, Module, Signal, unsigned
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.pipeline import Stream

FRAME_BITS = 10
BYTES = stream.Signature(unsigned(8))


class Receiver(wiring.Component):
    """A byte is on offer for one cycle. A glitch, or a frame without its stop bit, gives none."""

    line: Signal
    received: Stream[Signal]

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"line": In(1, init=1), "received": Out(BYTES)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        level = Signal(init=1)
        before = Signal(init=1)
        m.submodules.synchronizer = cdc.FFSynchronizer(self.line, level, init=1)
        timer = Signal(range(self._divisor))
        bits_left = Signal(range(FRAME_BITS + 1))
        byte = self.received.payload

        m.d.sync += [before.eq(level), timer.eq(timer - 1), self.received.valid.eq(0)]
        with m.If(bits_left == 0):
            with m.If(before & ~level):
                m.d.sync += [bits_left.eq(FRAME_BITS), timer.eq(self._divisor // 2 - 1)]
        with m.Elif(timer == 0):  # the middle of a bit
            m.d.sync += [bits_left.eq(bits_left - 1), timer.eq(self._divisor - 1)]
            with m.If((bits_left == FRAME_BITS) & level):
                m.d.sync += bits_left.eq(0)
            with m.Elif(bits_left == 1):
                m.d.sync += self.received.valid.eq(level)
            with m.Else():
                m.d.sync += byte.eq(Cat(byte[1:], level))
        return m


class Transmitter(wiring.Component):
    """Sends each byte as a frame of ten bits, `divisor` cycles each, and takes no other meanwhile."""

    line: Signal
    sent: Stream[Signal]

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"sent": In(BYTES), "line": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        timer = Signal(range(self._divisor))
        bits_left = Signal(range(FRAME_BITS + 1))
        byte = Signal(8)

        m.d.comb += self.sent.ready.eq(bits_left == 0)
        m.d.sync += timer.eq(timer - 1)
        with m.If(self.sent.ready & self.sent.valid):
            m.d.sync += [self.line.eq(0), byte.eq(self.sent.payload)]
            m.d.sync += [bits_left.eq(FRAME_BITS), timer.eq(self._divisor - 1)]
        with m.Elif(~self.sent.ready & (timer == 0)):
            m.d.sync += Cat(self.line, byte).eq(Cat(byte, 1))
            m.d.sync += [bits_left.eq(bits_left - 1), timer.eq(self._divisor - 1)]
        return m
