"""From the logits to a reply."""

from collections.abc import Iterable

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import NO_PENALTY, SHARE_FRACTION, draw_bits
from utgen_hdl.config import Config
from utgen_hdl.isa.header import Traits
from utgen_hdl.rtl.layouts import FACTOR, counter
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, register
from utgen_hdl.rtl.ports import SETTINGS
from utgen_hdl.rtl.sampling.reorder_buffer import ReorderBuffer
from utgen_hdl.rtl.sampling.sampler import Sampler
from utgen_hdl.rtl.sampling.shaper import Shaper, Shaping, shaping_signature
from utgen_hdl.rtl.sampling.softmax_argmax_unit import Ranking, SoftmaxArgmaxUnit, ranking_signature
from utgen_hdl.rtl.sampling.transmitter import Transmitter
from utgen_hdl.rtl.slots import add_numbered
from utgen_hdl.rtl.traits import choose, most


class Selection(wiring.PureInterface):
    """The selector, as the controller sees it for one request."""

    settings: data.View
    start: Signal
    claim: Signal
    final_position: Signal
    refused: Signal
    open: Signal
    steps: Signal
    token: Signal
    selected: Signal
    shapes: Signal  # its token is not just the greatest logit's
    paused: Signal  # it has filled its room in the reorder buffer, and must wait its turn
    pending: Signal
    number: Signal  # of the next token to be claimed, from 1
    last: Signal
    replied: Signal


def selection_signature(config: Config) -> wiring.Signature:
    return wiring.Signature(
        {
            "settings": Out(SETTINGS),
            "start": Out(1),
            "claim": Out(1),
            "final_position": Out(1),
            "refused": Out(1),
            "open": Out(1),
            "steps": Out(8),
            "token": In(counter(config.vocabulary)),
            "selected": In(1),
            "shapes": In(1),
            "paused": In(1),
            "pending": In(1),
            "number": In(range(config.decoder.max_length + 2)),
            "last": In(1),
            "replied": In(1),
        }
    )


class Selector(wiring.Component):
    """Chooses each token from the `result`s that go by, and sends it with its probability and its steps.

    Each request that can be open has a sampler and a transmitter. The latency is from the distribution's last
    group to the reply's beat.
    """

    selections: list[Selection]
    arrived: Stream[Signal]
    shaper: Shaping
    coming: Stream[Signal]
    shaping: data.View
    result: Stream[data.View]
    powers: data.View
    inverse_temperatures: data.View
    reply: Stream[data.View]
    language: Signal  # of speech. Unless it is 0, it is the reply's first token.
    replying: Signal  # to which of the open requests
    ranking: Ranking

    def __init__(self, config: Config, heads: int, traits: Traits) -> None:
        self._traits = traits
        limits, slots = config.decoder, config.slots
        self._samplers = [Sampler(draw_bits(config.vocabulary)) for _ in range(slots.requests)]
        self._softmax_argmax_unit = SoftmaxArgmaxUnit(
            config.geometry.rows, heads, config.formats.activation_bits, config.vocabulary, slots
        )
        self._transmitters = [
            Transmitter(limits.max_length, traits.ends, config.id_bits) for _ in self._samplers
        ]
        self._reorder_buffer = (
            ReorderBuffer(slots.requests, config.reply_ring, config.id_bits) if slots.several else None
        )
        self._pauses, self._room = limits.max_length > config.reply_ring, config.waiting_tokens
        self._drafts = slots.drafts
        self._shaper = Shaper(config, traits, self._softmax_argmax_unit.group.payload.shape())
        self.latency = config.timing.overheads.drain - config.timing.result
        super().__init__(
            {
                "selections": In(selection_signature(config)).array(slots.requests),
                "arrived": In(flow(counter(slots.requests))),
                "shaper": In(shaping_signature(config)),
                "coming": In(flow(1)),
                "shaping": self._shaper.signature.members["shaping"],
                "result": self._softmax_argmax_unit.signature.members["group"],
                "powers": self._softmax_argmax_unit.signature.members["powers"],
                "inverse_temperatures": Out(data.ArrayLayout(FACTOR, slots.requests)),
                "reply": self._transmitters[0].signature.members["reply"],
                "replying": Out(counter(slots.requests)),
                **({"ranking": In(ranking_signature(config.vocabulary, slots))} if slots.drafts else {}),
                **({"language": In(counter(config.vocabulary))} if config.bands else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.softmax_argmax_unit = softmax = self._softmax_argmax_unit
        broadcast(m, self.result, softmax.group)
        m.d.comb += [
            port.eq(self._cut(power)) for port, power in zip(softmax.powers, self.powers, strict=True)
        ]
        add_numbered(m, "sampler", self._samplers)
        add_numbered(m, "transmitter", self._transmitters)
        for request in range(len(self.selections)):
            self._serve(m, request)
        self._shape(m)
        if self._drafts:
            wiring.connect(m, wiring.flipped(self.ranking), softmax.ranking)
        if most(self._traits.bands):
            firsts = Cat(transmitter.number == 2 for transmitter in self._transmitters)
            forcing = register(m, Mux(self.language.any(), firsts, 0), "forcing")
            m.d.comb += [softmax.forcing.eq(forcing), softmax.forced.eq(self.language)]
        if self._reorder_buffer is None:
            wiring.connect(m, self._transmitters[0].reply, wiring.flipped(self.reply))
            m.d.comb += self.selections[0].replied.eq(self._transmitters[0].replied)
        else:
            self._reorder(m, self._reorder_buffer)
        return m

    def _cut(self, fraction: Value) -> Value:
        """A general core draws with just the bits that the model's own would have."""
        surplus = self._traits.surplus_bits
        return (
            Cat(fraction[: len(surplus)] & ~surplus, fraction[len(surplus) :])
            if isinstance(surplus, Value)
            else fraction
        )

    def _serve(self, m: Module, request: int) -> None:
        selection, softmax = self.selections[request], self._softmax_argmax_unit
        sampler, transmitter = self._samplers[request], self._transmitters[request]
        m.d.comb += [
            sampler.seed.eq(selection.settings.seed),
            sampler.inverse_temperature.eq(selection.settings.inverse_temperature),
            sampler.start.eq(selection.start),
            sampler.draw.eq(transmitter.claimed),
            self.inverse_temperatures[request].eq(sampler.factor),
            transmitter.token_limit.eq(selection.settings.token_limit),
            transmitter.token.eq(softmax.token[request]),
            transmitter.selected.valid.eq(softmax.selected[request]),
            transmitter.selected.payload.eq(softmax.probability),
            selection.token.eq(softmax.token[request]),
            selection.selected.eq(softmax.selected[request]),
            transmitter.start.eq(selection.start),
            transmitter.claim.eq(selection.claim),
            transmitter.steps.eq(selection.steps),
            transmitter.final_position.eq(selection.final_position),
            transmitter.refused.eq(selection.refused),
            selection.pending.eq(transmitter.pending),
            selection.number.eq(transmitter.number),
            selection.last.eq(transmitter.last),
        ]

    def _shape(self, m: Module) -> None:
        m.submodules.shaper = shaper = self._shaper
        softmax, traits = self._softmax_argmax_unit, self._traits
        wiring.connect(m, wiring.flipped(self.shaper), shaper.control)
        broadcast(m, self.result, shaper.group)
        broadcast(m, self.coming, shaper.coming)

        def chosen(values: Iterable[Value]) -> Value:
            return Value.cast(Array(values)[self.shaper.request if len(self.selections) > 1 else 0])

        penalising = []
        for request, (selection, sampler) in enumerate(zip(self.selections, self._samplers, strict=True)):
            asked = selection.settings.repetition_penalty
            differs = Mux(asked.any(), asked != NO_PENALTY, Value.cast(traits.penalty != NO_PENALTY))
            penalising.append(register(m, choose(traits.penalty, differs), f"penalising_{request}"))
            m.d.comb += selection.shapes.eq(sampler.sampling | penalising[-1] | traits.bans)
        share = shaper.settings.top_p.shift_left(len(softmax.fraction) - SHARE_FRACTION)
        random = self._cut(chosen(sampler.random for sampler in self._samplers))
        m.d.comb += [
            shaper.settings.eq(chosen(selection.settings.as_value() for selection in self.selections)),
            shaper.sampling.eq(chosen(sampler.sampling for sampler in self._samplers)),
            shaper.penalising.eq(chosen(penalising)),
            shaper.first.eq(
                chosen(transmitter.number == 2 + traits.preamble for transmitter in self._transmitters)
            ),
            shaper.last.eq(chosen(transmitter.final for transmitter in self._transmitters)),
            shaper.heavy.eq(softmax.heavy),
            shaper.target.eq(softmax.target),
            shaper.powers.eq(softmax.powers),
            softmax.fraction.eq(Mux(shaper.totalling, share, random)),
            softmax.holding.eq(shaper.weighing),
            self.shaping.eq(shaper.shaping),
        ]

    def _reorder(self, m: Module, reorder_buffer: ReorderBuffer) -> None:
        m.submodules.reorder_buffer = reorder_buffer
        wiring.connect(m, reorder_buffer.reply, wiring.flipped(self.reply))
        broadcast(m, self.arrived, reorder_buffer.arrived)
        m.d.comb += self.replying.eq(reorder_buffer.oldest)
        for request, selection in enumerate(self.selections):
            wiring.connect(m, self._transmitters[request].reply, reorder_buffer.tokens[request])
            m.d.comb += [
                reorder_buffer.open[request].eq(selection.open),
                selection.replied.eq(reorder_buffer.replied[request]),
            ]
            if self._pauses:  # The oldest never does, so its reply goes on.
                is_full = self._transmitters[request].number > self._room
                m.d.sync += selection.paused.eq(is_full & selection.open & (reorder_buffer.oldest != request))
