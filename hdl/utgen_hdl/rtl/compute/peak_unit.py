"""Dynamic numbers: the scale under which each head of a K or V fits in bytes."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.timing import peak_latency
from utgen_hdl.rtl.compute.tables import Inverse
from utgen_hdl.rtl.layouts import FACTOR, counter, result
from utgen_hdl.rtl.memory.head_memory import HeadMemory
from utgen_hdl.rtl.pipeline import Stream, flow, greater, register, tree, valid_after
from utgen_hdl.rtl.slots import accumulate, slot_of, slot_port


class PeakUnit(wiring.Component):
    """`scale` is `numbers.peak_scale` of `head` in the last vector watched, beside its `reciprocal`.

    Both follow `head` and `slot` by a cycle.
    """

    group: Stream[data.View]
    head: Signal
    slot: Signal
    scale: Signal
    reciprocal: data.View

    def __init__(self, rows: int, heads: int, bits: int, slots: Slots = ONE_SLOT) -> None:
        self._slots = slots
        self._levels = ceil_log2(rows)
        self._heads = heads
        self.latency = peak_latency(rows)
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "head": In(counter(heads)),
                **slot_port(slots),
                "scale": Out(bits - numbers.PEAK_SHIFT),
                "reciprocal": Out(FACTOR),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        group, slots = self.group.payload, self._slots
        magnitudes = [
            register(m, (value ^ value[-1].as_signed())[numbers.PEAK_SHIFT : -1], f"magnitude_{row}")
            for row, value in enumerate(group.values)
        ]
        greatest = tree(m, magnitudes, "greatest", greater)
        tag = register(m, group.tag, "tag", 1 + self._levels)
        comparing = valid_after(m, self.group.valid & group.tag.watch.peak, "comparing", 1 + self._levels)
        peak = Signal(len(greatest), reset_less=True)
        accumulate(
            slots, m, peak, comparing, tag, lambda last: Mux(tag.first, greatest, greater(last, greatest))
        )

        m.submodules.inverse = inverse = Inverse(numbers.reciprocal, len(self.scale))
        m.d.comb += inverse.x.eq(register(m, peak + 1, "fresh_scale"))
        found = register(m, tag, "inverted_tag", 2 + inverse.latency)
        both = Cat(register(m, inverse.x, "inverted_scale", inverse.latency), inverse.y)
        held = HeadMemory(m, len(both), self._heads, slots, "held")
        inverted = valid_after(m, comparing & tag.last, "inverted", 2 + inverse.latency)
        held.write(inverted, slot_of(slots, found), found.head, both)
        m.d.comb += Cat(self.scale, self.reciprocal).eq(held.read(slot_of(slots, self), self.head))
        return m
