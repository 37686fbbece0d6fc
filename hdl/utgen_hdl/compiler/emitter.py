"""Writes tasks and branches one after another, and has units watch what later tasks will need to know."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from utgen_golden.ir.fused import Feed, Fused, Statistic
from utgen_golden.ir.program import Program, Region, Side
from utgen_golden.ir.values import Value
from utgen_hdl.compiler.attention import Attention
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control

# A unit holds these for one vector at a time, and finds them only while that vector is being made.
_HELD = (Statistic.MOMENTS, Statistic.EXPONENT, Statistic.PEAK)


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
    attention: Attention | None = None  # that it is a part of, with external memory
    accumulates: bool = False  # the product with V, whose sums the next task finishes
    measures: dict[Statistic, Fused] = field(default_factory=dict)

    @property
    def target(self) -> Value:
        """On chip. Spilled weights leave only their exponent there, by the words that will stage them."""
        attention = self.attention
        if attention and attention.memory is Memory.SPILLS and self.operation is attention.operations[-2]:
            return attention.staged
        return self.operation.target

    @property
    def vectors(self) -> tuple[Value, ...]:
        """What it reads on chip."""
        return tuple(
            value for value in self.operation.vectors if not (self.loads and value is self.operation.source)
        )


@dataclass(eq=False)
class Seal:
    """A test of the first or the last word of the image in external memory."""

    word: Literal[0, -1]


@dataclass(eq=False)
class Fetch:
    """A copy of the weights of this side's steps, from external memory to the chip."""

    side: Side[Fused]


@dataclass
class Lowered:
    """The ranges are of addresses."""

    items: list[Task | Branch | Seal | Fetch] = field(default_factory=list)
    layers: list[range] = field(default_factory=list)
    position_loops: list[range] = field(default_factory=list)
    step_loops: list[range] = field(default_factory=list)  # that no branch of their own shows

    @property
    def tasks(self) -> dict[int, Task]:
        return {address: item for address, item in enumerate(self.items) if isinstance(item, Task)}


class Emitter:
    def __init__(self, program: Program[Fused]) -> None:
        self.program, self.lowered, self.side = program, Lowered(), program.sides[0]
        self.forget()

    def start(self) -> None:
        self.control(Action.START, unless=Condition.REQUESTED)

    def turn_to(self, side: Side[Fused]) -> None:
        self.side = side

    def emit_region(
        self,
        region: Region[Fused],
        emit: Callable[[Sequence[Fused]], None] | None = None,
        *,
        in_tail: bool = False,
    ) -> None:
        emit = emit or partial(self.emit, in_tail=in_tail)
        for block in region.blocks:
            start = self.here
            emit(block.operations)
            if block.is_layer:
                self.lowered.layers.append(range(start, self.here))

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
        """Have a unit watch the vector as it is made, or else send it by once more."""
        vector = reader.measured
        assert vector is not None
        if self.held.get(statistic) is not vector:
            maker = self.made[statistic].get(vector)
            # The first head's finding would replace the one that the maker still needs for the others.
            if maker is None or (vector.heads > 1 and maker.operation.scalar.statistic is statistic):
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

    def act(self, action: Action) -> None:
        """With no branch."""
        self.control(action, unless=Condition.ALWAYS)

    def place(self, label: Label) -> Label:
        label.address = self.here
        self.forget()
        return label

    @property
    def here(self) -> int:
        return len(self.lowered.items)
