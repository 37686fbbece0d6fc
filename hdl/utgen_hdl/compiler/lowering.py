"""Puts a program's regions into loops over tokens, steps and source positions. Layers stay unrolled."""

from collections.abc import Iterable, Iterator, Sequence

from utgen_golden.ir.fused import Fused
from utgen_golden.ir.program import Block, Side
from utgen_hdl.compiler.emitter import Emitter, Label, Lowered
from utgen_hdl.isa.codes import Action, Condition

# With fewer, no two layers lie between the first and the last, which differ from them.
_LAYERS_WORTH_A_LOOP = 4


class Lowering:
    """For one slot."""

    def __init__(self, out: Emitter) -> None:
        self.out = out

    def request(self, host_encoder: bool) -> Lowered:
        idle = self.out.place(Label())
        self.out.start()
        if (encoder := self.out.program.encoder) is not None:
            if not host_encoder:
                self.out.turn_to(encoder)
                self.over_source(encoder.before.blocks)
                step = self.out.place(Label())
                self.over_source(encoder.step.blocks, halting=bool(encoder.held) and encoder.max_steps > 1)
                self.next_step(step)
            self.over_source((() if host_encoder else encoder.after.blocks) + encoder.output.blocks)
            self.out.control(Action.DECODE, unless=Condition.ALWAYS)
        self.out.turn_to(self.out.program.decoder)
        self.decode(self.out.side, idle)
        return self.out.lowered

    def over_source(self, blocks: Sequence[Block[Fused]], *, halting: bool = False) -> None:
        for part in _parts(blocks):
            start = self.out.here
            for phase in _phases(operation for block in part for operation in block.operations):
                self.each_position(phase, halting)
            self.out.lowered.layers.append(range(start, self.out.here))

    def each_position(self, operations: Sequence[Fused], halting: bool) -> None:
        """A position that has halted does only what is in the tail."""
        top, running, done = self.out.place(Label()), Label(), Label()
        in_tail = set(self.out.side.tail)
        if halting and (tail := [operation for operation in operations if operation in in_tail]):
            self.out.control(when=Condition.RUNNING, go=running)
            if self.out.side.repeat:
                self.out.control(when=Condition.SETTLED, go=done)
            self.out.emit(tail, in_tail=True)
            self.out.control(go=done)
            self.out.place(running)
        elif halting:
            self.out.control(unless=Condition.RUNNING, go=done)
        self.out.emit(operations)
        self.out.place(done)
        self.out.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)
        self.out.lowered.position_loops.append(range(top.address, self.out.here))

    def decode(self, side: Side[Fused], idle: Label) -> None:
        token, step, tail, sample = self.out.place(Label()), Label(), Label(), Label()
        self.out.emit_region(side.before)
        if side.max_steps > 1:
            self.out.place(step)
        self.out.emit_region(side.step)
        self.next_step(step)
        self.out.emit_region(side.after)
        if self.out.program.encoder is None:  # A prompt's positions yield no token.
            self.out.control(when=Condition.MORE_POSITIONS, go=tail)

        self.out.control(Action.CLAIM, when=Condition.PENDING)
        self.out.emit(side.output)
        self.out.control(when=Condition.SAMPLING, go=sample)
        self.out.emit(self.out.program.greedy)
        self.out.control(when=Condition.LAST, go=idle)

        # The tail comes after the token, so the token leaves sooner and a reply's last needs none.
        self.out.place(tail)
        if (side.tail or side.repeat) and side.max_steps > 1:
            self.finish_tail(side)
        self.out.control(Action.NEXT_TOKEN, go=token)

        self.out.place(sample)
        self.out.emit(self.out.program.sampled)
        self.out.control(unless=Condition.LAST, go=tail)
        self.out.control(go=idle)

    def finish_tail(self, side: Side[Fused]) -> None:
        done = Label()
        self.out.control(unless=Condition.STEPS_LEFT, go=done)
        if side.tail and side.repeat:
            self.out.emit_region(side.tail, in_tail=True)
            self.out.control(Action.NEXT_STEP, unless=Condition.MORE_STEPS, go=done)
        again = self.out.place(Label())
        self.out.emit_region(side.repeat or side.tail, in_tail=True)
        self.out.control(Action.NEXT_STEP, when=Condition.MORE_STEPS, go=again)
        self.out.place(done)

    def next_step(self, step: Label) -> None:
        if self.out.side.max_steps == 1:
            self.out.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        else:
            self.out.control(Action.NEXT_STEP, when=Condition.ANOTHER_STEP, go=step)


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
