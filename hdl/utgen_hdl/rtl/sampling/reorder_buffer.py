"""Puts the tokens of requests that run together back into whole replies, in order."""

from amaranth import Array, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.pipeline import Stream, handshake
from utgen_hdl.rtl.ports import reply_layout


class ReorderBuffer(wiring.Component):
    """Each request has room for a whole reply, so no slot ever waits for the stream.

    A reply's last beat waits while its request is `open`, since the next request will take its place. A cycle
    passes between replies.
    """

    latency = Fifo.latency

    tokens: list[Stream[data.View]]
    open: Signal
    replied: Signal
    oldest: Signal  # the request whose reply is due
    reply: Stream[data.View]

    def __init__(self, requests: int, max_length: int, id_bits: int) -> None:
        self._depth = 1 << max(ceil_log2(max_length), 2)
        reply = handshake(reply_layout(id_bits))
        super().__init__(
            {
                "tokens": In(reply).array(requests),
                "open": In(requests),
                "replied": Out(requests),
                "oldest": Out(counter(requests)),
                "reply": Out(reply),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fifos = [Fifo(self.reply.payload.shape(), self._depth) for _ in self.tokens]
        oldest = self.oldest
        between = Signal()
        offers = []
        for request, fifo in enumerate(fifos):
            m.submodules[f"fifo_{request}"] = fifo
            leaving = fifo.r_stream
            wiring.connect(m, wiring.flipped(self.tokens[request]), fifo.w_stream)
            offers.append(leaving.valid & ~(leaving.payload.last & self.open[request]) & ~between)
            taken = (oldest == request) & offers[-1] & self.reply.ready
            m.d.comb += [leaving.ready.eq(taken), self.replied[request].eq(taken & leaving.payload.last)]
        m.d.comb += [
            self.reply.valid.eq(Array(offers)[oldest]),
            self.reply.payload.eq(Array(fifo.r_stream.payload.as_value() for fifo in fifos)[oldest]),
        ]
        m.d.sync += between.eq(self.replied.any())
        with m.If(self.replied.any()):
            m.d.sync += oldest.eq(Mux(oldest == len(fifos) - 1, 0, oldest + 1))
        return m
