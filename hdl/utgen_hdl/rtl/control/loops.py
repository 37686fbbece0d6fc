"""One slot's counters of steps and layers, and the conditions on its place."""

from collections.abc import Sequence

from amaranth import Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Action
from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import register
from utgen_hdl.rtl.slot_context import place_layout, position_layout
from utgen_hdl.rtl.traits import choose, most


class Loops(wiring.Component):
    """`place` changes in the cycle after an `action` or `admitting`, and the conditions within 2 more.

    In the decoder, a slot takes a step only while it is `active`. The encoder's positions all step together.
    """

    latency = 1

    action: Signal
    admitting: Signal
    active: Signal
    position: data.View  # from the dispatcher
    last_layer: Signal  # of the loop that the sequencer is deciding
    length: Signal  # of the request, in positions
    step_limit: Signal  # 0: none
    place: data.View
    stepping: Signal
    more_positions: Signal
    more_layers: Signal
    steps_left: Signal
    more_steps: Signal

    def __init__(
        self,
        max_length: int,
        max_steps: Sequence[Trait],
        layers: int,
        columns: int,
        *,
        has_encoder: Trait = True,
        slides: bool = False,
    ) -> None:
        """`max_steps` has the encoder's, if there can be one, and then the decoder's."""
        self._max_steps, self._layers, self._has_encoder = max_steps, layers, has_encoder
        steps = max(map(most, max_steps))
        super().__init__(
            {
                "action": In(Action),
                "admitting": In(1),
                "active": In(1),
                "position": In(position_layout(max_length, columns, slides=slides)),
                "last_layer": In(counter(layers)),
                "length": In(range(max_length + 1)),
                "step_limit": In(8),
                "place": Out(place_layout(max_length, steps, layers, columns, slides=slides)),
                "stepping": Out(1),
                "more_positions": Out(1),
                "more_layers": Out(1),
                "steps_left": Out(1),
                "more_steps": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += [self.place[name].eq(self.position[name]) for name, _ in self.position.shape()]
        self._count_steps(m)
        if self._layers > 1:
            self._count_layers(m)
        self._compare(m)
        return m

    def _count_steps(self, m: Module) -> None:
        step = Signal.like(self.place.step, name="step")
        decoding: Value = Const(1)
        if len(self._max_steps) > 1:
            encoded = Signal(name="encoded")
            decoding = choose(self._has_encoder, encoded, 1)
            with m.If(choose(self._has_encoder, self.action.matches(Action.START, Action.DECODE))):
                m.d.sync += [step.eq(0), encoded.eq(self.action == Action.DECODE)]
        with m.If(self.stepping):
            m.d.sync += step.eq(step + 1)
        with m.If(self.admitting & decoding):
            m.d.sync += step.eq(0)
        m.d.comb += [
            self.stepping.eq((self.action == Action.NEXT_STEP) & (self.active | ~decoding)),
            self.place.decoding.eq(decoding),
            self.place.step.eq(step),
        ]

    def _count_layers(self, m: Module) -> None:
        layer = Signal.like(self.place.layer, name="layer")
        with m.If(self.action == Action.NEXT_LAYER):
            m.d.sync += layer.eq(Mux(self.more_layers, layer + 1, 0))
        m.d.comb += [self.place.layer.eq(layer), self.more_layers.eq(layer != self.last_layer)]

    def _compare(self, m: Module) -> None:
        place = self.place
        *encoder, decoder = self._max_steps
        own = Mux(place.decoding, decoder, *encoder) if encoder else Value.cast(decoder)
        limited = self.step_limit.any() & (self.step_limit < own)
        limit = register(m, Mux(limited, self.step_limit, own)[: len(place.step)], "limit")
        m.d.comb += [
            self.more_positions.eq(register(m, place.prefix < self.length, "has_more_positions")),
            self.steps_left.eq(register(m, place.step < limit, "has_steps_left")),
            self.more_steps.eq(register(m, place.step + 1 < limit, "has_more_steps")),
        ]
