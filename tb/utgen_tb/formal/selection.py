"""The greedy choice of a token."""

from amaranth import Module, Mux, Signal, signed

from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units


class Argmax(Harness):
    """Every row of logits has just one id that beats all before it and is not beaten by any after it."""

    name = "argmax"
    claim = "The token is the id of the greatest logit, the lowest id on a tie, whatever the padding holds."
    assumptions = ("The logits come in order, with any gaps, and no draw comes between them.",)
    method = Method.INDUCTION

    def monitor(self, m: Module) -> None:
        design, rows, vocabulary = self.design, self.design.geometry.rows, self.design.model.vocabulary
        groups, latency = design.geometry.groups(vocabulary), design.timing.best
        self.depth, self.cover_depth = latency + 2, latency + 5

        unit = self.wrap("unit", own_units(design)["softmax_unit"])
        winner = self.constant(len(unit.token[0]), "winner")
        greatest = self.constant(signed(design.model.formats.activation_bits), "greatest")
        group, index = unit.group, Signal(range(groups + 1))
        tag = group.payload.tag
        m.d.comb += [
            tag.watch.best.eq(1),
            tag.watch.draw.eq(0),
            tag.first.eq(index == 0),
            tag.last.eq(index == groups - 1),
        ]
        m.d.sync += index.eq(index + group.valid)
        self.assume(1, winner < vocabulary)
        self.assume(group.valid, index < groups)

        tied = Signal()
        for row, logit in enumerate(group.payload.values):
            token = index * rows + row
            m.d.comb += tag.mask[row].eq(token < vocabulary)
            real = group.valid & tag.mask[row]
            self.assume(real, Mux(token < winner, logit < greatest, logit <= greatest))
            self.assume(real & (token == winner), logit == greatest)
            with m.If(real & (token > winner) & (logit == greatest)):
                m.d.sync += tied.eq(1)

        seen = self.before(index, latency - 1)  # groups that the token takes account of
        passed, best = seen * rows > winner, self.inside("best")
        self.rule("greatest_and_lowest", passed, unit.token[0] == winner)
        self.rule("best_so_far", seen.any(), Mux(passed, best == greatest, best < greatest))
        self.rule(
            "groups_are_counted",
            index.any(),
            (self.inside("previous_index") == index - 1) & (index <= groups),
        )
        self.cover("tie", passed & self.before(tied, latency - 1))
        self.cover(
            "second_group_wins_below_zero", passed & (winner == min(rows, vocabulary - 1)) & (greatest < 0)
        )
