"""Turns the beats that the bus brings into the words of each ring."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.layouts import counter
from utgen_hdl.pipeline import handshake, record
from utgen_hdl.ports import Ports


def order_layout(word_bits: Sequence[int], bus_bits: int, longest: int) -> data.StructLayout:
    """A burst for a `ring`: its first beat has `skip` words that are not wanted, then one and `more`."""
    skip = counter(bus_bits // min(word_bits))
    return data.StructLayout({"ring": counter(len(word_bits)), "skip": skip, "more": counter(longest)})


class Unpacker(wiring.Component):
    """Takes a beat or gives a word each cycle, whichever is narrower. `fill` has a bit for each ring."""

    latency = 1

    orders: Ports
    beats: Ports
    fill: Signal
    word: Signal

    def __init__(self, word_bits: Sequence[int], bus_bits: int, longest: int) -> None:
        self._word_bits, self._bus_bits = word_bits, bus_bits
        super().__init__(
            {
                "orders": In(handshake(order_layout(word_bits, bus_bits, longest))),
                "beats": In(handshake(bus_bits)),
                "fill": Out(len(word_bits)),
                "word": Out(max(word_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        beats, bus, coming = self.beats, self._bus_bits, self.orders.payload
        order = record(coming.shape(), "order")  # `skip` and `more` count on as words go by.
        part = Signal(counter(max(self._word_bits) // bus))  # of a word that takes several beats
        word = Signal.like(self.word, name="assembled", reset_less=True)
        working = Signal()
        ends_word = Signal()
        is_last = Signal(reset_less=True)
        stepping = working & beats.valid
        m.d.comb += [self.word.eq(word), self.orders.ready.eq(~working | (stepping & ends_word & is_last))]
        m.d.sync += self.fill.eq(Mux(stepping & ends_word, 1 << order.ring, 0))

        with m.Switch(order.ring):
            for ring, bits in enumerate(self._word_bits):
                with m.Case(ring):
                    if bits >= bus:
                        m.d.comb += [ends_word.eq(part == bits // bus - 1), beats.ready.eq(working)]
                        with m.If(stepping):
                            m.d.sync += word[:bits].eq(Cat(word[bus:bits], beats.payload))
                    else:
                        index = order.skip[: (bus // bits - 1).bit_length()]
                        m.d.comb += [ends_word.eq(1), beats.ready.eq(working & (index.all() | is_last))]
                        m.d.sync += word[:bits].eq(beats.payload.word_select(index, bits))
        with m.If(stepping):
            m.d.sync += part.eq(Mux(ends_word, 0, part + 1))
        with m.If(self.orders.ready):
            m.d.sync += [working.eq(self.orders.valid), order.eq(coming), is_last.eq(coming.more == 0)]
        with m.Elif(stepping & ends_word):
            m.d.sync += [
                order.skip.eq(order.skip + 1),
                order.more.eq(order.more - 1),
                is_last.eq(order.more == 1),
            ]
        return m
