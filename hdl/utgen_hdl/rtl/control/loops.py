"""The counters of the loops over tokens, positions, steps and layers, and the conditions on them."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Action
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.rtl.layouts import counter, enumerated
from utgen_hdl.rtl.pipeline import register
from utgen_hdl.rtl.ports import Parts, Ports


def position_layout(max_length: int, columns: int) -> data.StructLayout:
    """`word` and `column` are the position's quotient and remainder by the number of columns."""
    return data.StructLayout(
        {
            "position": counter(max_length),
            "word": counter(ceiling(max_length, columns)),
            "column": counter(columns),
            "prefix": range(max_length + 1),  # position + 1
        }
    )


def place_layout(max_length: int, max_steps: int, layers: int, columns: int) -> data.StructLayout:
    position = position_layout(max_length, columns).members
    return data.StructLayout(
        {"decoding": 1, **position, "step": range(max_steps + 1), "layer": counter(layers)}
    )


def rewind(m: Module, place: Ports) -> None:
    m.d.sync += [place.position.eq(0), place.word.eq(0), place.column.eq(0), place.prefix.eq(1)]


def advance(m: Module, place: Ports, columns: int) -> None:
    m.d.sync += [place.position.eq(place.prefix), place.prefix.eq(place.prefix + 1)]
    with m.If(place.column == columns - 1):
        m.d.sync += [place.column.eq(0), place.word.eq(place.word + 1)]
    with m.Else():
        m.d.sync += place.column.eq(place.column + 1)


class Loops(wiring.Component):
    """`place` changes in the cycle after an `action`, and the conditions within 2 more.

    Each slot has its own. One of several gets each position that it is to hold through `admitted`.
    """

    latency = 1

    action: Signal
    last_layer: Signal  # of the loop that the sequencer is deciding
    length: Signal  # of the request, in positions
    step_limit: Signal  # 0: none
    admitted: Parts
    place: Parts
    more_positions: Signal
    more_layers: Signal
    steps_left: Signal
    more_steps: Signal

    def __init__(
        self, max_length: int, max_steps: Sequence[int], layers: int, columns: int, *, admits: bool = False
    ) -> None:
        """`max_steps` has the encoder's, if there is one, and then the decoder's."""
        self._max_steps, self._layers, self._columns, self._admits = max_steps, layers, columns, admits
        super().__init__(
            {
                "action": In(enumerated(Action)),
                "last_layer": In(counter(layers)),
                "length": In(range(max_length + 1)),
                "step_limit": In(8),
                **({"admitted": In(position_layout(max_length, columns))} if admits else {}),
                "place": Out(place_layout(max_length, max(max_steps), layers, columns)),
                **dict.fromkeys(("more_positions", "more_layers", "steps_left", "more_steps"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        place, has_encoder = self.place, len(self._max_steps) > 1

        with m.Switch(self.action):
            with m.Case(int(Action.START)):
                rewind(m, place)
                m.d.sync += [place.step.eq(0), place.layer.eq(0), place.decoding.eq(not has_encoder)]
            with m.Case(int(Action.NEXT_STEP)):
                m.d.sync += place.step.eq(place.step + 1)
            with m.Case(int(Action.NEXT_TOKEN)):
                advance(m, place, self._columns)
                m.d.sync += place.step.eq(0)
            if self._admits:
                with m.Case(int(Action.ADMIT)):
                    m.d.sync += [place[name].eq(self.admitted[name]) for name, _ in self.admitted.shape()]
                    with m.If(place.decoding | (not has_encoder)):  # The encoder's positions step together.
                        m.d.sync += [place.step.eq(0), place.decoding.eq(1)]
            if self._layers > 1:
                with m.Case(int(Action.NEXT_LAYER)):
                    m.d.sync += place.layer.eq(Mux(self.more_layers, place.layer + 1, 0))
            if has_encoder:
                with m.Case(int(Action.NEXT_POSITION)):
                    with m.If(self.more_positions):
                        advance(m, place, self._columns)
                    with m.Else():
                        rewind(m, place)
                with m.Case(int(Action.DECODE)):
                    m.d.sync += [place.step.eq(0), place.decoding.eq(1)]

        most = Mux(place.decoding, self._max_steps[-1], self._max_steps[0])
        limited = self.step_limit.any() & (self.step_limit < most)
        limit = register(m, Mux(limited, self.step_limit, most)[: len(place.step)], "limit")
        m.d.comb += [
            self.more_positions.eq(register(m, place.prefix < self.length, "has_more_positions")),
            self.more_layers.eq(place.layer != self.last_layer),
            self.steps_left.eq(register(m, place.step < limit, "has_steps_left")),
            self.more_steps.eq(register(m, place.step + 1 < limit, "has_more_steps")),
        ]
        return m
