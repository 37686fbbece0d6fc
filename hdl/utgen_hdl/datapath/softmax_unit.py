"""Selects the token: the greatest logit, or a draw from the powers. It also finds its probability."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import PROBABILITY_FRACTION, draw_bits
from utgen_hdl.datapath.attention_engine import candidates
from utgen_hdl.geometry import ceiling
from utgen_hdl.layouts import counter, result
from utgen_hdl.pipeline import flow, register, tree, valid_after
from utgen_hdl.ports import Ports


class SoftmaxUnit(wiring.Component):
    """Watches the logits go by, then their powers, and then their distribution.

    `token` becomes the argmax, the lowest id on a tie. If the `powers` go by a second time, it becomes
    `numbers.draw`. `selected` gives its probability as the reply carries it, and the latency is from the
    distribution's last group to that.
    """

    latency = 2

    group: Ports
    powers: data.View
    random: Signal
    token: Signal
    selected: Ports

    def __init__(self, rows: int, heads: int, bits: int, vocabulary: int) -> None:
        self._levels, self._groups = ceil_log2(rows), ceiling(vocabulary, rows)
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits))),
                "powers": In(data.ArrayLayout(draw_bits(vocabulary) + 1, rows)),
                "random": In(draw_bits(vocabulary)),
                "token": Out(counter(vocabulary)),
                "selected": Out(flow(16)),
            }
        )

    @staticmethod
    def best_latency(rows: int) -> int:
        return 2 + ceil_log2(rows)

    @staticmethod
    def target_latency(vocabulary: int) -> int:
        """From the powers' last group until they may come again."""
        return 1 + draw_bits(vocabulary)

    @staticmethod
    def draw_latency(rows: int) -> int:
        return 3 + ceil_log2(rows)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.group.payload.tag
        previous = Signal(counter(self._groups), name="previous_index", reset_less=True)
        index = Signal.like(previous, name="index")  # of this group in the vocabulary
        m.d.comb += index.eq(Mux(tag.first, 0, previous + 1))
        with m.If(self.group.valid):
            m.d.sync += previous.eq(index)
        token = Signal(max(len(self.token), self._levels + len(index)), name="chosen", reset_less=True)
        m.d.comb += self.token.eq(token)

        late_tag = register(m, tag, "tag_after_trees", 1 + self._levels)
        late_index = register(m, previous, "index_after_trees", self._levels)
        self._find_best(m, token, late_tag, late_index)
        sums = _running_sums(m, [register(m, power, f"power_{row}") for row, power in enumerate(self.powers)])
        self._draw(m, token, late_tag, late_index, sums, self._aim(m, late_tag, sums[-1]))
        self._find_share(m, token, index)
        return m

    def _arriving(self, m: Module, watched: Value, name: str) -> Signal:
        return valid_after(m, self.group.valid & watched, name, 1 + self._levels)

    def _find_best(self, m: Module, token: Signal, tag: Ports, index: Value) -> None:
        logits = candidates(m, self.group.payload, "logit")
        best = Signal(logits[0].shape(), reset_less=True)

        def logit(entry: Value) -> Value:
            return entry[: len(best)].as_signed()

        entries = [Cat(each, Const(row, self._levels)) for row, each in enumerate(logits)]
        winner = tree(m, entries, "winner", lambda low, high: Mux(logit(high) > logit(low), high, low))
        comparing = self._arriving(m, self.group.payload.tag.watch.best, "comparing")
        with m.If(comparing & (tag.first | (logit(winner) > best))):
            m.d.sync += [best.eq(logit(winner)), token.eq(Cat(winner[len(best) :], index))]

    def _aim(self, m: Module, tag: Ports, group_sum: Value) -> Signal:
        """The sum of the powers times the random fraction, a bit each cycle."""
        total = Signal(len(group_sum) + ceil_log2(self._groups), reset_less=True)
        target = Signal.like(total, name="target")
        bits_left = Signal(len(self.random) + 1, reset_less=True)  # below a 1 that marks their end
        with m.If(self._arriving(m, self.group.payload.tag.watch.sum, "summing")):
            m.d.sync += [total.eq(Mux(tag.first, 0, total) + group_sum), target.eq(0)]
            m.d.sync += bits_left.eq(Cat(self.random, Const(1, 1)))
        with m.Elif(bits_left[1:].any()):
            m.d.sync += [target.eq((target + Mux(bits_left[0], total, 0))[1:]), bits_left.eq(bits_left[1:])]
        return target

    def _draw(
        self, m: Module, token: Signal, tag: Ports, index: Value, sums: list[Value], target: Signal
    ) -> None:
        left = Signal(signed(len(target) + 1), reset_less=True)  # of the target, after earlier groups
        to_pass = Mux(tag.first, target, left)
        walking = self._arriving(m, self.group.payload.tag.watch.draw, "walking")
        with m.If(walking):
            m.d.sync += left.eq(to_pass - sums[-1])
        passed = register(m, Cat(each > to_pass for each in sums), "passed")
        index = register(m, index, "passed_index")
        # The sums only grow, so every row after one that has passed has too.
        picked = passed & ~passed.shift_left(1)
        row = reduce(or_, (Mux(picked[each], each, 0) for each in range(len(sums))))
        with m.If(valid_after(m, walking & (to_pass >= 0), "choosing")):
            m.d.sync += token.eq(Cat(row[: self._levels], index))

    def _find_share(self, m: Module, token: Signal, index: Value) -> None:
        group = self.group.payload
        replying = self.group.valid & group.tag.watch.reply
        shares = register(m, Cat(value[:PROBABILITY_FRACTION] for value in group.values), "shares")
        share = Signal(PROBABILITY_FRACTION, reset_less=True)
        with m.If(valid_after(m, replying & (index == token[self._levels :]), "has_token")):
            m.d.sync += share.eq(shares.word_select(token[: self._levels], len(share)))
        m.d.comb += [
            self.selected.valid.eq(valid_after(m, replying & group.tag.last, "finished", self.latency)),
            self.selected.payload.eq(Cat(share[-1], share)),  # `numbers.port_probability`
        ]


def _running_sums(m: Module, values: list[Value]) -> list[Value]:
    """Each value plus those before it. At each level, a block's upper half adds its lower half's total."""
    for level in range(ceil_log2(len(values))):
        totals = [
            value + values[(row >> level << level) - 1] if row >> level & 1 else value
            for row, value in enumerate(values)
        ]
        values = [register(m, total, f"running_sum_{level}_{row}") for row, total in enumerate(totals)]
    return values
