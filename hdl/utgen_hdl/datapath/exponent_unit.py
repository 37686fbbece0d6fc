"""Dynamic numbers: how many bits each vector must drop to fit a lane."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.datapath.tables import leading_one
from utgen_hdl.layouts import EXPONENT, counter, result
from utgen_hdl.memory.ram import Ram
from utgen_hdl.pipeline import flow, register, valid_after
from utgen_hdl.ports import Ports


class ExponentUnit(wiring.Component):
    """Finds `numbers.exponent` of every result. `watched` is that of the last one that it was to watch.

    An operand's is kept under the address of its first `word`, and is `stored` a cycle after `read_address`.
    `given` keeps one that came from a host, in cycles when no result goes by.
    """

    latency = 3

    group: Ports
    is_operand: Signal
    word: Signal
    given: Ports
    read_address: Signal
    watched: Signal
    stored: Signal

    def __init__(self, rows: int, heads: int, bits: int, words: int) -> None:
        self._words = words
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits))),
                "is_operand": In(1),
                "word": In(counter(words)),
                "given": In(flow(data.StructLayout({"word": counter(words), "exponent": EXPONENT}))),
                "read_address": In(counter(words)),
                **dict.fromkeys(("watched", "stored"), Out(EXPONENT)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, tag, given = self.group.valid, self.group.payload.tag, self.given.payload
        # The greatest magnitude has the same leading one as all of them ORed together.
        high = reduce(
            or_, ((each ^ each[-1].as_signed())[OPERAND_BITS - 1 : -1] for each in self.group.payload.values)
        )
        seen = Signal(len(high), reset_less=True)
        first_word = Signal.like(self.word, reset_less=True)
        with m.If(valid):
            m.d.sync += seen.eq(Mux(tag.begins, 0, seen) | high)
        with m.If(valid & tag.begins):
            m.d.sync += first_word.eq(self.word)
        exponent = register(m, leading_one(Cat(Const(1, 1), seen)), "exponent")

        held = Signal(EXPONENT, reset_less=True)
        with m.If(valid_after(m, valid & tag.ends & tag.watch.exponent, "holding", 2)):
            m.d.sync += held.eq(exponent)
        m.submodules.exponents = exponents = Ram(len(held), self._words)
        keeping = valid_after(m, valid & tag.ends & self.is_operand, "keeping", 2)
        m.d.comb += [
            self.watched.eq(held),
            exponents.write_enable.eq(keeping | self.given.valid),
            exponents.write_address.eq(Mux(keeping, register(m, first_word, "kept_word"), given.word)),
            exponents.write_data.eq(Mux(keeping, exponent, given.exponent)),
            exponents.read_address.eq(self.read_address),
            self.stored.eq(exponents.read_data),
        ]
        return m
