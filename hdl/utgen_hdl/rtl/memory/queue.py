"""A first-in, first-out queue. Unlike Amaranth's, it is made of the core's one kind of RAM."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.isa.timing import QUEUE_LATENCY
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import ShapeLike, handshake, valid_after
from utgen_hdl.rtl.ports import Ports

SHALLOW = 64  # Such a queue would leave most of each block RAM empty.


class Queue(wiring.Component):
    """Takes and gives a word every cycle, and holds at least `depth - 1`. Every output is a register."""

    latency = QUEUE_LATENCY

    entering: Ports
    leaving: Ports

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self._shape, self._depth = shape, depth
        super().__init__({"entering": In(handshake(shape)), "leaving": Out(handshake(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self._shape, self._depth, distributed=self._depth <= SHALLOW)
        entering, leaving, bits = self.entering, self.leaving, exact_log2(self._depth) + 1
        written = Signal(bits)
        read = Signal(bits)
        popping = Signal()
        next_read = Mux(popping, read + 1, read)  # `popping` comes late, so it meets no adder.
        m.d.comb += [
            ram.write_enable.eq(entering.valid & entering.ready),
            ram.write_address.eq(written),
            ram.write_data.eq(entering.payload),
            popping.eq((read != valid_after(m, written, "readable")) & (~leaving.valid | leaving.ready)),
            ram.read_address.eq(next_read),
        ]
        m.d.sync += [
            written.eq(written + ram.write_enable),
            read.eq(next_read),
            entering.ready.eq((written - read)[:bits] < self._depth - 1),
            leaving.valid.eq(popping | (leaving.valid & ~leaving.ready)),
        ]
        with m.If(popping):
            m.d.sync += leaving.payload.eq(ram.read_data)
        return m
