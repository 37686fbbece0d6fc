"""What a softmax needs of a whole row, found as the row goes by: its maximum and its normaliser."""

from collections.abc import Callable

from amaranth import Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.timing import reciprocal_latency
from utgen_hdl.rtl.compute.tables import Inverse
from utgen_hdl.rtl.layouts import FACTOR, counter, result
from utgen_hdl.rtl.memory.head_memory import HeadMemory
from utgen_hdl.rtl.pipeline import Stream, exceeds, flow, greater, register, tree, valid_after
from utgen_hdl.rtl.slots import for_each, slot_of, slot_port


def candidates(m: Module, group: data.View, name: str) -> list[Value]:
    """A group's values a cycle later, with the least that there is in each row outside its mask."""
    bits = len(group.values[0])
    least = Const(-(1 << bits - 1), signed(bits))
    return [
        register(m, Mux(group.tag.mask[row], value, least), f"{name}_{row}")
        for row, value in enumerate(group.values)
    ]


def _run_on(
    m: Module, latest: Signal, valid: Value, whose: Value, count: int, update: Callable[[Value], Value]
) -> Value:
    """As `slots.accumulate`, for `count` that take turns and differ in the low bits of `whose`."""
    bits = ceil_log2(count)
    so_far = for_each(latest.shape(), 1 << bits, f"{latest.name}_of")[whose[:bits]] if bits else latest
    updated = update(Value.cast(so_far))
    with m.If(valid):
        m.d.sync += [latest.eq(updated), so_far.eq(updated)] if bits else latest.eq(updated)
    return updated


class OnlineSoftmax(wiring.Component):
    """`maximum` and `reciprocal` are those of `head`: its greatest score, and 1 over its sum of powers.

    Both follow it by a cycle. The latency is the reciprocal's, from the head's last group; the maximum comes
    4 cycles sooner. Rows outside a group's mask, such as positions that are still to come, count for
    nothing.
    """

    group: Stream[data.View]
    head: Signal
    slot: Signal
    maximum: Signal
    reciprocal: data.View

    def __init__(
        self, rows: int, heads: int, bits: int, longest: int, slots: Slots = ONE_SLOT, turns: int = 1
    ) -> None:
        """A head has at most `longest` elements. So many neighbouring heads' groups may come in `turns`."""
        self._turns = turns
        self._levels = ceil_log2(rows)
        self._heads = heads
        self._longest = longest
        self._slots = slots
        self.latency = reciprocal_latency(rows)
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "head": In(counter(heads)),
                **slot_port(slots),
                "maximum": Out(signed(bits)),
                "reciprocal": Out(FACTOR),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid, watch, cycles = self.group.valid, self.group.payload.tag.watch, 1 + self._levels
        tag = register(m, self.group.payload.tag, "tag", cycles)
        self._find_maxima(m, tag, valid_after(m, valid & watch.maximum, "scoring", cycles))
        self._find_reciprocals(m, tag, valid_after(m, valid & watch.sum, "summing", cycles))
        return m

    def _find_maxima(self, m: Module, tag: data.View, scoring: Signal) -> None:
        greatest = tree(m, candidates(m, self.group.payload, "score"), "greatest", greater)
        running = Signal(self.maximum.shape(), reset_less=True)
        slots = self._slots
        maxima = HeadMemory(m, self.maximum.shape(), self._heads, slots, "maximum")

        def greatest_so_far(last: Value) -> Value:
            return Mux(tag.first | exceeds(greatest, last), greatest, last)

        # Either slots or heads take turns, so those that do differ in this.
        whose = tag.head ^ tag.slot if slots.interleaved else tag.head
        count = max(self._turns, slots.count if slots.interleaved else 1)
        so_far = _run_on(m, running, scoring, whose, count, greatest_so_far)
        maxima.write(scoring & tag.last, slot_of(slots, tag), tag.head, so_far)
        m.d.comb += self.maximum.eq(maxima.read(slot_of(slots, self), self.head))

    def _find_reciprocals(self, m: Module, tag: data.View, summing: Signal) -> None:
        powers = [
            register(m, value[: numbers.PROBABILITY_FRACTION], f"power_{row}")
            for row, value in enumerate(self.group.payload.values)
        ]
        group_sum = tree(m, powers, "powers")
        total = Signal(numbers.PROBABILITY_FRACTION + ceil_log2(self._longest), reset_less=True)
        _run_on(m, total, summing, tag.head, self._turns, lambda last: Mux(tag.first, 0, last) + group_sum)

        m.submodules.inverse = inverse = Inverse(numbers.reciprocal, len(total))
        m.d.comb += inverse.x.eq(total)
        held = HeadMemory(m, FACTOR, self._heads, self._slots, "reciprocal")
        summed = register(m, tag, "summed", 1 + inverse.latency)
        inverted = valid_after(m, summing & tag.last, "inverted", 1 + inverse.latency)
        held.write(inverted, slot_of(self._slots, summed), summed.head, inverse.y.as_value())
        m.d.comb += self.reciprocal.eq(held.read(slot_of(self._slots, self), self.head))
