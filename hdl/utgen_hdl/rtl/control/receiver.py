"""Takes in a request, checks it, and keeps it and its settings until the reply is out."""

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import CERTAIN, NO_PENALTY, OPERAND_BITS
from utgen_hdl.config import IMAGES_THRESHOLD, Config
from utgen_hdl.isa.header import Traits
from utgen_hdl.isa.timing import RECEIVER_LATENCY
from utgen_hdl.rtl.layouts import EXPONENT, counter, host_element
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, record, register, valid_after
from utgen_hdl.rtl.ports import SETTINGS, Refusal, received_layout
from utgen_hdl.rtl.traits import choose, most


class Receiver(wiring.Component):
    """A good request raises `requested` after its last beat, until it has been `started`.

    A bad one is drained and pulses `refused`. Either way the next waits for `replied`.

    Its buffer has the conversation's ids: those that were kept, the request's up to `length`, and each
    `token` up to `count`. `symbol` is the one at the previous cycle's `position`, and a `guess` goes
    there. Where the host runs the encoder, each element leaves through `element`, with its place in the
    encoder's output.

    A general core reads its header meanwhile, so it holds the request against the model only at the end.
    """

    latency = RECEIVER_LATENCY

    request: Stream[data.View]
    settings: data.View
    hold: Signal
    started: Signal
    replied: Signal
    position: Signal
    held: Signal
    token: Stream[Signal]
    guess: Stream[Signal]
    storing: Signal
    count: Signal
    latched: data.View
    busy: Signal
    requested: Signal
    refused: Signal
    refusal: Signal
    length: Signal
    symbol: Signal
    element: Stream[data.View]

    def __init__(self, config: Config, traits: Traits, known: Signal | None = None) -> None:
        """A general core's `traits` are those of the request's model once that is `known`."""
        self._config, self._traits, self._known = config, traits, known
        self._longest = max(config.decoder.max_length, 0 if config.host_encoder else config.request_length)
        members = {
            "request": In(handshake(received_layout(config))),
            "settings": In(SETTINGS),
            "hold": In(1),
            "started": In(1),
            "replied": In(1),
            "position": In(counter(self._longest)),
            "held": In(range(config.decoder.max_length + 1)),
            "token": In(flow(counter(config.vocabulary))),
            "guess": In(flow(counter(config.vocabulary))),
            "latched": Out(SETTINGS),
            "busy": Out(1),
            "storing": Out(1),
            "requested": Out(1),
            "refused": Out(1),
            "refusal": Out(Refusal),
            "length": Out(range(config.request_length + 1)),
            "count": Out(range(config.decoder.max_length + 1)),
            "symbol": Out(counter(max(config.source_vocabulary, config.vocabulary))),
        }
        if config.host_encoder:
            geometry = config.geometry
            words = config.request_length * geometry.words(config.width)
            members["element"] = Out(
                flow(host_element(words, geometry.columns, config.formats.activation_bits))
            )
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        accepted = self.request.valid & self.request.ready
        self._handshake(m, accepted)

        # In the cycle after a beat: store it, or note the first thing that is wrong.
        beat = register(m, self.request.payload, "beat")
        has_beat = valid_after(m, accepted, "has_beat")
        fault = Signal(Refusal)
        found = Signal(Refusal)
        closes = beat.closes if self._config.bands else Const(0, 1)
        m.d.comb += self.storing.eq(has_beat & ~closes & (fault == Refusal.NONE) & (found == Refusal.NONE))
        symbols = self._keep_tokens(m)
        if self._config.host_encoder:
            self._store_elements(m, beat, self.storing, found)
        else:
            self._store_ids(m, symbols, beat, found)
        if self._config.slots.drafts:
            self._store_guess(m, symbols)
        with m.If((self.length == self._config.request_length) & ~closes):
            m.d.comb += found.eq(Refusal.TOO_LONG)
        if self._config.bands and self._known is None:
            with m.If(beat.partial):
                m.d.comb += found.eq(Refusal.PARTIAL_VECTOR)
        self._check_settings(m, found)
        with m.If(has_beat & (fault == Refusal.NONE)):
            m.d.sync += fault.eq(found)
        with m.If(~self.busy):
            m.d.sync += [
                fault.eq(Refusal.NONE),
                self.length.eq(self.settings.keep if most(self._traits.keeps) else 0),
            ]

        ending = has_beat & beat.last
        if self._known is not None:
            ending = self._hold_against_model(m, self._known, beat, ending, fault)
        complete = valid_after(m, ending, "complete")
        m.d.sync += self.refused.eq(complete & (fault != Refusal.NONE))
        m.d.sync += self.requested.eq((complete & (fault == Refusal.NONE)) | (self.requested & ~self.started))
        with m.If(complete & (fault != Refusal.NONE)):
            m.d.sync += self.refusal.eq(fault)
        return m

    @property
    def _lacks_penalty(self) -> Value:
        asked = self.latched.repetition_penalty
        return choose(self._traits.penalty, 0, asked.any() & (asked != NO_PENALTY))

    def _check_settings(self, m: Module, found: Signal) -> None:
        keep, held = self.latched.keep, self.held if most(self._traits.keeps) else 0
        if self._known is None:
            with m.If(self._lacks_penalty):
                m.d.comb += found.eq(Refusal.NO_PENALTY)
        with m.If((keep > held) | choose(self._traits.rewinds, 0, keep.any() & (keep != held))):
            m.d.comb += found.eq(Refusal.NOT_HELD)
        with m.If(self.latched.conversation > self._config.slots.requests):
            m.d.comb += found.eq(Refusal.NO_CONVERSATION)

    def _hold_against_model(
        self, m: Module, known: Signal, beat: data.View, ending: Value, fault: Signal
    ) -> Value:
        """Gives the cycle in which that is done. Another model than the last has nothing held."""
        greatest = Signal.like(self.symbol, name="greatest_id", reset_less=True)
        with m.If(~self.busy):
            m.d.sync += greatest.eq(0)
        with m.Elif(self.storing & (beat.data[: len(greatest)] > greatest)):
            m.d.sync += greatest.eq(beat.data)
        has_frames = Signal(reset_less=True)
        is_whole = Signal(reset_less=True)
        with m.If(ending):
            m.d.sync += [has_frames.eq(beat.closes), is_whole.eq(beat.closes & ~beat.partial)]
        waiting = Signal()
        judging = waiting & known
        m.d.sync += waiting.eq(ending | (waiting & ~known))
        with m.If(judging & (fault == Refusal.NONE)):
            with m.If(self.latched.keep > self.held):
                m.d.sync += fault.eq(Refusal.NOT_HELD)
            with m.Elif(has_frames & (self._traits.bands == 0)):
                m.d.sync += fault.eq(Refusal.UNKNOWN_ID)
            with m.Elif(~is_whole & (self._traits.bands != 0)):
                m.d.sync += fault.eq(Refusal.PARTIAL_VECTOR)
            with m.Elif(self.length > self._traits.request_length):
                m.d.sync += fault.eq(Refusal.TOO_LONG)
            with m.Elif(greatest >= self._traits.source_vocabulary):
                m.d.sync += fault.eq(Refusal.UNKNOWN_ID)
            with m.Elif(self._lacks_penalty):
                m.d.sync += fault.eq(Refusal.NO_PENALTY)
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
        if self._known is not None:
            is_default = Signal(reset_less=True)
            with m.If(~self.busy):
                m.d.sync += is_default.eq(self.settings.threshold == IMAGES_THRESHOLD)
            with m.If(is_default):
                m.d.comb += self.latched.threshold.eq(self._traits.threshold)

    def _keep_tokens(self, m: Module) -> Ram:
        """They follow the prompt, or take the place of a source, which is of no more use by then."""
        m.submodules.symbols = symbols = Ram(self.symbol.shape(), self._longest, single_port=True)
        appending = self.token.valid & (self.count != self._config.decoder.max_length)
        with m.If(self.started):
            m.d.sync += self.count.eq(choose(self._traits.has_encoder, 0, self.length))
        with m.Elif(appending):
            m.d.sync += self.count.eq(self.count + 1)
        m.d.comb += [
            symbols.write_enable.eq(appending),
            symbols.write_address.eq(self.count),
            symbols.write_data.eq(self.token.payload),
            symbols.read_address.eq(self.position),
            self.symbol.eq(symbols.read_data),
        ]
        return symbols

    def _store_guess(self, m: Module, symbols: Ram) -> None:
        with m.If(self.guess.valid):
            m.d.comb += [
                symbols.write_enable.eq(1),
                symbols.write_address.eq(self.position),
                symbols.write_data.eq(self.guess.payload),
            ]

    def _store_ids(self, m: Module, symbols: Ram, beat: data.View, found: Signal) -> None:
        with m.If(beat.data >= self._config.source_vocabulary):
            m.d.comb += found.eq(Refusal.UNKNOWN_ID)
        with m.If(self.storing):
            m.d.sync += self.length.eq(self.length + 1)
            m.d.comb += symbols.write_enable.eq(1)
        with m.If(~self.token.valid):
            m.d.comb += [symbols.write_address.eq(self.length), symbols.write_data.eq(beat.data)]

    def _store_elements(self, m: Module, beat: data.View, good: Value, found: Signal) -> None:
        config = self._config
        element, spare_bits = self.element.payload, config.formats.spare_bits
        value = beat.data[:OPERAND_BITS]
        word = Signal.like(element.word, name="word")
        column = Signal.like(element.column, name="column")
        beats = config.position_beats
        count = Signal(counter(beats))
        ends_vector = count == beats - 1
        is_element = good
        with m.If(beat.last & ~ends_vector):
            m.d.comb += found.eq(Refusal.PARTIAL_VECTOR)
        if config.formats.dynamic:  # A vector's first beat is its exponent.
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
            with m.If(ends_vector | (column == config.geometry.columns - 1)):
                m.d.sync += [word.eq(word + 1), column.eq(0)]
        with m.If(~self.busy):
            m.d.sync += [word.eq(0), column.eq(0), count.eq(0)]
        m.d.sync += [self.element.valid.eq(is_element), element.word.eq(word), element.column.eq(column)]
