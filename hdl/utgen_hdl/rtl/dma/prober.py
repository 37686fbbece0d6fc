"""Lets a host look at external memory through the core's own port, to bring a board up."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.memory_port import Window
from utgen_hdl.rtl.dma.master import Transfers, transfer_signature
from utgen_hdl.rtl.pipeline import Stream, flow

PROBE_SHIFT = 2  # An order has the offset in 32-bit words, so that 31 bits reach far enough.


class Probe(wiring.PureInterface):
    """The prober, as the host interface sees it."""

    order: Stream[data.View]
    busy: Signal
    word: Signal


PROBE = wiring.Signature(
    {"order": Out(flow(data.StructLayout({"words": 31, "clears": 1}))), "busy": In(1), "word": In(32)}
)


class Prober(wiring.Component):
    """Stands between the `engine` and the `master`, and takes the idle engine's place for one beat.

    It reads the beat's first word or, if the order `clears`, writes 0 to its first byte alone.
    """

    latency = 0

    control: Probe
    engine: Transfers
    master: Transfers

    def __init__(self, window: Window) -> None:
        self._levels = exact_log2(window.port.bus_bytes) - PROBE_SHIFT
        transfers = transfer_signature(window)
        super().__init__({"control": In(PROBE), "engine": In(transfers), "master": Out(transfers)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        control, master = self.control, self.master
        wiring.connect(m, wiring.flipped(self.engine), wiring.flipped(master))
        beat = Signal.like(master.read_bursts.payload.first, name="beat", reset_less=True)
        with m.If(control.busy):
            m.d.comb += [self.engine.read_beats.valid.eq(0), master.probing.eq(1)]
            for bursts in (master.read_bursts, master.write_bursts):
                m.d.comb += [bursts.payload.first.eq(beat), bursts.payload.more.eq(0)]
            m.d.comb += [master.write_beats.payload.data.eq(0), master.write_beats.payload.strobes.eq(1)]

        def offer(stream: Stream, then: str) -> None:
            m.d.comb += stream.valid.eq(1)
            with m.If(stream.ready):
                m.next = then

        with m.FSM():
            with m.State("idle"):
                m.d.sync += control.busy.eq(control.order.valid)
                with m.If(control.order.valid):
                    m.d.sync += beat.eq(control.order.payload.words[self._levels :])
                    m.next = "asking"
                    with m.If(control.order.payload.clears):
                        m.next = "addressing"
            with m.State("asking"):
                offer(master.read_bursts, then="reading")
            with m.State("reading"):
                m.d.comb += master.read_beats.ready.eq(1)
                with m.If(master.read_beats.valid):
                    m.d.sync += control.word.eq(master.read_beats.payload)
                    m.next = "idle"
            with m.State("addressing"):
                offer(master.write_bursts, then="writing")
            with m.State("writing"):
                offer(master.write_beats, then="waiting")
            with m.State("waiting"), m.If(~master.unanswered):
                m.next = "idle"
        return m
