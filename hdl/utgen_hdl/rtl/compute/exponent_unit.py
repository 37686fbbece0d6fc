"""Dynamic numbers: how many bits each vector must drop to fit a lane."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.timing import EXPONENT_LATENCY
from utgen_hdl.rtl.compute.tables import leading_one
from utgen_hdl.rtl.layouts import EXPONENT, counter, result
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after
from utgen_hdl.rtl.slots import accumulate, for_each


class ExponentUnit(wiring.Component):
    """Finds `numbers.exponent` of every result. `watched` has each slot's last that was to be watched.

    An operand's is kept under the address of its first `word`, and is `stored` a cycle after `read_address`.
    `given` keeps one that came from a host, in cycles when no result goes by.
    """

    latency = EXPONENT_LATENCY

    group: Stream[data.View]
    is_operand: Signal
    word: Signal
    given: Stream[data.View]
    read_address: Signal
    watched: data.View
    stored: Signal

    def __init__(self, rows: int, heads: int, bits: int, words: int, slots: Slots = ONE_SLOT) -> None:
        self._words, self._slots = words, slots
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "is_operand": In(1),
                "word": In(counter(words)),
                "given": In(flow(data.StructLayout({"word": counter(words), "exponent": EXPONENT}))),
                "read_address": In(counter(words)),
                "watched": Out(data.ArrayLayout(EXPONENT, slots.count)),
                "stored": Out(EXPONENT),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, tag, given = self.group.valid, self.group.payload.tag, self.given.payload
        # The greatest magnitude has the same leading one as all of them ORed together.
        magnitudes = [value ^ value[-1].as_signed() for value in self.group.payload.values]
        high = reduce(or_, (magnitude[OPERAND_BITS - 1 : -1] for magnitude in magnitudes))
        seen = Signal(len(high), reset_less=True)
        first_word = Signal.like(self.word, reset_less=True)
        accumulate(self._slots, m, seen, valid, tag, lambda last: Mux(tag.begins, 0, last) | high)
        accumulate(self._slots, m, first_word, valid, tag, lambda last: Mux(tag.begins, self.word, last))
        exponent = register(m, leading_one(Cat(Const(1, 1), seen)), "exponent")

        held = for_each(EXPONENT, self._slots.count, "held")
        slot = register(m, tag.slot, "holding_slot", 2) if self._slots.several else 0
        with m.If(valid_after(m, valid & tag.ends & tag.watch.exponent, "holding", 2)):
            m.d.sync += held[slot].eq(exponent)
        m.submodules.exponents = exponents = Ram(len(self.stored), self._words)
        keeping = valid_after(m, valid & tag.ends & self.is_operand, "keeping", 2)
        m.d.comb += [
            self.watched.eq(Cat(held)),
            exponents.write_enable.eq(keeping | self.given.valid),
            exponents.write_address.eq(Mux(keeping, register(m, first_word, "kept_word"), given.word)),
            exponents.write_data.eq(Mux(keeping, exponent, given.exponent)),
            exponents.read_address.eq(self.read_address),
            self.stored.eq(exponents.read_data),
        ]
        return m
