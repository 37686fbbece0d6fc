"""Gathers a vector's sum and sum of squares as it goes by, and gives its mean and inverse root."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_golden.numbers import MULTIPLIER_BITS, OPERAND_BITS, Moments
from utgen_hdl.config import MEAN_SHIFT, ONE_SLOT, Slots
from utgen_hdl.isa.header import Centring
from utgen_hdl.isa.timing import moments_latency
from utgen_hdl.rtl.compute.tables import Inverse
from utgen_hdl.rtl.layouts import counter, result, scalar
from utgen_hdl.rtl.memory.head_memory import HeadMemory
from utgen_hdl.rtl.pipeline import Stream, flow, register, round_shift, shift_left, times, tree, valid_after
from utgen_hdl.rtl.slots import accumulate, for_each, slot_of, slot_port
from utgen_hdl.rtl.traits import choose


class NormUnit(wiring.Component):
    """`scalar` is `numbers.Moments` of the last vector that it watched, or of `head` if that had several.

    Once a vector of several has given its first, the others mean nothing until they come. It follows `head`
    and `slot` by a cycle. `epsilon` comes with a head's first group, and the latency counts from its last.
    `moments` sizes the unit, and `centring` has the constants.
    """

    group: Stream[data.View]
    epsilon: Signal
    keeps_mean: Signal  # with each group
    head: Signal
    slot: Signal
    scalar: data.View

    def __init__(
        self,
        rows: int,
        heads: int,
        bits: int,
        moments: Moments,
        centring: Centring,
        slots: Slots = ONE_SLOT,
        *,
        by_head: bool,
    ) -> None:
        self._centring = centring
        self._rows = rows
        self._moments = moments
        self._slots = slots
        self._heads = heads if by_head else 1
        self.latency = moments_latency(rows, centred=moments.centred)
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "epsilon": In(numbers.EPSILON_BITS),
                "keeps_mean": In(1),
                "head": In(counter(heads)),
                **slot_port(slots),
                "scalar": Out(scalar(OPERAND_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        watching = self.group.valid & self.group.payload.tag.watch.moments
        total, squares = self._gather(m, watching)
        if self._moments.centred:
            spread, mean = self._centre(m, total, squares)
        else:
            spread, mean = squares, Const(0, OPERAND_BITS)
        m.submodules.inverse_root = root = Inverse(numbers.inverse_root, len(spread))
        m.d.comb += root.x.eq(spread)

        self._keep(m, watching, Cat(mean, root.y))
        return m

    def _keep(self, m: Module, watching: Value, found: Value) -> None:
        slots, cycles = self._slots, self.latency - 1
        tag = register(m, self.group.payload.tag, "found_tag", cycles)
        is_found = valid_after(m, watching & self.group.payload.tag.last, "is_found", cycles)
        slot = slot_of(slots, tag)
        asking = register(m, self.slot, "asking_slot") if slots.several else 0
        is_whole = tag.ends & (tag.head == 0) if self._heads > 1 else Const(1)
        whole = for_each(self.scalar.shape(), slots.count, "held")
        with m.If(is_found & is_whole):
            m.d.sync += whole[slot].eq(found)
        m.d.comb += self.scalar.eq(whole[asking])
        if self._heads > 1:
            has_heads = for_each(1, slots.count, "has_heads")
            with m.If(is_found):
                m.d.sync += has_heads[slot].eq(~is_whole)
            heads = HeadMemory(m, self.scalar.shape(), self._heads, slots, "of_head")
            heads.write(is_found, slot, tag.head, found)
            of_head = heads.read(slot_of(slots, self), self.head)
            with m.If(has_heads[asking]):
                m.d.comb += self.scalar.eq(of_head)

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
        keeps_mean = register(m, self.keeps_mean, "keeping_mean", latency - 1)
        group_sum = register(m, Mux(keeps_mean, 0, tree(m, values, "values")), "group_sum")
        group_squares = tree(m, squared, "squares")

        total = Signal(signed(OPERAND_BITS + growth), reset_less=True)
        squares = Signal(2 * OPERAND_BITS - 1 + growth, reset_less=True)
        accumulate(self._slots, m, total, valid, tag, lambda last: Mux(tag.first, 0, last) + group_sum)
        accumulate(
            self._slots, m, squares, valid, tag, lambda last: Mux(tag.first, epsilon, last) + group_squares
        )
        return total, squares

    def _centre(self, m: Module, total: Signal, squares: Signal) -> tuple[Value, Value]:
        centred, width, sum_shift, mean_multiplier = self._centring
        short = choose(centred, round_shift(total, sum_shift))[:MULTIPLIER_BITS].as_signed()
        short = register(m, short, "short_total")
        scaled_squares = register(m, times(squares, width), "scaled_squares", 2)
        total_squared = register(m, short * short, "total_squared")
        spread = scaled_squares - shift_left(total_squared, 2 * sum_shift)
        fine_mean = register(m, short * mean_multiplier, "fine_mean")
        mean = round_shift(fine_mean, MEAN_SHIFT)[:OPERAND_BITS].as_signed()
        return (
            register(m, Mux(spread < 0, 0, spread[: len(scaled_squares)]), "spread"),
            register(m, mean, "mean", 1 + Inverse.latency),
        )
