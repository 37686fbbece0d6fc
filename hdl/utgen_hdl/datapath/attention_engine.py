"""One query's softmax, for all heads: each head's maximum score, and the reciprocal of its sum of powers.

An attention is three instructions. The matrix engine multiplies Q by the K of every visible position, while
this unit finds the maximum. The vector stage takes that away and raises 2 to each score, while this unit sums
the powers. The matrix engine multiplies the powers by V, and the vector stage divides by their sum, once.
The softmax over the vocabulary goes the same way, as head 0.
"""

from typing import Any

from amaranth import Array, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden import numbers
from utgen_golden.operations import Role
from utgen_hdl.compiler.timing import INVERSE_LATENCY
from utgen_hdl.datapath.layouts import FACTOR, counter, result
from utgen_hdl.datapath.tables import Inverse
from utgen_hdl.pipeline import flow, register, tree, valid_after
from utgen_hdl.ports import ACTIVATION

LEAST = Const(-(1 << numbers.ACTIVATION_BITS - 1), ACTIVATION)


class AttentionEngine(wiring.Component):
    """`maximum` and `reciprocal` are those of `head`, from their latencies in `Timing` after its last group.

    A row has at most `longest` elements. Rows outside a group's mask, such as positions that are still to
    come, count for nothing.
    """

    group: Any
    head: Signal
    maximum: Signal
    reciprocal: Any

    def __init__(self, rows: int, heads: int, longest: int) -> None:
        self._levels, self._heads, self._longest = ceil_log2(rows), heads, longest
        super().__init__(
            {
                "group": In(flow(result(rows, heads))),
                "head": In(counter(heads)),
                "maximum": Out(ACTIVATION),
                "reciprocal": Out(FACTOR),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = register(m, self.group.payload.tag, "tag", 1 + self._levels)
        self._find_maxima(m, tag)
        self._find_reciprocals(m, tag)
        return m

    def _arriving(self, m: Module, name: str, *roles: Role) -> Any:
        wanted = self.group.valid & self.group.payload.tag.role.matches(*map(int, roles))
        return valid_after(m, wanted, name, 1 + self._levels)

    def _find_maxima(self, m: Module, tag: Any) -> None:
        group = self.group.payload
        scores = [
            register(m, Mux(group.tag.mask[row], value, LEAST), f"score_{row}")
            for row, value in enumerate(group.values)
        ]
        greatest = tree(m, scores, "greatest", lambda low, high: Mux(high > low, high, low))
        running = Signal(ACTIVATION, reset_less=True)
        maxima = Array(
            Signal(ACTIVATION, name=f"maximum_{head}", reset_less=True) for head in range(self._heads)
        )
        with m.If(self._arriving(m, "scoring", Role.SCORES, Role.LOGITS, Role.TEMPERED)):
            so_far = Mux(tag.first | (greatest > running), greatest, running)
            m.d.sync += running.eq(so_far)
            with m.If(tag.last):
                m.d.sync += maxima[tag.head].eq(so_far)
        m.d.comb += self.maximum.eq(maxima[self.head])

    def _find_reciprocals(self, m: Module, tag: Any) -> None:
        powers = [
            register(m, value[: numbers.PROBABILITY_FRACTION], f"power_{row}")
            for row, value in enumerate(self.group.payload.values)
        ]
        group_sum = tree(m, powers, "powers")
        summing = self._arriving(m, "summing", Role.EXPONENTIAL)
        total = Signal(numbers.PROBABILITY_FRACTION + ceil_log2(self._longest), reset_less=True)
        with m.If(summing):
            m.d.sync += total.eq(Mux(tag.first, 0, total) + group_sum)

        m.submodules.inverse = inverse = Inverse(numbers.reciprocal, len(total))
        m.d.comb += inverse.x.eq(total)
        held = Array(
            Signal(FACTOR.size, name=f"reciprocal_{head}", reset_less=True) for head in range(self._heads)
        )
        head = register(m, tag.head, "summed_head", 1 + INVERSE_LATENCY)
        with m.If(valid_after(m, summing & tag.last, "inverted", 1 + INVERSE_LATENCY)):
            m.d.sync += held[head].eq(inverse.y)
        m.d.comb += self.reciprocal.eq(held[self.head])
