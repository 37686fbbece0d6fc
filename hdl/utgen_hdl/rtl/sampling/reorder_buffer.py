"""Puts the tokens of requests that run together back into whole replies, in order."""

from amaranth import Array, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.pipeline import Stream, flow, handshake
from utgen_hdl.rtl.ports import reply_layout


class ReorderBuffer(wiring.Component):
    """Each request has room for `length` tokens, so no slot waits for the stream unless a reply is longer.

    Replies leave in the order in which their requests `arrived`. A reply's last beat waits while its request
    is `open`, since the next request will take its place. A cycle passes between replies.
    """

    latency = Fifo.latency

    tokens: list[Stream[data.View]]
    arrived: Stream[Signal]
    open: Signal
    replied: Signal
    oldest: Signal  # the request whose reply is due
    reply: Stream[data.View]

    def __init__(self, requests: int, length: int, id_bits: int) -> None:
        self._depth = 1 << max(ceil_log2(length), 2)
        reply = handshake(reply_layout(id_bits))
        super().__init__(
            {
                "tokens": In(reply).array(requests),
                "arrived": In(flow(counter(requests))),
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
        self._keep_order(m)
        return m

    def _keep_order(self, m: Module) -> None:
        order = Array(
            Signal.like(self.oldest, name=f"order_{place}") for place in range(1 << len(self.oldest))
        )
        first, free = (Signal.like(self.oldest, name=name) for name in ("first", "free"))
        with m.If(self.arrived.valid):
            m.d.sync += [order[free].eq(self.arrived.payload), free.eq(free + 1)]
        m.d.sync += [first.eq(first + self.replied.any()), self.oldest.eq(order[first])]
