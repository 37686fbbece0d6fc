"""The softmax/argmax unit: from the logits to a token and its probability.

The argmax, the draw and the token's probability are found here. The powers and their division are the vector
stage's work, by the maximum and the normaliser of the online softmax that attention also uses.
"""

from functools import reduce
from operator import or_

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import PROBABILITY_FRACTION, draw_bits
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.timing import SOFTMAX_LATENCY
from utgen_hdl.rtl.compute.online_softmax import candidates
from utgen_hdl.rtl.layouts import counter, result
from utgen_hdl.rtl.pipeline import Stream, exceeds, flow, register, tree, valid_after
from utgen_hdl.rtl.slots import accumulate, for_each, request_of, running_register, slot_of


class Ranking(wiring.PureInterface):
    """What the drafter needs of this unit. `recalling` has a bit for each request."""

    favourites: data.View
    ranked: Signal
    recalling: Signal
    recalled: Signal


def ranking_signature(vocabulary: int, slots: Slots) -> wiring.Signature:
    return wiring.Signature(
        {
            "favourites": In(data.ArrayLayout(counter(vocabulary), slots.count)),
            "ranked": In(slots.count),
            "recalling": Out(slots.requests),
            "recalled": Out(counter(vocabulary)),
        }
    )


class SoftmaxArgmaxUnit(wiring.Component):
    """Watches the logits go by, then their powers, and then their distribution.

    `token` becomes the argmax, the lowest id on a tie. If the `powers` go by a second time, it becomes
    `numbers.draw`. When it is `selected`, its `probability` is as the reply carries it, and the latency is
    from the distribution's last group to that. `token` and `selected` are there for each request.

    The draw's `target` is a `fraction` of the powers' sum. While it is `holding` an earlier target,
    `heavy` says whether a sum has passed that. While a request is `forcing`, its token is the `forced` one.

    With drafts, several slots of one request have logits at once. Each keeps its own token among the
    `favourites`, and is `ranked` as its logits end. A request's token can then be `recalled`.
    """

    latency = SOFTMAX_LATENCY

    group: Stream[data.View]
    powers: data.View
    fraction: Signal
    holding: Signal
    heavy: Signal
    target: Signal
    forcing: Signal
    forced: Signal
    token: data.View
    selected: Signal
    probability: Signal
    ranking: Ranking

    def __init__(self, rows: int, heads: int, bits: int, vocabulary: int, slots: Slots = ONE_SLOT) -> None:
        self._levels = ceil_log2(rows)
        self._groups = ceiling(vocabulary, rows)
        self._slots = slots
        super().__init__(
            {
                "group": In(flow(result(rows, heads, bits, slots))),
                "powers": In(data.ArrayLayout(draw_bits(vocabulary) + 1, rows)),
                "fraction": In(draw_bits(vocabulary)),
                "holding": In(1),
                "heavy": Out(1),
                "target": Out(draw_bits(vocabulary) + vocabulary.bit_length()),
                "forcing": In(slots.requests),
                "forced": In(counter(vocabulary)),
                "token": Out(data.ArrayLayout(counter(vocabulary), slots.requests)),
                "selected": Out(slots.requests),
                "probability": Out(16),
                **({"ranking": In(ranking_signature(vocabulary, slots))} if slots.drafts else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tag = self.group.payload.tag
        previous = Signal(counter(self._groups), name="previous_index", reset_less=True)
        index = Signal.like(previous, name="index")  # of this group in the vocabulary
        following = accumulate(
            self._slots, m, previous, self.group.valid, tag, lambda last: Mux(tag.first, 0, last + 1)
        )
        m.d.comb += index.eq(following)
        tokens = for_each(max(len(self.token[0]), self._levels + len(index)), len(self.selected), "chosen")
        m.d.comb += [port.eq(token) for port, token in zip(self.token, tokens, strict=True)]

        late_tag = register(m, tag, "tag_after_trees", 1 + self._levels)
        late_index = register(m, previous, "index_after_trees", self._levels)
        self._find_best(m, tokens, late_tag, late_index)
        sums = _running_sums(m, [register(m, power, f"power_{row}") for row, power in enumerate(self.powers)])
        self._draw(m, tokens, late_tag, late_index, sums, self._aim(m, late_tag, sums[-1]))
        for request, token in enumerate(tokens):
            with m.If(self.forcing[request]):
                m.d.sync += token.eq(self.forced)
        self._find_share(m, tokens, index)
        if self._slots.drafts:
            for request, token in enumerate(tokens):
                with m.If(self.ranking.recalling[request]):
                    m.d.sync += token.eq(self.ranking.recalled)
        return m

    def _favour(self, m: Module, slot: Value, token: Value) -> None:
        for number, favourite in enumerate(self.ranking.favourites):
            with m.If(slot == number):
                m.d.sync += favourite.eq(token)

    def _arriving(self, m: Module, watched: Value, name: str) -> Signal:
        return valid_after(m, self.group.valid & watched, name, 1 + self._levels)

    def _request(self, m: Module, tag: data.View, name: str, cycles: int) -> Value | int:
        """Whose `tag` was, `cycles` ago."""
        return register(m, tag.request, name, cycles) if len(self.selected) > 1 else 0

    def _find_best(self, m: Module, tokens: Array, tag: data.View, index: Value) -> None:
        logits = candidates(m, self.group.payload, "logit")
        best = Signal(logits[0].shape(), reset_less=True)

        def logit(entry: Value) -> Value:
            return entry[: len(best)].as_signed()

        entries = [Cat(value, Const(row, self._levels)) for row, value in enumerate(logits)]
        winner = tree(
            m, entries, "winner", lambda low, high: Mux(exceeds(logit(high), logit(low)), high, low)
        )
        comparing = self._arriving(m, self.group.payload.tag.watch.best, "comparing")
        so_far = running_register(self._slots, best, slot_of(self._slots, tag))
        with m.If(comparing & (tag.first | exceeds(logit(winner), so_far))):
            m.d.sync += so_far.eq(logit(winner))
            token = Cat(winner[len(best) :], index)
            m.d.sync += tokens[request_of(self._slots, tag)].eq(token)
            if self._slots.drafts:
                self._favour(m, tag.slot, token)
        if self._slots.drafts:
            m.d.comb += self.ranking.ranked.eq(Mux(comparing & tag.last, 1 << tag.slot, 0))

    def _aim(self, m: Module, tag: data.View, group_sum: Value) -> Value:
        """The sum of the powers times the fraction, a bit each cycle."""
        summing = self._arriving(m, self.group.payload.tag.watch.sum, "summing")
        total = Signal(len(group_sum) + ceil_log2(self._groups), reset_less=True)
        target = Signal.like(total, name="target")
        bits_left = Signal(len(self.fraction) + 1, reset_less=True)  # below a 1 that marks their end
        with m.If(summing):
            m.d.sync += total.eq(Mux(tag.first, 0, total) + group_sum)
        with m.If(summing & ~self.holding):
            m.d.sync += [target.eq(0), bits_left.eq(Cat(self.fraction, Const(1, 1)))]
        with m.Elif(bits_left[1:].any()):
            m.d.sync += [target.eq((target + Mux(bits_left[0], total, 0))[1:]), bits_left.eq(bits_left[1:])]
        m.d.sync += self.heavy.eq(exceeds(total, target))
        m.d.comb += self.target.eq(target)
        return target

    def _draw(
        self, m: Module, tokens: Array, tag: data.View, index: Value, sums: list[Value], target: Value
    ) -> None:
        left = Signal(signed(len(target) + 1), reset_less=True)  # of the target, after earlier groups
        to_pass = Mux(tag.first, target, left)
        walking = self._arriving(m, self.group.payload.tag.watch.draw, "walking")
        with m.If(walking):
            m.d.sync += left.eq(to_pass - sums[-1])
        passed = register(m, Cat(exceeds(running_sum, to_pass) for running_sum in sums), "passed")
        index = register(m, index, "passed_index")
        request = self._request(m, tag, "passed_request", 1)
        # The sums only grow, so every row after one that has passed has too.
        picked = passed & ~passed.shift_left(1)
        picked_row = reduce(or_, (Mux(picked[row], row, 0) for row in range(len(sums))))
        token = Cat(picked_row[: self._levels], index)
        slot = register(m, tag.slot, "passed_slot") if self._slots.drafts else None
        with m.If(valid_after(m, walking & (to_pass >= 0), "choosing")):
            m.d.sync += tokens[request].eq(token)
            if slot is not None:
                self._favour(m, slot, token)

    def _find_share(self, m: Module, tokens: Array, index: Value) -> None:
        group = self.group.payload
        replying = self.group.valid & group.tag.watch.reply
        shares = register(m, Cat(value[:PROBABILITY_FRACTION] for value in group.values), "shares")
        share = Signal(PROBABILITY_FRACTION, reset_less=True)
        request = Value.cast(request_of(self._slots, group.tag))
        token = Value.cast(tokens[request_of(self._slots, group.tag)])
        late_token = Value.cast(tokens[self._request(m, group.tag, "sharing_request", 1)])
        with m.If(valid_after(m, replying & (index == token[self._levels :]), "has_token")):
            m.d.sync += share.eq(shares.word_select(late_token[: self._levels], len(share)))
        whose = Cat(request == number for number in range(len(self.selected)))
        m.d.comb += [
            self.selected.eq(
                valid_after(m, Mux(replying & group.tag.last, whose, 0), "finished", self.latency)
            ),
            self.probability.eq(Cat(share[-1], share)),  # `numbers.port_probability`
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
