"""Puts a program's regions into loops over tokens, steps and source positions. Layers stay unrolled.

A pass through the decoder admits what is ready, takes one step in every occupied slot, and lets those that
have finished yield their tokens. Where slots would branch differently, it selects those that go on.

With one slot, a selection is a branch, and whatever only sorts the slots out is dropped. A tail then has no
other slot's step to ride along with, so it gets code of its own.

With drafts, a pass also fills free slots with guesses. All get their logits together, and then yield in turn
for as long as each token confirms the next guess.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.program import Block, Side
from utgen_hdl.compiler.drafts import foresees
from utgen_hdl.compiler.emitter import Emitter, Label, Lowered
from utgen_hdl.config import ONE_SLOT, REPLY_RING, Slots
from utgen_hdl.isa.codes import Action, Condition

# With fewer, no two layers lie between the first and the last, which differ from them.
_LAYERS_WORTH_A_LOOP = 4


class Lowering:
    def __init__(self, out: Emitter, slots: Slots = ONE_SLOT, *, has_histogram: bool = False) -> None:
        self.out, self.slots, self.has_histogram = out, slots, has_histogram
        self.drafts = bool(out.program.follower)

    def request(self, host_encoder: bool) -> Lowered:
        out = self.out
        idle = out.place(Label())
        out.start()
        if (encoder := out.program.encoder) is not None:
            if not host_encoder:
                self.encode(encoder)
            self.over_source((() if host_encoder else encoder.after.blocks) + encoder.output.blocks)
            out.act(Action.DECODE)
        self.decode(out.program.decoder, idle)
        return out.lowered

    def sort_slots(
        self,
        action: Action = Action.NONE,
        *,
        when: Condition = Condition.ALWAYS,
        unless: Condition | None = None,
        go: Label | None = None,
    ) -> None:
        """An instruction that would neither change nor branch anything for a slot that is alone."""
        if self.slots.several:
            self.out.control(action, when=when, unless=unless, go=go)

    def leave(self, when: Condition, go: Label) -> None:
        """The slots for which it holds sit out what follows. If it holds for all, the program jumps."""
        self.out.control(Action.NARROW if self.slots.several else Action.NONE, when=when, go=go)

    def encode(self, side: Side[Fused]) -> None:
        self.out.turn_to(side)
        self.over_source(side.before.blocks)
        step = self.out.place(Label())
        self.over_source(side.step.blocks, halting=bool(side.held) and side.max_steps > 1)
        self.next_step(step if side.max_steps > 1 else None)

    def over_source(self, blocks: Sequence[Block[Fused]], *, halting: bool = False) -> None:
        for part in _parts(blocks):
            start = self.out.here
            for phase in _phases(operation for block in part for operation in block.operations):
                self.each_position(phase, halting)
            self.out.lowered.layers.append(range(start, self.out.here))

    def each_position(self, operations: Sequence[Fused], halting: bool) -> None:
        out = self.out
        top = out.place(Label())
        self.sort_slots(Action.ADMIT, when=Condition.VACANT)
        if not halting:
            out.emit(operations)
        elif self.slots.several:
            self.with_tails(operations)
        else:
            self.or_tail(operations)
        out.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)
        out.lowered.position_loops.append(range(top.address, out.here))

    def decode(self, side: Side[Fused], idle: Label) -> None:
        out, step, over = self.out, Label(), Label()
        out.turn_to(side)
        top = out.place(Label())
        self.sort_slots(unless=Condition.CARRYING_ON, go=idle)
        self.sort_slots(Action.ADMIT, when=Condition.VACANT)
        if self.drafts:
            self.guess()
        if side.max_steps > 1:
            self.sort_slots(Action.SELECT, unless=Condition.FRESH, go=step)
            out.emit_region(side.before)
            out.place(step)
            # A guess that has halted may have no steps left, and still wait for its turn.
            stepping = Condition.STEPS_LEFT if self.drafts else Condition.ALWAYS
            self.sort_slots(Action.SELECT, unless=stepping, go=top)
            tails_ride = self.slots.several and side.tail and not side.repeat
            out.emit_region(side.step, self.with_tails if tails_ride else None)
            self.next_step(None if self.slots.several else step)  # Between steps, others may be admitted.
            self.sort_slots(Action.SELECT, unless=self.wants_logits, go=over)
        else:
            # All slots may be free: for a request that has just come, or while long replies wait their turn.
            if out.program.encoder is not None or side.max_length > REPLY_RING or self.drafts:
                self.sort_slots(Action.SELECT, unless=Condition.ALWAYS, go=top)
            out.emit_region(side.before)
            out.emit_region(side.step)
            self.next_step(None)
        out.emit_region(side.after)
        self.yield_tokens(side, over, idle)
        if self.slots.several:
            self.release(side, top, step)
        else:
            self.next_token(side, top)

    def guess(self) -> None:
        """Until a guess gets no slot."""
        out, full = self.out, Label()
        again = out.place(Label())
        out.control(Action.SELECT, unless=Condition.TO_GUESS, go=full)
        out.emit(out.program.follower)
        out.control(Action.GUESS, when=Condition.GUESSING)
        out.control(Action.ADMIT, when=Condition.VACANT)
        out.control(go=again)
        out.place(full)

    @property
    def wants_logits(self) -> Condition:
        if not self.drafts:
            return Condition.FINISHED
        return Condition.FORESEEING if foresees(self.out.program) else Condition.DONE

    def next_step(self, again: Label | None) -> None:
        if again is None:
            self.out.act(Action.NEXT_STEP)
        else:
            self.out.control(Action.NEXT_STEP, when=Condition.ANOTHER_STEP, go=again)

    def yield_tokens(self, side: Side[Fused], over: Label, idle: Label) -> None:
        """Each way of choosing tests for the reply's end, so only a sampled token waits for a draw."""
        out, in_turn, shape, shaped = self.out, Label(), Label(), Label()
        if out.program.encoder is None:  # A prompt's positions yield no token.
            self.leave(Condition.MORE_POSITIONS, go=over)
        if self.drafts:
            out.emit(side.output)
            out.place(in_turn)
            out.control(Action.SELECT, unless=Condition.DUE, go=over)
            out.control(Action.CLAIM, when=Condition.PENDING)
        else:
            out.control(Action.CLAIM, when=Condition.PENDING)
            out.emit(side.output)
        self.leave(Condition.SHAPING, go=shape)
        out.emit(out.program.greedy)
        if self.slots.several:
            out.control(Action.SELECT, unless=Condition.SHAPING, go=shaped if self.drafts else over)
        else:
            out.control(unless=Condition.LAST, go=over)
            out.control(go=idle)
        out.place(shape)
        self.sort_slots(Action.SELECT, unless=Condition.NEXT_TO_SHAPE, go=shaped)
        self.shape_logits()
        if self.slots.several:
            out.control(go=shape)
            out.place(shaped)
            if self.drafts:
                out.control(Action.RELEASE, go=in_turn)
            else:
                out.act(Action.RELEASE)
        else:
            out.control(when=Condition.LAST, go=idle)
        out.place(over)

    def shape_logits(self) -> None:
        """For one slot, as a core has one set of marks and one cutoff. What is not asked for is skipped."""
        out = self.out
        out.control(Action.MARK, when=Condition.MARKING)
        for operation in out.program.sampled:
            if (needed := _when_needed(operation)) is None:
                out.emit([operation])
                continue
            again, past = out.place(Label()), Label()
            if operation.is_probe and self.has_histogram:
                out.control(when=Condition.SWEEPING)
            out.control(unless=needed, go=past)
            out.emit([operation])
            if operation.is_probe:
                out.control(go=again)
            out.place(past)

    # Tails that share the slots

    def with_tails(self, operations: Sequence[Fused]) -> None:
        """A halted position rides along through what is in its tail, and sits out the rest."""
        out, side = self.out, self.out.side
        tail = set(side.tail)
        for in_tail, run in groupby(operations, lambda operation: operation in tail):
            past = Label()
            if in_tail and not side.repeat:
                out.emit(run)
                continue
            if in_tail:  # Such a tail is computed once.
                out.control(Action.SELECT, when=Condition.SETTLED, go=past)
            else:
                out.control(Action.SELECT, unless=Condition.RUNNING, go=past)
            out.emit(run)
            out.place(past)
            if side.tail and not side.repeat:
                out.control(Action.SELECT, unless=Condition.ALWAYS)

    def release(self, side: Side[Fused], top: Label, step: Label) -> None:
        """A tail that only copies is done at once, which frees its slot."""
        out = self.out

        def select_halted() -> None:
            out.act(Action.RELEASE)
            out.control(Action.SELECT, when=Condition.RUNNING, go=top)
            if self.drafts:
                out.control(Action.NARROW, unless=Condition.STEPS_LEFT, go=top)

        if side.repeat and side.max_steps > 1:
            if side.tail:
                select_halted()
                out.emit_region(side.tail, in_tail=True)
                out.act(Action.NEXT_STEP)
            again = out.place(Label())
            select_halted()
            out.emit_region(side.repeat, in_tail=True)
            out.control(Action.NEXT_STEP, go=again)
        else:
            out.control(Action.RELEASE, go=top)
        if side.max_steps > 1:
            out.lowered.step_loops.append(range(step.address, out.here))

    # Tails on their own

    def or_tail(self, operations: Sequence[Fused]) -> None:
        """A position that has halted does only what is in the tail."""
        out, running, done = self.out, Label(), Label()
        in_tail = set(out.side.tail)
        if tail := [operation for operation in operations if operation in in_tail]:
            out.control(when=Condition.RUNNING, go=running)
            if out.side.repeat:
                out.control(when=Condition.SETTLED, go=done)
            out.emit(tail, in_tail=True)
            out.control(go=done)
            out.place(running)
        else:
            out.control(unless=Condition.RUNNING, go=done)
        out.emit(operations)
        out.place(done)

    def next_token(self, side: Side[Fused], top: Label) -> None:
        """The tail comes after the token, so the token leaves sooner and a reply's last needs none."""
        out, done = self.out, Label()
        if (side.tail or side.repeat) and side.max_steps > 1:
            out.control(unless=Condition.STEPS_LEFT, go=done)
            if side.tail and side.repeat:
                out.emit_region(side.tail, in_tail=True)
                out.control(Action.NEXT_STEP, unless=Condition.MORE_STEPS, go=done)
            again = out.place(Label())
            out.emit_region(side.repeat or side.tail, in_tail=True)
            out.control(Action.NEXT_STEP, when=Condition.MORE_STEPS, go=again)
            out.place(done)
        out.control(Action.NEXT_TOKEN, go=top)


def _when_needed(operation: Fused) -> Condition | None:
    """Of an operation on the way to a token. None: always."""
    if operation.is_probe:
        return Condition.SIFTING
    if operation.decision is Decision.DRAW:
        return Condition.SAMPLING
    return Condition.PENALISING if operation.weight else None


def _parts(blocks: Sequence[Block[Fused]]) -> list[Sequence[Block[Fused]]]:
    """A layer that is to become a loop needs loops over the source of its own. Others share them."""
    layers = [index for index, block in enumerate(blocks) if block.is_layer]
    starts = [0, *layers[1:]] if len(layers) >= _LAYERS_WORTH_A_LOOP else [0]
    return [blocks[start:end] for start, end in zip(starts, [*starts[1:], len(blocks)], strict=True)]


def _phases(operations: Iterable[Fused]) -> Iterator[list[Fused]]:
    """Split wherever other positions' results are read, since those must all be there first."""
    phase: list[Fused] = []
    for operation in operations:
        from_others = operation.source if operation.tap else operation.cache
        if any(earlier.target is from_others for earlier in phase):
            yield phase
            phase = []
        phase.append(operation)
    yield phase
