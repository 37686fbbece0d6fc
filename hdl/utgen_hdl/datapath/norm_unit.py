"""Gathers a vector's sum and sum of squares as it goes by, and gives its mean and inverse root."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_golden.numbers import ACTIVATION_BITS, MULTIPLIER_BITS, Moments
from utgen_hdl.compiler.timing import INVERSE_LATENCY
from utgen_hdl.datapath.layouts import SCALAR, elements
from utgen_hdl.datapath.tables import Inverse
from utgen_hdl.pipeline import flow, register, round_shift, times, tree, valid_after


class NormUnit(wiring.Component):
    """The twin of `numbers.Moments`. `scalar` changes `Timing.norm_latency` cycles after the last group."""

    group: Any
    scalar: Any

    def __init__(self, rows: int, moments: Moments) -> None:
        self._rows, self._moments = rows, moments
        group = data.StructLayout(
            {"first": 1, "last": 1, "epsilon": numbers.EPSILON_BITS, "values": elements(rows)}
        )
        super().__init__({"group": In(flow(group)), "scalar": Out(SCALAR)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        total, squares, done = self._gather(m)
        spread, latency = squares, INVERSE_LATENCY
        if self._moments.centred:
            spread, mean = self._centre(m, total, squares)
            latency += 3
        m.submodules.inverse_root = root = Inverse(numbers.inverse_root, len(spread))
        m.d.comb += root.x.eq(spread)

        held: Any = Signal(SCALAR, reset_less=True)
        with m.If(valid_after(m, done, "found", latency)):
            m.d.sync += held.factor.eq(root.y)
            m.d.sync += held.offset.eq(mean if self._moments.centred else 0)
        m.d.comb += self.scalar.eq(held)
        return m

    def _gather(self, m: Module) -> tuple[Signal, Signal, Signal]:
        group, growth = self.group.payload, ceil_log2(self._moments.width)
        values = [register(m, value, f"value_{row}") for row, value in enumerate(group.values)]
        squared = [
            register(m, value * value, f"square_{row}")[: 2 * ACTIVATION_BITS - 1]
            for row, value in enumerate(values)
        ]
        latency = 2 + ceil_log2(self._rows)
        valid = valid_after(m, self.group.valid, "adding", latency)
        first = register(m, group.first, "first", latency)
        epsilon = register(m, group.epsilon, "epsilon", latency)
        group_sum = register(m, tree(m, values, "values"), "group_sum")
        group_squares = tree(m, squared, "squares")

        total = Signal(signed(ACTIVATION_BITS + growth), reset_less=True)
        squares = Signal(2 * ACTIVATION_BITS - 1 + growth, reset_less=True)
        with m.If(valid):
            m.d.sync += total.eq(Mux(first, 0, total) + group_sum)
            m.d.sync += squares.eq(Mux(first, epsilon, squares) + group_squares)
        return total, squares, valid_after(m, self.group.valid & group.last, "gathered", latency + 1)

    def _centre(self, m: Module, total: Signal, squares: Signal) -> tuple[Any, Any]:
        moments = self._moments
        short = register(
            m, round_shift(total, moments.sum_shift)[:MULTIPLIER_BITS].as_signed(), "short_total"
        )
        scaled_squares = register(m, times(squares, moments.width), "scaled_squares", 2)
        total_squared = register(m, short * short, "total_squared")
        spread = scaled_squares - total_squared.shift_left(2 * moments.sum_shift)
        fine_mean = register(m, short * moments.mean_multiplier, "fine_mean")
        mean = round_shift(fine_mean, moments.mean_shift)[:ACTIVATION_BITS].as_signed()
        return (
            register(m, Mux(spread < 0, 0, spread[: len(scaled_squares)]), "spread"),
            register(m, mean, "mean", 1 + INVERSE_LATENCY),
        )
