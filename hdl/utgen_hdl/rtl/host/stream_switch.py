"""Between a core's streams and its engine: lets the registers stand in for the streams, and aborts."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.pipeline import Stream, handshake
from utgen_hdl.rtl.ports import RESET_CYCLES, reply_layout, request_layout


class StreamSwitch(wiring.Component):
    """Joins the streams to the engine, unless the request is `written` through the registers.

    Such a request may begin only while the engine is idle and held. It is `owned` until its reply is over,
    and the streams see nothing of either.

    `abort` resets the engine through `stopped`, without breaking a rule of the streams. First a beat that is
    on offer must be taken, and external memory must stop `draining`. Then the rest of the request's packet is
    dropped, unless `cut` came with an abort to say that it never will come. Last, the error beat ends each
    reply that is owed, of which there may be as many as `requests`.
    """

    latency = 0

    request: Stream[data.View]
    reply: Stream[data.View]
    written: Stream[data.View]
    to_engine: Stream[data.View]
    from_engine: Stream[data.View]
    abort: Signal
    cut: Signal
    draining: Signal
    full: Signal  # The windows have no room for an owned reply's next token.
    owned: Signal
    aborting: Signal
    stopped: Signal

    def __init__(self, id_bits: int, requests: int = 1) -> None:
        self._requests = requests
        request = handshake(request_layout(id_bits))
        reply = handshake(reply_layout(id_bits))
        super().__init__(
            {
                "request": In(request),
                "reply": Out(reply),
                "written": In(request),
                "to_engine": Out(request),
                "from_engine": In(reply),
                "abort": In(1),
                "cut": In(1),
                "draining": In(1),
                "full": In(1),
                "owned": Out(1),
                "aborting": Out(1),
                "stopped": Out(1, init=1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        dropping = Signal()
        closing = Signal()
        self._route(m, dropping, closing)
        self._abort(m, dropping, closing)
        return m

    def _route(self, m: Module, dropping: Signal, closing: Signal) -> None:
        to_engine, from_engine, owned = self.to_engine, self.from_engine, self.owned
        joined = ~owned & ~self.stopped
        error_beat = self.reply.payload.shape().const({"last": 1})
        m.d.comb += [
            to_engine.valid.eq(Mux(owned, self.written.valid, self.request.valid)),
            to_engine.payload.eq(Mux(owned, self.written.payload, self.request.payload)),
            self.written.ready.eq(owned & to_engine.ready),
            self.request.ready.eq((joined & to_engine.ready) | dropping),
            self.reply.valid.eq((joined & from_engine.valid) | closing),
            self.reply.payload.eq(Mux(self.stopped, error_beat, from_engine.payload)),
            from_engine.ready.eq(Mux(owned, ~self.full, self.reply.ready)),
        ]
        with m.If(self.written.valid):
            m.d.sync += owned.eq(1)
        with m.If(self.stopped | (from_engine.valid & from_engine.payload.last & ~self.full)):
            m.d.sync += owned.eq(0)

    def _abort(self, m: Module, dropping: Signal, closing: Signal) -> None:
        request, reply = self.request, self.reply
        inside_packet = Signal()
        owed = Signal(range(self._requests + 1))
        is_cut = Signal()
        accepted = request.valid & request.ready
        with m.If(accepted):
            m.d.sync += inside_packet.eq(~request.payload.last)
        m.d.sync += owed.eq(
            owed + (accepted & ~inside_packet) - (reply.valid & reply.ready & reply.payload.last)
        )
        with m.If(self.abort):
            m.d.sync += [self.aborting.eq(1), is_cut.eq(self.cut)]
        stopped_for = Signal(RESET_CYCLES - 2)  # The last two states take a cycle each.
        m.d.sync += stopped_for.eq(Cat(self.stopped, stopped_for))

        # The core's own reset ends as an abort does, so the engine's reset is always a register.
        with m.FSM(init="close"):
            with m.State("run"), m.If(self.aborting & ~(reply.valid & ~reply.ready)):
                m.d.sync += self.stopped.eq(1)
                m.next = "reset"
            with m.State("reset"), m.If(stopped_for.all() & ~self.draining):
                m.next = "drop"
            with m.State("drop"):
                m.d.comb += dropping.eq(inside_packet & ~is_cut)
                with m.If(~dropping):
                    m.d.sync += inside_packet.eq(0)
                    m.next = "close"
            with m.State("close"):
                m.d.comb += closing.eq(owed.any())
                with m.If(owed == 0):
                    m.d.sync += [self.stopped.eq(0), self.aborting.eq(0)]
                    m.next = "run"
