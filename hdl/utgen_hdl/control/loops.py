"""The counters of the token, position and step loops, and the conditions that the program tests on them."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Action
from utgen_hdl.datapath.layouts import counter, enumerated
from utgen_hdl.geometry import ceiling
from utgen_hdl.pipeline import register


def place_layout(design: Design) -> data.StructLayout:
    """`word` and `column` are the position's quotient and remainder by the number of columns."""
    return data.StructLayout(
        {
            "decoding": 1,
            "position": counter(design.max_length),
            "word": counter(ceiling(design.max_length, design.geometry.columns)),
            "column": counter(design.geometry.columns),
            "prefix": range(design.max_length + 1),  # position + 1
            "step": range(design.max_steps + 1),
        }
    )


class Loops(wiring.Component):
    """`place` changes in the cycle after an `action`, and the conditions within 2 more."""

    action: Signal
    length: Signal  # of the request, in positions
    step_limit: Signal  # 0: none
    place: Any
    more_positions: Signal
    steps_left: Signal
    more_steps: Signal

    def __init__(self, design: Design) -> None:
        self._design = design
        super().__init__(
            {
                "action": In(enumerated(Action)),
                "length": In(range(design.request_length + 1)),
                "step_limit": In(8),
                "place": Out(place_layout(design)),
                **dict.fromkeys(("more_positions", "steps_left", "more_steps"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        place, options = self.place, self._design.model.options

        def rewind() -> None:
            m.d.sync += [place.position.eq(0), place.word.eq(0), place.column.eq(0), place.prefix.eq(1)]

        def advance() -> None:
            m.d.sync += [place.position.eq(place.prefix), place.prefix.eq(place.prefix + 1)]
            with m.If(place.column == self._design.geometry.columns - 1):
                m.d.sync += [place.column.eq(0), place.word.eq(place.word + 1)]
            with m.Else():
                m.d.sync += place.column.eq(place.column + 1)

        with m.Switch(self.action):
            with m.Case(int(Action.START)):
                rewind()
                m.d.sync += [place.step.eq(0), place.decoding.eq(options.encoder is None)]
            with m.Case(int(Action.NEXT_STEP)):
                m.d.sync += place.step.eq(place.step + 1)
            with m.Case(int(Action.NEXT_TOKEN)):
                advance()
                m.d.sync += place.step.eq(0)
            if options.encoder is not None:
                with m.Case(int(Action.NEXT_POSITION)):
                    with m.If(self.more_positions):
                        advance()
                    with m.Else():
                        rewind()
                with m.Case(int(Action.DECODE)):
                    m.d.sync += [place.step.eq(0), place.decoding.eq(1)]

        most = Mux(place.decoding, options.decoder.max_steps, (options.encoder or options.decoder).max_steps)
        limited = self.step_limit.any() & (self.step_limit < most)
        limit = register(m, Mux(limited, self.step_limit, most)[: len(place.step)], "limit")
        m.d.comb += [
            self.more_positions.eq(register(m, place.prefix < self.length, "has_more_positions")),
            self.steps_left.eq(register(m, place.step < limit, "has_steps_left")),
            self.more_steps.eq(register(m, place.step + 1 < limit, "has_more_steps")),
        ]
        return m
