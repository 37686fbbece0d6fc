"""Takes in a request, checks it, and keeps it and its settings until the reply is out."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import CERTAIN
from utgen_hdl.compiler.design import Design
from utgen_hdl.datapath.layouts import counter
from utgen_hdl.memory.ram import Ram
from utgen_hdl.pipeline import flow, handshake, register, valid_after
from utgen_hdl.ports import ACTIVATION, REQUEST, SETTINGS, Refusal


class Receiver(wiring.Component):
    """A good request raises `requested`, `START_LATENCY` cycles after its last beat, until the sequencer is
    no longer `idle`. A bad one is drained and pulses `refused`. Either way the next waits for `replied`.

    `symbol` is the request's id at the previous cycle's `position`. Where the host runs the encoder there are
    no ids, and each element leaves through `element`, with its place in the encoder's output.
    """

    request: Any
    settings: Any
    hold: Signal
    idle: Signal
    replied: Signal
    position: Signal
    latched: Any
    busy: Signal
    requested: Signal
    refused: Signal
    refusal: Any
    length: Signal
    symbol: Signal
    element: Any

    def __init__(self, design: Design) -> None:
        self._design = design
        words = design.request_length * design.geometry.words(design.model.width)
        element = data.StructLayout(
            {"word": counter(words), "column": counter(design.geometry.columns), "value": ACTIVATION}
        )
        super().__init__(
            {
                "request": In(handshake(REQUEST)),
                "settings": In(SETTINGS),
                **dict.fromkeys(("hold", "idle", "replied"), In(1)),
                "position": In(counter(design.request_length)),
                "latched": Out(SETTINGS),
                **dict.fromkeys(("busy", "requested", "refused"), Out(1)),
                "refusal": Out(Refusal),
                "length": Out(range(design.request_length + 1)),
                "symbol": Out(counter(design.model.source_vocabulary)),
                "element": Out(flow(element)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        accepted = self.request.valid & self.request.ready
        self._handshake(m, accepted)

        # In the cycle after a beat: store it, or note the first thing that is wrong.
        beat = register(m, self.request.payload, "beat")
        storing = valid_after(m, accepted, "storing")
        fault, found = Signal(Refusal), Signal(Refusal)
        good = storing & (fault == Refusal.NONE) & (found == Refusal.NONE)
        store = self._store_elements if self._design.host_encoder else self._store_ids
        store(m, beat, good, found)
        with m.If(self.length == self._design.request_length):
            m.d.comb += found.eq(Refusal.TOO_LONG)
        with m.If(storing & (fault == Refusal.NONE)):
            m.d.sync += fault.eq(found)
        with m.If(~self.busy):
            m.d.sync += [fault.eq(Refusal.NONE), self.length.eq(0)]

        complete = valid_after(m, storing & beat.last, "complete")
        m.d.sync += self.refused.eq(complete & (fault != Refusal.NONE))
        m.d.sync += self.requested.eq((complete & (fault == Refusal.NONE)) | (self.requested & ~self.idle))
        with m.If(complete & (fault != Refusal.NONE)):
            m.d.sync += self.refusal.eq(fault)
        return m

    def _handshake(self, m: Module, accepted: Any) -> None:
        with m.If(~self.busy):
            latched: Any = Signal(SETTINGS, name="settings_held", reset_less=True)
            m.d.sync += latched.eq(self.settings)
            m.d.sync += latched.threshold.eq(
                Mux(self.settings.threshold > CERTAIN, CERTAIN, self.settings.threshold)
            )
            m.d.sync += [self.busy.eq(accepted), self.request.ready.eq(accepted | (self.idle & ~self.hold))]
        with m.If(accepted & self.request.payload.last):
            m.d.sync += self.request.ready.eq(0)
        with m.If(self.replied):
            m.d.sync += self.busy.eq(0)
        m.d.comb += self.latched.eq(latched)

    def _store_ids(self, m: Module, beat: Any, good: Any, found: Any) -> None:
        m.submodules.symbols = symbols = Ram(self.symbol.shape(), self._design.request_length)
        with m.If(beat.data >= self._design.model.source_vocabulary):
            m.d.comb += found.eq(Refusal.UNKNOWN_ID)
        with m.If(good):
            m.d.sync += self.length.eq(self.length + 1)
        m.d.comb += [
            symbols.write_enable.eq(good),
            symbols.write_address.eq(self.length),
            symbols.write_data.eq(beat.data),
            symbols.read_address.eq(self.position),
            self.symbol.eq(symbols.read_data),
        ]

    def _store_elements(self, m: Module, beat: Any, good: Any, found: Any) -> None:
        element, width = self.element.payload, self._design.model.width
        word, column, feature = Signal.like(element.word), Signal.like(element.column), Signal(counter(width))
        ends_vector = feature == width - 1
        with m.If(beat.last & ~ends_vector):
            m.d.comb += found.eq(Refusal.PARTIAL_VECTOR)
        with m.If(~self.busy):
            m.d.sync += [word.eq(0), column.eq(0), feature.eq(0)]
        with m.Elif(good):
            m.d.sync += [feature.eq(Mux(ends_vector, 0, feature + 1)), column.eq(column + 1)]
            with m.If(ends_vector | (column == self._design.geometry.columns - 1)):
                m.d.sync += [word.eq(word + 1), column.eq(0)]
            with m.If(ends_vector):
                m.d.sync += self.length.eq(self.length + 1)
        m.d.sync += [self.element.valid.eq(good), element.word.eq(word), element.column.eq(column)]
        m.d.sync += element.value.eq(beat.data)
