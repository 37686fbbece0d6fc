"""The greedy choice of a token."""

from amaranth import Array, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.slots import (
    numbered,
    request_of,
    slot_of,
)
from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units


class Argmax(Harness):
    """Every row of logits has just one id that beats all before it and is not beaten by any after it."""

    name = "argmax"
    claim = "The token is the id of the greatest logit, the lowest id on a tie, whatever the padding holds."
    assumptions = (
        "A slot's logits come in order, with any gaps, and no draw for its request comes between them.",
        "Other slots' results come between them only where slots share external weights.",
        "No other slot selects a token for the same request meanwhile, and none is forced or recalled.",
    )
    method = Method.INDUCTION

    def monitor(self, m: Module) -> None:
        design, rows, vocabulary = self.design, self.design.geometry.rows, self.design.model.vocabulary
        groups, latency = design.geometry.groups(vocabulary), design.timing.best
        self.depth, self.cover_depth = latency + 2, latency + 5

        unit = self.wrap("unit", own_units(design)["softmax_argmax_unit"])
        winner = self.constant(len(unit.token[0]), "winner")
        greatest = self.constant(signed(design.model.formats.activation_bits), "greatest")
        group, index = unit.group, Signal(range(groups + 1))
        tag, ours = group.payload.tag, self._follow_a_slot(group)
        m.d.sync += index.eq(index + ours)
        self.assume(1, winner < vocabulary)
        self.assume(1, ~unit.forcing.any())
        if design.slots.drafts:
            self.assume(1, ~unit.ranking.recalling.any())
        self.assume(ours, tag.watch.best & ~tag.watch.draw & (index < groups))
        self.assume(ours, (tag.first == (index == 0)) & (tag.last == (index == groups - 1)))

        tied = Signal()
        for row, logit in enumerate(group.payload.values):
            token = index * rows + row
            self.assume(ours, tag.mask[row] == (token < vocabulary))
            real = ours & tag.mask[row]
            self.assume(real, Mux(token < winner, logit < greatest, logit <= greatest))
            self.assume(real & (token == winner), logit == greatest)
            with m.If(real & (token > winner) & (logit == greatest)):
                m.d.sync += tied.eq(1)

        seen = self.before(index, latency - 1)  # groups that the token takes account of
        passed, best = seen * rows > winner, self._running("best")
        self.rule("greatest_and_lowest", passed, unit.token[self._request] == winner)
        self.rule("best_so_far", seen.any(), Mux(passed, best == greatest, best < greatest))
        self.rule(
            "groups_are_counted",
            index.any(),
            (self._running("previous_index") == index - 1) & (index <= groups),
        )
        self.cover("tie", passed & self.before(tied, latency - 1))
        self.cover(
            "second_group_wins_below_zero", passed & (winner == min(rows, vocabulary - 1)) & (greatest < 0)
        )
        if design.slots.interleaved:
            self.cover("slots_mix", passed & self.flag("mixed", group.valid & ~ours & index.any(), 0))

    def _follow_a_slot(self, group: data.View) -> Value:
        """Any one, for any one request. Gives whether a group of its own is there."""
        slots, tag = self.design.slots, group.payload.tag
        self._slot, self._request = (
            self.constant(counter(count), name)
            for name, count in (("slot", slots.count), ("request", slots.requests))
        )
        self.assume(1, (self._slot < slots.count) & (self._request < slots.requests))
        ours, same_request = (
            group.valid & (slot_of(slots, tag) == self._slot),
            request_of(slots, tag) == self._request,
        )
        selects = same_request & (tag.watch.best | tag.watch.draw)
        self.assume(ours, same_request)
        self.assume(group.valid & ~ours, ~selects & slots.interleaved)
        return ours

    def _running(self, name: str) -> Value:
        """The followed slot's register, as `Slots.running` names it."""
        slots = self.design.slots
        names = numbered(f"{name}_of", slots.count) if slots.interleaved else [name] * slots.count
        return Value.cast(Array(map(self.inside, names))[self._slot])
