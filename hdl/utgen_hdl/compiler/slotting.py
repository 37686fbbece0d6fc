"""The loops of a core with several slots, where one pass over the program serves every occupied slot.

A decoder's pass admits what is ready, takes one step, and lets those that have finished yield their tokens. A
branch that the slots would take differently becomes a selection of those that go on.
"""

from collections.abc import Iterable, Sequence
from itertools import groupby

from utgen_golden.ir.fused import Fused
from utgen_golden.ir.program import Side
from utgen_hdl.compiler.emitter import Label
from utgen_hdl.compiler.lowering import Lowering
from utgen_hdl.isa.codes import Action, Condition


class SlotLowering(Lowering):
    def each_position(self, operations: Sequence[Fused], halting: bool) -> None:
        out = self.out
        top = out.place(Label())
        out.control(Action.ADMIT, when=Condition.VACANT)
        if halting:
            self.with_tails(operations)
        else:
            out.emit(operations)
        out.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)
        out.lowered.position_loops.append(range(top.address, out.here))

    def with_tails(self, operations: Sequence[Fused]) -> None:
        """A halted position rides along through what is in its tail, and sits out the rest."""
        out, side = self.out, self.out.side
        for in_tail, stretch in groupby(operations, set(side.tail).__contains__):
            if not in_tail:
                self.skippable(stretch, unless=Condition.RUNNING)
                if side.tail and not side.repeat:
                    out.control(Action.SELECT, unless=Condition.ALWAYS)
            elif side.repeat:  # Such a tail is computed once.
                self.skippable(stretch, when=Condition.SETTLED)
            else:
                out.emit(stretch)

    def skippable(
        self, operations: Iterable[Fused], when: Condition = Condition.ALWAYS, unless: Condition | None = None
    ) -> None:
        """The slots that would branch skip them."""
        past = Label()
        self.out.control(Action.SELECT, when=when, unless=unless, go=past)
        self.out.emit(operations)
        self.out.place(past)

    def decode(self, side: Side[Fused], idle: Label) -> None:
        out = self.out
        top = out.place(Label())
        out.control(unless=Condition.CARRYING_ON, go=idle)
        out.control(Action.ADMIT, when=Condition.VACANT)
        if side.max_steps > 1:
            self.one_of_several_steps(side, top)
        else:
            self.only_step(side, top)

    def only_step(self, side: Side[Fused], top: Label) -> None:
        out = self.out
        if out.program.encoder is not None:  # A request may have come just now, and kept all slots free.
            out.control(Action.SELECT, unless=Condition.ALWAYS, go=top)
        out.emit_region(side.before)
        out.emit_region(side.step)
        out.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        out.emit_region(side.after)
        self.yield_tokens(side, Label())
        out.control(Action.RELEASE, go=top)

    def one_of_several_steps(self, side: Side[Fused], top: Label) -> None:
        """A tail that needs the block's weights costs no bandwidth beside other slots' steps."""
        out, step, over = self.out, Label(), Label()
        out.control(Action.SELECT, unless=Condition.FRESH, go=step)
        out.emit_region(side.before)
        out.place(step)
        out.control(Action.SELECT, unless=Condition.ALWAYS, go=top)
        if side.tail and not side.repeat:
            out.emit_region(side.step, self.with_tails)
        else:
            out.emit_region(side.step)
        out.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        out.control(Action.SELECT, unless=Condition.FINISHED, go=over)
        out.emit_region(side.after)
        self.yield_tokens(side, over)
        if side.repeat:
            self.copy_tails(side, top)
        else:
            out.control(Action.RELEASE, go=top)
        out.lowered.step_loops.append(range(step.address, out.here))

    def yield_tokens(self, side: Side[Fused], over: Label) -> None:
        out, sample = self.out, Label()
        if out.program.encoder is None:  # A prompt's positions yield no token.
            out.control(Action.NARROW, when=Condition.MORE_POSITIONS, go=over)
        out.control(Action.CLAIM, when=Condition.PENDING)
        out.emit(side.output)
        out.control(Action.NARROW, when=Condition.SAMPLING, go=sample)
        out.emit(out.program.greedy)
        out.control(Action.SELECT, unless=Condition.SAMPLING, go=over)
        out.place(sample)
        out.control(Action.SELECT, unless=Condition.SAMPLING)
        out.emit(out.program.sampled)
        out.control(Action.RELEASE, unless=Condition.ALWAYS)  # So that only such a pass waits for the draw.
        out.place(over)

    def copy_tails(self, side: Side[Fused], top: Label) -> None:
        """A tail that only copies is done at once, which frees its slot."""
        out = self.out

        def select() -> None:
            out.control(Action.RELEASE, unless=Condition.ALWAYS)
            out.control(Action.SELECT, when=Condition.RUNNING, go=top)

        if side.tail:
            select()
            out.emit_region(side.tail, in_tail=True)
            out.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        again = out.place(Label())
        select()
        out.emit_region(side.repeat, in_tail=True)
        out.control(Action.NEXT_STEP, go=again)
