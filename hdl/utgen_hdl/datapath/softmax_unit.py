"""Selects the token: the greatest logit, or a draw from the distribution. It also finds its probability."""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import ACTIVATION_BITS, PROBABILITY_FRACTION
from utgen_golden.operations import Role
from utgen_hdl.datapath.attention_engine import LEAST
from utgen_hdl.datapath.layouts import counter, result
from utgen_hdl.geometry import ceiling
from utgen_hdl.pipeline import flow, register, tree, valid_after
from utgen_hdl.ports import ACTIVATION


class SoftmaxUnit(wiring.Component):
    """Watches the logits go by, and then their distribution.

    `token` is the argmax, the lowest id on a tie, from `Timing.argmax_latency` cycles after the last logits.
    If `sampling`, it becomes `numbers.draw` of the distribution. `selected` gives the token's probability, as
    the reply carries it, `Timing.selection_latency` cycles after the distribution's last group.
    """

    group: Any
    sampling: Signal
    random: Signal
    token: Signal
    selected: Any

    def __init__(self, rows: int, heads: int, vocabulary: int) -> None:
        self._levels, self._groups = ceil_log2(rows), ceiling(vocabulary, rows)
        super().__init__(
            {
                "group": In(flow(result(rows, heads))),
                "sampling": In(1),
                "random": In(PROBABILITY_FRACTION),
                "token": Out(counter(vocabulary)),
                "selected": Out(flow(16)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        group = self.group.payload
        # Which group of the vocabulary this is, from the cycle after it comes.
        index = Signal(counter(self._groups), reset_less=True)
        with m.If(self.group.valid):
            m.d.sync += index.eq(Mux(group.tag.first, 0, index + 1))
        index = register(m, index, "index_after_trees", self._levels)
        first = register(m, group.tag.first, "first", 1 + self._levels)

        token = Signal(max(len(self.token), self._levels + len(index)), name="chosen", reset_less=True)
        m.d.comb += self.token.eq(token)
        self._find_best(m, token, index, first)
        self._select(m, token, index, first)
        return m

    def _arriving(self, m: Module, role: Role, name: str) -> Any:
        return valid_after(
            m, self.group.valid & (self.group.payload.tag.role == int(role)), name, 1 + self._levels
        )

    def _find_best(self, m: Module, token: Signal, index: Any, first: Any) -> None:
        def logit(entry: Any) -> Any:
            return entry[:ACTIVATION_BITS].as_signed()

        group = self.group.payload
        entries = [
            Cat(register(m, Mux(group.tag.mask[row], value, LEAST), f"logit_{row}"), Const(row, self._levels))
            for row, value in enumerate(group.values)
        ]
        winner = tree(m, entries, "winner", lambda low, high: Mux(logit(high) > logit(low), high, low))
        best = Signal(ACTIVATION, reset_less=True)
        with m.If(self._arriving(m, Role.LOGITS, "comparing") & (first | (logit(winner) > best))):
            m.d.sync += [best.eq(logit(winner)), token.eq(Cat(winner[ACTIVATION_BITS:], index))]

    def _select(self, m: Module, token: Signal, index: Any, first: Any) -> None:
        values = [
            register(m, value[:PROBABILITY_FRACTION], f"share_{row}")
            for row, value in enumerate(self.group.payload.values)
        ]
        sums = _running_sums(m, values)
        walking = self._arriving(m, Role.DISTRIBUTION, "walking")
        left = Signal(signed(PROBABILITY_FRACTION + 3), reset_less=True)  # of the draw, after earlier groups
        target = Mux(first, self.random, left)
        with m.If(walking):
            m.d.sync += left.eq(target - sums[-1])

        # A cycle later: which rows have passed the draw, and which is the argmax.
        rows = range(len(values))
        passed = register(m, Cat(self.sampling & (each > target) for each in sums), "passed")
        is_best = register(m, Cat(token == Cat(Const(row, self._levels), index) for row in rows), "is_best")
        shares = [register(m, values[row], f"passed_share_{row}", 1 + self._levels) for row in rows]
        index, first = register(m, index, "passed_index"), register(m, first, "passed_first")
        # The sums only grow, so every row after one that has passed has too.
        picked = Mux(passed[-1], passed & ~passed.shift_left(1), is_best)

        def of_picked(choices: Sequence[Any]) -> Any:
            return reduce(or_, (Mux(picked[row], choices[row], 0) for row in rows))

        drawn = Signal(reset_less=True)
        share = Signal(PROBABILITY_FRACTION, reset_less=True)
        with m.If(valid_after(m, walking, "choosing") & (first | ~drawn)):
            m.d.sync += drawn.eq(passed[-1])
            with m.If(passed[-1] | is_best.any()):
                m.d.sync += share.eq(of_picked(shares))
                m.d.sync += token.eq(Cat(of_picked(rows)[: self._levels], index))
        last = register(m, self.group.payload.tag.last, "last", 1 + self._levels)
        m.d.comb += [
            self.selected.valid.eq(valid_after(m, walking & last, "finished", 2)),
            self.selected.payload.eq(Cat(share[-1], share)),  # `numbers.port_probability`
        ]


def _running_sums(m: Module, values: list[Any]) -> list[Any]:
    """Each value plus those before it. At each level, a block's upper half adds its lower half's total."""
    for level in range(ceil_log2(len(values))):
        totals = [
            value + values[(row >> level << level) - 1] if row >> level & 1 else value
            for row, value in enumerate(values)
        ]
        values = [register(m, total, f"running_sum_{level}_{row}") for row, total in enumerate(totals)]
    return values
