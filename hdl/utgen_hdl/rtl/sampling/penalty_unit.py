"""The repetition penalty: which ids a request has seen, and the two scales that their logits get."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_golden.numbers import MOST_SCALE, NO_PENALTY
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import DIVISION_CYCLES, MARKS_A_WORD
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register
from utgen_hdl.rtl.traits import choose

_WORD_LEVELS = exact_log2(MARKS_A_WORD)


class PenaltyUnit(wiring.Component):
    """Has a mark for each id. They are made afresh for every token, so one set serves every conversation.

    While `wanted`, it reads the `count` ids of a request's buffer, each a cycle after its `index`, and is
    `done` after `marking_cycles`. The scales are then `numbers.penalty_scales`, and `seen` has the marks of a
    group of logits in the cycle after it was `coming`.
    """

    latency = Ram.latency

    wanted: Signal
    penalty: Signal
    count: Signal
    index: Signal
    id: Signal
    done: Signal
    coming: Stream[Signal]  # whether it is the first
    seen: Signal
    if_negative: Signal
    if_positive: Signal

    def __init__(
        self,
        rows: int,
        ids: int,
        vocabulary: Trait,
        max_length: int,
        *,
        has_encoder: Trait = 0,
        start: Trait = 0,
    ) -> None:
        """It has room for so many `ids`. After an encoder, `start` is seen, though not in the buffer."""
        self._vocabulary, self._has_encoder, self._start = vocabulary, has_encoder, start
        self._ids = ids
        super().__init__(
            {
                "wanted": In(1),
                "penalty": In(16),
                "count": In(range(max_length + 1)),
                "index": Out(range(max_length + 1)),
                "id": In(counter(self._ids)),
                "done": Out(1),
                "coming": In(flow(1)),
                "seen": Out(rows),
                "if_negative": Out(range(MOST_SCALE + 1)),
                "if_positive": Out(range(MOST_SCALE + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words = ceiling(self._ids, MARKS_A_WORD)
        m.submodules.marks = marks = Ram(MARKS_A_WORD, words, wanted=self.wanted | self.coming.valid)
        self._look_up(m, marks)
        marked = Signal(_WORD_LEVELS + counter(words).width, reset_less=True)  # the id, or a word to clear
        bit, word = marked[:_WORD_LEVELS], marked[_WORD_LEVELS:]
        remainder = Signal.like(self.penalty, name="remainder", reset_less=True)
        m.d.comb += [
            marks.write_address.eq(word),
            self.if_negative.eq(Mux(self.penalty[-1], MOST_SCALE, self.penalty)),
        ]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [marked.eq(0), self.index.eq(0), remainder.eq(NO_PENALTY**2 >> DIVISION_CYCLES)]
                m.d.sync += self.done.eq(self.done & self.wanted)
                with m.If(self.wanted & ~self.done):
                    m.next = "dividing"
            with m.State("dividing"):
                self._divide(m, remainder)
                m.d.sync += bit.eq(bit + 1)
                with m.If(bit == DIVISION_CYCLES - 1):
                    m.next = "clearing"
            with m.State("clearing"):
                m.d.comb += marks.write_enable.eq(1)
                m.d.sync += word.eq(word + 1)
                with m.If(word == (self._vocabulary - 1) >> _WORD_LEVELS):
                    m.d.sync += marked.eq(choose(self._has_encoder, self._start, self.id))
                    m.next = "reading"
            with m.State("reading"):
                m.d.comb += marks.read_address.eq(word)
                m.next = "marking"
            with m.State("marking"):
                m.d.comb += [marks.write_enable.eq(1), marks.write_data.eq(marks.read_data | 1 << bit)]
                with m.If(self.index == self.count):
                    m.d.sync += self.done.eq(1)
                    m.next = "idle"
                with m.Else():
                    m.d.sync += [marked.eq(self.id), self.index.eq(self.index + 1)]
                    m.next = "reading"
        return m

    def _divide(self, m: Module, remainder: Signal) -> None:
        """A bit of the quotient. One that would be too large is all ones."""
        rest = remainder.shift_left(1) - self.penalty
        fits = ~rest[-1] | (self.penalty <= NO_PENALTY**2 >> DIVISION_CYCLES)
        m.d.sync += [
            remainder.eq(Mux(fits, rest, remainder.shift_left(1))),
            self.if_positive.eq(Cat(fits, self.if_positive)),
        ]

    def _look_up(self, m: Module, marks: Ram) -> None:
        rows = len(self.seen)
        levels = _WORD_LEVELS - exact_log2(rows)
        following = Signal(levels + len(marks.read_address), reset_less=True)
        group = Mux(self.coming.payload, 0, following)
        with m.If(self.coming.valid):
            m.d.sync += following.eq(group + 1)
        m.d.comb += marks.read_address.eq(group[levels:])
        part = register(m, group[:levels], "part") if levels else 0
        m.d.comb += self.seen.eq(marks.read_data.word_select(part, rows))
