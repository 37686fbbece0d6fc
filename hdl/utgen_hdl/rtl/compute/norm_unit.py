"""Gathers a vector's sum and sum of squares as it goes by, and gives its mean and inverse root."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_golden.numbers import MULTIPLIER_BITS, OPERAND_BITS, Moments
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.timing import moments_latency
from utgen_hdl.rtl.compute.tables import Inverse
from utgen_hdl.rtl.layouts import counter, result, scalar
from utgen_hdl.rtl.pipeline import Stream, flow, register, round_shift, times, tree, valid_after
from utgen_hdl.rtl.slots import accumulate, for_each_head, slot_of, slot_port


class NormUnit(wiring.Component):
    """`scalar` is `numbers.Moments` of the last vector that it watched, or of `head` if that had several.

    `epsilon` comes with a head's first group, and the latency counts from its last.
    """

    group: Stream[data.View]
    epsilon: Signal
    head: Signal
    slot: Signal
    scalar: data.View

    def __init__(
        self, rows: int, heads: int, bits: int, moments: Moments, slots: Slots = ONE_SLOT, *, by_head: bool
    ) -> None:
        self._rows = rows
        self._moments = moments
        self._slots = slots
        self._heads = heads if by_head else 1
        self.latency = moments_latency(rows, centred=moments.centred)
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "epsilon": In(numbers.EPSILON_BITS),
                "head": In(counter(heads)),
                **slot_port(slots),
                "scalar": Out(scalar(OPERAND_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.group.payload.tag
        watching = self.group.valid & tag.watch.moments
        total, squares = self._gather(m, watching)
        if self._moments.centred:
            spread, mean = self._centre(m, total, squares)
        else:
            spread, mean = squares, Const(0, OPERAND_BITS)
        m.submodules.inverse_root = root = Inverse(numbers.inverse_root, len(spread))
        m.d.comb += root.x.eq(spread)

        held = for_each_head(self.scalar.shape(), self._heads, self._slots, "held")
        slot = register(m, tag.slot, "found_slot", self.latency - 1) if self._slots.several else 0
        for head in range(self._heads):
            is_for = Const(1) if self._heads == 1 else (tag.head == head) | (tag.ends & (tag.head == 0))
            with m.If(valid_after(m, watching & tag.last & is_for, f"found_{head}", self.latency - 1)):
                m.d.sync += held[slot][head].eq(Cat(mean, root.y))
        m.d.comb += self.scalar.eq(held[slot_of(self._slots, self)][self.head if self._heads > 1 else 0])
        return m

    def _gather(self, m: Module, watching: Value) -> tuple[Signal, Signal]:
        group, growth = self.group.payload, ceil_log2(self._moments.width)
        values = [
            register(m, value[:OPERAND_BITS].as_signed(), f"value_{row}")
            for row, value in enumerate(group.values)
        ]
        squared = [
            register(m, value * value, f"square_{row}")[: 2 * OPERAND_BITS - 1]
            for row, value in enumerate(values)
        ]
        latency = 2 + ceil_log2(self._rows)
        valid = valid_after(m, watching, "adding", latency)
        tag = register(m, group.tag, "tag", latency)
        epsilon = register(m, self.epsilon, "epsilon", latency)
        group_sum = register(m, tree(m, values, "values"), "group_sum")
        group_squares = tree(m, squared, "squares")

        total = Signal(signed(OPERAND_BITS + growth), reset_less=True)
        squares = Signal(2 * OPERAND_BITS - 1 + growth, reset_less=True)
        accumulate(self._slots, m, total, valid, tag, lambda last: Mux(tag.first, 0, last) + group_sum)
        accumulate(
            self._slots, m, squares, valid, tag, lambda last: Mux(tag.first, epsilon, last) + group_squares
        )
        return total, squares

    def _centre(self, m: Module, total: Signal, squares: Signal) -> tuple[Value, Value]:
        moments = self._moments
        short = register(
            m, round_shift(total, moments.sum_shift)[:MULTIPLIER_BITS].as_signed(), "short_total"
        )
        scaled_squares = register(m, times(squares, moments.width), "scaled_squares", 2)
        total_squared = register(m, short * short, "total_squared")
        spread = scaled_squares - total_squared.shift_left(2 * moments.sum_shift)
        fine_mean = register(m, short * moments.mean_multiplier, "fine_mean")
        mean = round_shift(fine_mean, moments.mean_shift)[:OPERAND_BITS].as_signed()
        return (
            register(m, Mux(spread < 0, 0, spread[: len(scaled_squares)]), "spread"),
            register(m, mean, "mean", 1 + Inverse.latency),
        )
