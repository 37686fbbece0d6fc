"""Turns the beats that the bus brings into the words of each FIFO."""

from collections.abc import Sequence
from itertools import pairwise

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import ShapeLike, Stream, flow, handshake, record, register


def order_layout(word_bits: Sequence[int], bus_bits: int, longest: int, tag: ShapeLike) -> data.StructLayout:
    """One word of this `size` and `more`. The first is `skip` words of the least size into its beat."""
    skip = counter(bus_bits // min(word_bits))
    return data.StructLayout(
        {"size": counter(len(word_bits)), "skip": skip, "more": counter(longest), "tag": tag}
    )


class Unpacker(wiring.Component):
    """Takes a beat or gives a word each cycle, whichever is narrower.

    A word has zeros above its own bits, its order's `tag`, and whether it is that order's `last`.
    """

    latency = 1

    orders: Stream[data.View]
    beats: Stream[Signal]
    words: Stream[data.View]

    def __init__(self, word_bits: Sequence[int], bus_bits: int, longest: int, tag: ShapeLike) -> None:
        self._word_bits, self._bus_bits = word_bits, bus_bits
        super().__init__(
            {
                "orders": In(handshake(order_layout(word_bits, bus_bits, longest, tag))),
                "beats": In(handshake(bus_bits)),
                "words": Out(flow(data.StructLayout({"data": max(word_bits), "tag": tag, "last": 1}))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beats, bus, coming = self.beats, self._bus_bits, self.orders.payload
        order = record(coming.shape(), "order")  # `skip` and `more` count on as words go by.
        part = Signal(counter(max(self._word_bits) // bus))  # of a word that takes several beats
        stride = Signal.like(order.skip, name="stride")
        working = Signal()
        ends_word = Signal()
        is_last = Signal(reset_less=True)
        stepping = working & beats.valid
        m.d.comb += [
            self.orders.ready.eq(~working | (stepping & ends_word & is_last)),
            self.words.payload.data.eq(self._assemble(m, order, part, stepping)),
            self.words.payload.tag.eq(register(m, order.tag, "tag")),
            self.words.payload.last.eq(register(m, is_last, "was_last")),
        ]
        m.d.sync += self.words.valid.eq(stepping & ends_word)

        with m.Switch(order.size):
            for size, bits in enumerate(self._word_bits):
                with m.Case(size):
                    if bits >= bus:
                        m.d.comb += [ends_word.eq(part == bits // bus - 1), beats.ready.eq(working)]
                    else:
                        ends_beat = self._index(order, bits).all() | is_last
                        m.d.comb += [ends_word.eq(1), beats.ready.eq(working & ends_beat)]
                        m.d.comb += stride.eq(bits // min(self._word_bits))
        with m.If(stepping):
            m.d.sync += part.eq(Mux(ends_word, 0, part + 1))
        with m.If(self.orders.ready):
            m.d.sync += [working.eq(self.orders.valid), order.eq(coming), is_last.eq(coming.more == 0)]
        with m.Elif(stepping & ends_word):
            m.d.sync += [
                order.skip.eq(order.skip + stride),
                order.more.eq(order.more - 1),
                is_last.eq(order.more == 1),
            ]
        return m

    def _index(self, order: data.View, bits: int) -> Value:
        """Of a word that is narrower than the bus, in its beat."""
        return order.skip[exact_log2(bits // min(self._word_bits)) :]

    def _assemble(self, m: Module, order: data.View, part: Signal, stepping: Value) -> Value:
        """Each piece comes from the same bits for every size that has it, so most pieces need no logic."""
        beat, bus, pieces = self.beats.payload, self._bus_bits, []
        for low, high in pairwise(sorted({*self._word_bits, *range(0, max(self._word_bits), bus)})):
            source = beat.word_select(self._index(order, high), high) if high < bus else beat
            piece = Signal(high - low, name=f"bits_from_{low}", reset_less=True)
            with m.If(stepping & (part == low // bus)):
                m.d.sync += piece.eq(source[low % bus :])
            if narrower := [size for size, bits in enumerate(self._word_bits) if bits <= low]:
                with m.If(order.size.matches(*narrower)):
                    m.d.sync += piece.eq(0)
            pieces.append(piece)
        return Cat(pieces)
