"""Takes in a request, checks it, and keeps it and its settings until the reply is out."""

from typing import NamedTuple

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import CERTAIN, OPERAND_BITS, Formats
from utgen_hdl.config import IMAGES_THRESHOLD
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.header import Traits
from utgen_hdl.isa.timing import RECEIVER_LATENCY
from utgen_hdl.rtl.layouts import EXPONENT, counter, host_element
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, record, register, valid_after
from utgen_hdl.rtl.ports import SETTINGS, Refusal, request_layout


class Vectors(NamedTuple):
    """The encoder's output, where a host runs the encoder, and the words that it goes into."""

    width: int
    columns: int
    formats: Formats


class LoadedModel(NamedTuple):
    """In a general core, the model that a request must suit, once it is `known`."""

    known: Signal
    traits: Traits


class Receiver(wiring.Component):
    """A good request raises `requested` after its last beat, until it has been `started`.

    A bad one is drained and pulses `refused`. Either way the next waits for `replied`.

    `symbol` is the request's id at the previous cycle's `position`. Where the host runs the encoder there are
    no ids, and each element leaves through `element`, with its place in the encoder's output.

    A general core reads its header meanwhile, so it holds the request against the model only at the end.
    """

    latency = RECEIVER_LATENCY

    request: Stream[data.View]
    settings: data.View
    hold: Signal
    started: Signal
    replied: Signal
    position: Signal
    latched: data.View
    busy: Signal
    requested: Signal
    refused: Signal
    refusal: Signal
    length: Signal
    symbol: Signal
    element: Stream[data.View]

    def __init__(
        self,
        max_length: int,
        vocabulary: int,
        id_bits: int,
        vectors: Vectors | None = None,
        model: LoadedModel | None = None,
    ) -> None:
        self._model = model
        self._max_length, self._vocabulary, self._vectors = max_length, vocabulary, vectors
        members = {
            "request": In(handshake(request_layout(id_bits))),
            "settings": In(SETTINGS),
            "hold": In(1),
            "started": In(1),
            "replied": In(1),
            "position": In(counter(max_length)),
            "latched": Out(SETTINGS),
            "busy": Out(1),
            "requested": Out(1),
            "refused": Out(1),
            "refusal": Out(Refusal),
            "length": Out(range(max_length + 1)),
            "symbol": Out(counter(vocabulary)),
        }
        if vectors is not None:
            words = max_length * ceiling(vectors.width, vectors.columns)
            members["element"] = Out(
                flow(host_element(words, vectors.columns, vectors.formats.activation_bits))
            )
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        accepted = self.request.valid & self.request.ready
        self._handshake(m, accepted)

        # In the cycle after a beat: store it, or note the first thing that is wrong.
        beat = register(m, self.request.payload, "beat")
        storing = valid_after(m, accepted, "storing")
        fault = Signal(Refusal)
        found = Signal(Refusal)
        good = storing & (fault == Refusal.NONE) & (found == Refusal.NONE)
        if self._vectors is None:
            self._store_ids(m, beat, good, found)
        else:
            self._store_elements(m, self._vectors, beat, good, found)
        with m.If(self.length == self._max_length):
            m.d.comb += found.eq(Refusal.TOO_LONG)
        with m.If(storing & (fault == Refusal.NONE)):
            m.d.sync += fault.eq(found)
        with m.If(~self.busy):
            m.d.sync += [fault.eq(Refusal.NONE), self.length.eq(0)]

        ending = storing & beat.last
        if self._model is not None:
            ending = self._hold_against(m, self._model, beat, good, ending, fault)
        complete = valid_after(m, ending, "complete")
        m.d.sync += self.refused.eq(complete & (fault != Refusal.NONE))
        m.d.sync += self.requested.eq((complete & (fault == Refusal.NONE)) | (self.requested & ~self.started))
        with m.If(complete & (fault != Refusal.NONE)):
            m.d.sync += self.refusal.eq(fault)
        return m

    def _hold_against(
        self, m: Module, model: LoadedModel, beat: data.View, good: Value, ending: Value, fault: Signal
    ) -> Value:
        """Gives the cycle in which that is done."""
        greatest = Signal.like(self.symbol, name="greatest_id", reset_less=True)
        with m.If(~self.busy):
            m.d.sync += greatest.eq(0)
        with m.Elif(good & (beat.data[: len(greatest)] > greatest)):
            m.d.sync += greatest.eq(beat.data)
        waiting = Signal()
        judging = waiting & model.known
        m.d.sync += waiting.eq(ending | (waiting & ~model.known))
        with m.If(judging & (fault == Refusal.NONE)):
            with m.If(self.length > model.traits.request_length):
                m.d.sync += fault.eq(Refusal.TOO_LONG)
            with m.Elif(greatest >= model.traits.source_vocabulary):
                m.d.sync += fault.eq(Refusal.UNKNOWN_ID)
        return judging

    def _handshake(self, m: Module, accepted: Value) -> None:
        with m.If(~self.busy):
            latched = record(SETTINGS, "settings_held")
            m.d.sync += latched.eq(self.settings)
            m.d.sync += latched.threshold.eq(
                Mux(self.settings.threshold > CERTAIN, CERTAIN, self.settings.threshold)
            )
            m.d.sync += [self.busy.eq(accepted), self.request.ready.eq(accepted | ~self.hold)]
        with m.If(accepted & self.request.payload.last):
            m.d.sync += self.request.ready.eq(0)
        with m.If(self.replied):
            m.d.sync += self.busy.eq(0)
        m.d.comb += self.latched.eq(latched)
        if self._model is not None:
            is_default = Signal(reset_less=True)
            with m.If(~self.busy):
                m.d.sync += is_default.eq(self.settings.threshold == IMAGES_THRESHOLD)
            with m.If(is_default):
                m.d.comb += self.latched.threshold.eq(self._model.traits.threshold)

    def _store_ids(self, m: Module, beat: data.View, good: Value, found: Signal) -> None:
        m.submodules.symbols = symbols = Ram(self.symbol.shape(), self._max_length, single_port=True)
        with m.If(beat.data >= self._vocabulary):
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

    def _store_elements(
        self, m: Module, vectors: Vectors, beat: data.View, good: Value, found: Signal
    ) -> None:
        element, spare_bits = self.element.payload, vectors.formats.spare_bits
        value = beat.data[:OPERAND_BITS]
        word = Signal.like(element.word, name="word")
        column = Signal.like(element.column, name="column")
        beats = vectors.width + 1 if vectors.formats.dynamic else vectors.width
        count = Signal(counter(beats))
        ends_vector = count == beats - 1
        is_element = good
        with m.If(beat.last & ~ends_vector):
            m.d.comb += found.eq(Refusal.PARTIAL_VECTOR)
        if vectors.formats.dynamic:  # A vector's first beat is its exponent.
            exponent = Signal(EXPONENT, reset_less=True)
            is_element = good & (count != 0)
            with m.If(count == 0):
                m.d.sync += exponent.eq(Mux(value > spare_bits, spare_bits, value))
            m.d.sync += [element.exponent.eq(exponent), element.value.eq(value.as_signed() << exponent)]
        else:
            m.d.sync += element.value.eq(value)

        with m.If(good):
            m.d.sync += [count.eq(Mux(ends_vector, 0, count + 1)), self.length.eq(self.length + ends_vector)]
        with m.If(is_element):
            m.d.sync += column.eq(column + 1)
            with m.If(ends_vector | (column == vectors.columns - 1)):
                m.d.sync += [word.eq(word + 1), column.eq(0)]
        with m.If(~self.busy):
            m.d.sync += [word.eq(0), column.eq(0), count.eq(0)]
        m.d.sync += [self.element.valid.eq(is_element), element.word.eq(word), element.column.eq(column)]
