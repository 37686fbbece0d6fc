"""Sets the beats of narrow words aside, where they are taken apart while the tiles go on."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.pipeline import Stream, handshake

_SPARE_BEATS = 32


class Diverter(wiring.Component):
    """Each burst has one of `routes`, which says whether its beat and `more` are `narrow` or `wide`."""

    latency = 0

    routes: Stream[data.View]
    beats: Stream[Signal]
    wide: Stream[Signal]
    narrow: Stream[Signal]

    def __init__(self, port: MemoryPort) -> None:
        beat = 8 * port.read_bytes
        route = data.StructLayout({"narrow": 1, "more": counter(port.longest_burst // port.ports)})
        self._routes, self._aside = Fifo(route, port.outstanding_reads), Fifo(beat, _SPARE_BEATS)
        super().__init__(
            {
                "routes": In(handshake(route)),
                "beats": In(handshake(beat)),
                "wide": Out(handshake(beat)),
                "narrow": Out(handshake(beat)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.routes, m.submodules.aside = self._routes, self._aside
        wiring.connect(m, wiring.flipped(self.routes), self._routes.w_stream)
        wiring.connect(m, self._aside.r_stream, wiring.flipped(self.narrow))
        beats, routes, aside = self.beats, self._routes.r_stream, self._aside.w_stream
        route = routes.payload
        passed = Signal.like(route.more, name="passed")
        passing = beats.valid & beats.ready
        m.d.comb += [
            self.wide.valid.eq(beats.valid & routes.valid & ~route.narrow),
            self.wide.payload.eq(beats.payload),
            aside.valid.eq(beats.valid & routes.valid & route.narrow),
            aside.payload.eq(beats.payload),
            beats.ready.eq(routes.valid & Mux(route.narrow, aside.ready, self.wide.ready)),
            routes.ready.eq(passing & (passed == route.more)),
        ]
        with m.If(passing):
            m.d.sync += passed.eq(Mux(routes.ready, 0, passed + 1))
        return m
