"""The order of a format-1 program: its loops over tokens, steps and source positions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from utgen.store.format1.records import Network, Operation, Stack
from utgen_hdl.compiler.executable import Constants
from utgen_hdl.isa.codes import Action, Condition, Keys, Watch
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control, Note, Work

_NOWHERE = ""  # a target that nothing reads


@dataclass(eq=False)
class _Label:
    address: int = 0


@dataclass(eq=False)
class Branch:
    control: Control
    label: _Label | None

    @property
    def instruction(self) -> Control:
        return replace(self.control, target=self.label.address if self.label else None)


@dataclass(eq=False)
class Task:
    operation: Operation
    stack: str
    instruction: Work
    constants: Constants  # It has an epsilon only if the norm unit measures the result.
    draws: bool = False


def lower(network: Network, geometry: Geometry, host_encoder: bool) -> tuple[list[Task | Branch], set[str]]:
    """The program, and the tensors of the source that outlive a loop over its positions."""
    lowering = _Lowering(network, geometry)
    lowering.request(host_encoder)
    return lowering.items, lowering.per_position


class _Lowering:
    def __init__(self, network: Network, geometry: Geometry) -> None:
        self.network, self.geometry, self.stack = network, geometry, "encoder"
        self.items: list[Task | Branch] = []
        self.per_position: set[str] = set()
        self.measured: str | None = None  # the tensor whose mean and root the norm unit holds
        self.measurable: list[Task] = []  # what has surely run since those were last needed

    def request(self, host_encoder: bool) -> None:
        idle = self.place(_Label())
        self.control(Action.START, unless=Condition.REQUESTED)
        if (encoder := self.network.encoder) is not None:
            if not host_encoder:
                self.each_position(encoder.embed)
                step = self.place(_Label())
                for phase in _phases(encoder.step):
                    self.each_position(phase, encoder if encoder.tail and self.loops else None)
                self.next_step(step)
            self.each_position((() if host_encoder else encoder.output) + self.network.bridge)
            self.control(Action.DECODE, unless=Condition.ALWAYS)
        self.stack = "decoder"
        self.decode(self.network.decoder, idle)

    def each_position(self, operations: Sequence[Operation], halting: Stack | None = None) -> None:
        top, running, done = self.place(_Label()), _Label(), _Label()
        if halting and (tail := [operation for operation in operations if operation in halting.tail]):
            self.control(when=Condition.RUNNING, go=running)
            if halting.tail_settles:
                self.control(when=Condition.SETTLED, go=done)
            self.emit(tail, in_tail=True)
            self.control(go=done)
            self.place(running)
        elif halting:
            self.control(unless=Condition.RUNNING, go=done)
        self.emit(operations)
        self.place(done)
        self.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)
        for index, operation in enumerate(operations):
            self.per_position |= operation.reads - {earlier.target for earlier in operations[:index]}

    def decode(self, stack: Stack, idle: _Label) -> None:
        token, step, tail, sample = self.place(_Label()), _Label(), _Label(), _Label()
        self.emit(stack.embed)
        if self.loops:
            self.place(step)
        self.emit(stack.step)
        self.next_step(step)
        if self.network.encoder is None:
            self.control(when=Condition.MORE_POSITIONS, go=tail)

        self.control(Action.CLAIM, when=Condition.PENDING)
        self.emit(stack.output)
        self.control(when=Condition.SAMPLING, go=sample)
        self.emit(self.network.softmax(tempered=False))
        self.control(when=Condition.LAST, go=idle)

        self.place(tail)
        if stack.tail and self.loops:
            self.finish_tail(stack)
        self.control(Action.NEXT_TOKEN, go=token)

        self.place(sample)
        self.emit(self.network.softmax(tempered=True))
        self.measurable[-1].draws = True
        self.control(unless=Condition.LAST, go=tail)
        self.control(go=idle)

    def finish_tail(self, stack: Stack) -> None:
        done, repeated = _Label(), stack.tail
        self.control(unless=Condition.STEPS_LEFT, go=done)
        if stack.tail_settles:
            self.emit(stack.tail, in_tail=True)
            self.control(Action.NEXT_STEP, unless=Condition.MORE_STEPS, go=done)
            repeated = [
                Operation(each.name, each.target, each.size, each.role, each.heads, source=each.target)
                for each in stack.tail
                if each.is_cached
            ]
        again = self.place(_Label())
        self.emit(repeated, in_tail=True)
        self.control(Action.NEXT_STEP, when=Condition.MORE_STEPS, go=again)
        self.place(done)

    def next_step(self, step: _Label) -> None:
        if self.loops:
            self.control(Action.NEXT_STEP, when=Condition.ANOTHER_STEP, go=step)
        else:
            self.control(Action.NEXT_STEP, unless=Condition.ALWAYS)

    def emit(self, operations: Sequence[Operation], *, in_tail: bool = False) -> None:
        for operation in operations:
            if operation.scalar in ("NORM", "ROOT"):
                self.measure(operation, in_tail)
            copies = operation.target == _NOWHERE or (operation.is_cached and not operation.is_product)
            constants = Constants(operation.shift if copies else operation.name, 0)
            self.items.append(task := Task(operation, self.stack, self.work(operation, in_tail), constants))
            self.measurable.append(task)
            if operation.target == self.measured:
                self.measured = None

    def measure(self, reader: Operation, in_tail: bool) -> None:
        """Have the norm unit watch the source as it is made, or else pass it by once more."""
        if self.measured != reader.source:
            if not any(task.operation.target == reader.source for task in self.measurable):
                again = Operation(_NOWHERE, _NOWHERE, self.network.width, source=reader.source)
                self.emit([again], in_tail=in_tail)
            *_, maker = (
                task for task in self.measurable if task.operation.target in (reader.source, _NOWHERE)
            )
            maker.constants = maker.constants._replace(epsilon=reader.name)
        self.measured, self.measurable = reader.source, []

    def work(self, operation: Operation, in_tail: bool) -> Work:
        width, heads = self.network.width, self.network.options["heads"]
        columns, products = {"SCORES": (width // heads, width), "CONTEXT": (0, width)}.get(
            operation.role, (1, 0)
        )
        if operation.weight is not None:
            columns, products = (
                operation.weight.shape[1],
                operation.weight.size * (operation.role != "HALTING"),
            )
            if (operation.source or "").endswith(".context"):  # Each head was padded to whole groups.
                columns = heads * self.geometry.groups(width // heads) * self.geometry.rows
        labels = (operation.name,) if operation.name else ()
        return Work(
            operation.heads,
            operation.size // operation.heads,
            columns,
            Keys[operation.keys],
            watch=Watch.REPLY if operation.role == "DISTRIBUTION" else Watch.NONE,
            note=Note(labels, "tail" if in_tail else self.stack, _activity(operation), products),
        )

    def control(
        self,
        action: Action = Action.NONE,
        *,
        when: Condition = Condition.ALWAYS,
        unless: Condition | None = None,
        go: _Label | None = None,
    ) -> None:
        self.items.append(Branch(Control(action, when if unless is None else unless, unless is None), go))

    def place(self, label: _Label) -> _Label:
        label.address, self.measured, self.measurable = len(self.items), None, []
        return label

    @property
    def loops(self) -> bool:
        return bool(self.network.options[self.stack]["max_steps"] > 1)


def _phases(operations: Sequence[Operation]) -> Iterator[list[Operation]]:
    """A step is split wherever it reads other positions' results."""
    phase: list[Operation] = []
    for operation in operations:
        from_others = operation.source if operation.tap else operation.cache
        if any(earlier.target == from_others for earlier in phase):
            yield phase
            phase = []
        phase.append(operation)
    yield phase


def _activity(operation: Operation) -> str:
    cases = {
        "attention": operation.keys != "NONE",
        "output": operation.role in ("LOGITS", "TEMPERED", "EXPONENTIAL", "DISTRIBUTION"),
        "halting": operation.role == "HALTING" or operation.target.endswith(".mixed"),
        "norms": operation.scalar == "NORM" or operation.target == _NOWHERE,
        "transition": ".transition" in operation.name,
        "projections": "_attention" in operation.name,
    }
    return next((activity for activity, holds in cases.items() if holds), "embedding")
