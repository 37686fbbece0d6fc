"""Puts a program's regions into loops over tokens, steps and source positions. Layers stay unrolled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from utgen_golden.ir.fused import Feed, Fused, Statistic
from utgen_golden.ir.program import Block, Program, Region, Side
from utgen_golden.ir.values import Value
from utgen_hdl.isa.instructions import Action, Condition, Control

# A unit holds these for one vector at a time, and finds them only while that vector is being made.
_HELD = (Statistic.MOMENTS, Statistic.EXPONENT, Statistic.PEAK)
# With fewer, no two layers lie between the first and the last, which differ from them.
_LAYERS_WORTH_A_LOOP = 4


@dataclass(eq=False)
class Label:
    address: int = 0


@dataclass(eq=False)
class Branch:
    control: Control
    target: Label | None


@dataclass(eq=False)
class Task:
    """An operation at its place in the program. `measures` has the readers of what is found as it goes by."""

    operation: Fused
    side: Side[Fused]
    in_tail: bool
    makes_nothing: bool = False
    loads: bool = False  # its source, from the spills
    stores: bool = False  # its result, there
    measures: dict[Statistic, Fused] = field(default_factory=dict)

    @property
    def vectors(self) -> tuple[Value, ...]:
        """What it reads on chip."""
        return tuple(
            each for each in self.operation.vectors if not (self.loads and each is self.operation.source)
        )


@dataclass(eq=False)
class Seal:
    """A test of the first or the last word of the image in external memory."""

    word: Literal[0, -1]


@dataclass
class Lowered:
    """The ranges are of addresses."""

    items: list[Task | Branch | Seal] = field(default_factory=list)
    layers: list[range] = field(default_factory=list)
    position_loops: list[range] = field(default_factory=list)

    @property
    def tasks(self) -> dict[int, Task]:
        return {address: item for address, item in enumerate(self.items) if isinstance(item, Task)}


def lower(program: Program[Fused], *, host_encoder: bool) -> Lowered:
    return Lowering(program).request(host_encoder)


class Lowering:
    def __init__(self, program: Program[Fused]) -> None:
        self.program, self.lowered, self.side = program, Lowered(), program.sides[0]
        self.forget()

    def request(self, host_encoder: bool) -> Lowered:
        idle = self.place(Label())
        self.start()
        if (encoder := self.program.encoder) is not None:
            if not host_encoder:
                self.over_source(encoder.before.blocks)
                step = self.place(Label())
                self.over_source(encoder.step.blocks, halting=bool(encoder.held) and encoder.max_steps > 1)
                self.next_step(step)
            self.over_source((() if host_encoder else encoder.after.blocks) + encoder.output.blocks)
            self.control(Action.DECODE, unless=Condition.ALWAYS)
        self.side = self.program.decoder
        self.decode(self.side, idle)
        return self.lowered

    def start(self) -> None:
        self.control(Action.START, unless=Condition.REQUESTED)

    def over_source(self, blocks: Sequence[Block[Fused]], *, halting: bool = False) -> None:
        for part in _parts(blocks):
            start = self.here
            for phase in _phases(operation for block in part for operation in block.operations):
                self.each_position(phase, halting)
            self.lowered.layers.append(range(start, self.here))

    def each_position(self, operations: Sequence[Fused], halting: bool) -> None:
        """A position that has halted does only what is in the tail."""
        top, running, done = self.place(Label()), Label(), Label()
        in_tail = set(self.side.tail)
        if halting and (tail := [operation for operation in operations if operation in in_tail]):
            self.control(when=Condition.RUNNING, go=running)
            if self.side.repeat:
                self.control(when=Condition.SETTLED, go=done)
            self.emit(tail, in_tail=True)
            self.control(go=done)
            self.place(running)
        elif halting:
            self.control(unless=Condition.RUNNING, go=done)
        self.emit(operations)
        self.place(done)
        self.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)
        self.lowered.position_loops.append(range(top.address, self.here))

    def decode(self, side: Side[Fused], idle: Label) -> None:
        token, step, tail, sample = self.place(Label()), Label(), Label(), Label()
        self.emit_region(side.before)
        if side.max_steps > 1:
            self.place(step)
        self.emit_region(side.step)
        self.next_step(step)
        self.emit_region(side.after)
        if self.program.encoder is None:  # A prompt's positions yield no token.
            self.control(when=Condition.MORE_POSITIONS, go=tail)

        self.control(Action.CLAIM, when=Condition.PENDING)
        self.emit(side.output)
        self.control(when=Condition.SAMPLING, go=sample)
        self.emit(self.program.greedy)
        self.control(when=Condition.LAST, go=idle)

        # The tail comes after the token, so the token leaves sooner and a reply's last needs none.
        self.place(tail)
        if (side.tail or side.repeat) and side.max_steps > 1:
            self.finish_tail(side)
        self.control(Action.NEXT_TOKEN, go=token)

        self.place(sample)
        self.emit(self.program.sampled)
        self.control(unless=Condition.LAST, go=tail)
        self.control(go=idle)

    def finish_tail(self, side: Side[Fused]) -> None:
        done = Label()
        self.control(unless=Condition.STEPS_LEFT, go=done)
        if side.tail and side.repeat:
            self.emit_region(side.tail, in_tail=True)
            self.control(Action.NEXT_STEP, unless=Condition.MORE_STEPS, go=done)
        again = self.place(Label())
        self.emit_region(side.repeat or side.tail, in_tail=True)
        self.control(Action.NEXT_STEP, when=Condition.MORE_STEPS, go=again)
        self.place(done)

    def next_step(self, step: Label) -> None:
        if self.side.max_steps == 1:
            self.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        else:
            self.control(Action.NEXT_STEP, when=Condition.ANOTHER_STEP, go=step)

    def emit_region(self, region: Region[Fused], *, in_tail: bool = False) -> None:
        for block in region.blocks:
            start = self.here
            self.emit(block.operations, in_tail=in_tail)
            self.lowered.layers += [range(start, self.here)] * block.is_layer

    def emit(self, operations: Iterable[Fused], *, in_tail: bool = False) -> None:
        for operation in operations:
            if (statistic := operation.scalar.statistic) in _HELD:
                self.measure(statistic, operation, in_tail)
            self.add(Task(operation, self.side, in_tail))

    def add(self, task: Task) -> Task:
        self.lowered.items.append(task)
        for statistic in _HELD:
            self.made[statistic][task.operation.target] = task
            if self.held.get(statistic) is task.operation.target:
                del self.held[statistic]
        return task

    def measure(self, statistic: Statistic, reader: Fused, in_tail: bool) -> None:
        """Have a unit watch the vector as it is made, or else pass it by once more."""
        vector = reader.measured
        assert vector is not None
        if self.held.get(statistic) is not vector:
            if (maker := self.made[statistic].get(vector)) is None:
                again = Fused(replace(vector, variable=False), Feed.VECTOR, vector)
                maker = self.add(Task(again, self.side, in_tail, makes_nothing=True))
            maker.measures[statistic] = reader
        self.held[statistic], self.made[statistic] = vector, {}

    def forget(self) -> None:
        self.held: dict[Statistic, Value] = {}
        # What has surely been made since each unit's last finding was needed.
        self.made: dict[Statistic, dict[Value, Task]] = {statistic: {} for statistic in _HELD}

    def control(
        self,
        action: Action = Action.NONE,
        *,
        when: Condition = Condition.ALWAYS,
        unless: Condition | None = None,
        go: Label | None = None,
    ) -> None:
        self.lowered.items.append(
            Branch(Control(action, when if unless is None else unless, unless is None), go)
        )

    def place(self, label: Label) -> Label:
        label.address = self.here
        self.forget()
        return label

    @property
    def here(self) -> int:
        return len(self.lowered.items)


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
