"""A FIFO. Unlike Amaranth's, it is made of the core's one kind of RAM."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.isa.timing import QUEUE_LATENCY
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import ShapeLike, Stream, handshake, valid_after

SHALLOW = 64  # Such a FIFO would leave most of each block RAM empty.


class Fifo(wiring.Component):
    """Takes and gives a word every cycle, and holds at least `depth - 1`. Every output is a register."""

    latency = QUEUE_LATENCY

    w_stream: Stream
    r_stream: Stream

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self._shape, self._depth = shape, depth
        super().__init__({"w_stream": In(handshake(shape)), "r_stream": Out(handshake(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self._shape, self._depth, distributed=self._depth <= SHALLOW)
        w_stream, r_stream = self.w_stream, self.r_stream
        bits = exact_log2(self._depth) + 1
        written = Signal(bits)
        read = Signal(bits)
        popping = Signal()
        next_read = Mux(popping, read + 1, read)  # `popping` comes late, so it meets no adder.
        m.d.comb += [
            ram.write_enable.eq(w_stream.valid & w_stream.ready),
            ram.write_address.eq(written),
            ram.write_data.eq(w_stream.payload),
            popping.eq((read != valid_after(m, written, "readable")) & (~r_stream.valid | r_stream.ready)),
            ram.read_address.eq(next_read),
        ]
        m.d.sync += [
            written.eq(written + ram.write_enable),
            read.eq(next_read),
            w_stream.ready.eq((written - read)[:bits] < self._depth - 1),
            r_stream.valid.eq(popping | (r_stream.valid & ~r_stream.ready)),
        ]
        with m.If(popping):
            m.d.sync += r_stream.payload.eq(ram.read_data)
        return m
