"""Puts the integer model's operations into loops over tokens, steps and source positions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from utgen_golden.integer.model import IntegerModel
from utgen_golden.operations import IntegerStack, Operation, Role, Scalar, softmax_operations
from utgen_hdl.compiler.program import Action, Condition, Control, Label, Program, Work
from utgen_hdl.geometry import Geometry
from utgen_hdl.ports import Region

NOWHERE = ""  # a target that nothing reads


def lower(model: IntegerModel, geometry: Geometry, *, host_encoder: bool) -> Program:
    return _Lowering(model, geometry).request(host_encoder)


class _Lowering:
    def __init__(self, model: IntegerModel, geometry: Geometry) -> None:
        self.model, self.geometry = model, geometry
        self.program = Program()
        self.stack = "encoder"
        self.measured: str | None = None  # the tensor whose mean and root the norm unit holds
        self.measurable: list[Work] = []  # what has surely run since those were last needed
        last_layer = next(op.name for op in reversed(model.decoder.step) if op.name.endswith(".transition"))
        self.regions = {
            last_layer.replace("transition", "self_attention"): Region.A,
            last_layer.replace("transition", "cross_attention"): Region.B,
            last_layer: Region.C,
            "distribution": Region.DISTRIBUTION,
        }

    def request(self, host_encoder: bool) -> Program:
        idle = self.place(Label())
        self.control(Action.START, unless=Condition.REQUESTED)
        if (encoder := self.model.encoder) is not None:
            if not host_encoder:
                self.encode(encoder)
            self.each_position((() if host_encoder else encoder.output) + self.model.bridge)
            self.control(Action.DECODE, unless=Condition.ALWAYS)
        self.stack = "decoder"
        self.decode(self.model.decoder, idle)
        return self.program

    def encode(self, stack: IntegerStack) -> None:
        self.each_position(stack.embed)
        step = self.place(Label())
        for phase in _phases(stack.step):
            self.each_position(phase, stack if stack.halts and self.max_steps > 1 else None)
        self.next_step(step)

    def each_position(self, operations: Sequence[Operation], halting: IntegerStack | None = None) -> None:
        """A loop over the source. A halted position does only what is in the tail of the `halting` stack."""
        top, running, done = self.place(Label()), Label(), Label()
        if halting is not None:
            if tail := [operation for operation in operations if operation in halting.tail]:
                self.control(when=Condition.RUNNING, go=running)
                if halting.tail_settles:
                    self.control(when=Condition.SETTLED, go=done)
                self.emit(tail, in_tail=True)
                self.control(go=done)
                self.place(running)
            else:
                self.control(unless=Condition.RUNNING, go=done)
        self.emit(operations)
        self.place(done)
        self.control(Action.NEXT_POSITION, when=Condition.MORE_POSITIONS, go=top)

        written: set[str] = set()
        for operation in operations:
            self.program.per_position |= operation.reads - written
            written.add(operation.target)

    def decode(self, stack: IntegerStack, idle: Label) -> None:
        token, step, tail, sample = self.place(Label()), Label(), Label(), Label()
        self.emit(stack.embed)
        if self.max_steps > 1:
            self.place(step)
        self.emit(stack.step)
        self.next_step(step)
        if self.model.encoder is None:  # A prompt's positions yield no token.
            self.control(when=Condition.MORE_POSITIONS, go=tail)

        self.control(Action.CLAIM, when=Condition.PENDING)
        self.emit(stack.output)
        self.control(when=Condition.SAMPLING, go=sample)
        self.emit(softmax_operations(self.model.vocabulary, tempered=False))
        self.control(when=Condition.LAST, go=idle)

        # The tail comes after the token, so the token leaves sooner and a reply's last needs none.
        self.place(tail)
        if stack.tail and self.max_steps > 1:
            self.finish_tail(stack)
        self.control(Action.NEXT_TOKEN, go=token)

        # A drawn token is known later than the best one, so sampling has a path and a delay of its own.
        self.place(sample)
        self.emit(softmax_operations(self.model.vocabulary, tempered=True))
        self.program.work[-1].draws = True
        self.control(unless=Condition.LAST, go=tail)
        self.control(go=idle)

    def finish_tail(self, stack: IntegerStack) -> None:
        done = Label()
        repeated: Sequence[Operation] = stack.tail
        self.control(unless=Condition.STEPS_LEFT, go=done)
        if stack.tail_settles:
            self.emit(stack.tail, in_tail=True)
            self.control(Action.NEXT_STEP, unless=Condition.MORE_STEPS, go=done)
            repeated = [_copy(operation) for operation in stack.tail if operation.is_cached]
        again = self.place(Label())
        self.emit(repeated, in_tail=True)
        self.control(Action.NEXT_STEP, when=Condition.MORE_STEPS, go=again)
        self.place(done)

    def next_step(self, step: Label) -> None:
        if self.max_steps == 1:
            self.control(Action.NEXT_STEP, unless=Condition.ALWAYS)
        else:
            self.control(Action.NEXT_STEP, when=Condition.ANOTHER_STEP, go=step)

    def emit(self, operations: Sequence[Operation], *, in_tail: bool = False) -> None:
        for operation in operations:
            if operation.scalar in (Scalar.NORM, Scalar.ROOT):
                self.measure(operation, in_tail)
            region = None if in_tail else self.regions.get(operation.name)
            work = Work(operation, self.stack, self.columns(operation), in_tail, region=region)
            self.program.instructions.append(work)
            self.measurable.append(work)
            if operation.target == self.measured:
                self.measured = None

    def measure(self, reader: Operation, in_tail: bool) -> None:
        """Have the norm unit watch the source as it is made, or else pass it by once more."""
        if self.measured != reader.source:
            if not any(work.operation.target == reader.source for work in self.measurable):
                again = Operation(
                    f"{reader.source}.measured", NOWHERE, self.model.width, source=reader.source
                )
                self.emit([again], in_tail=in_tail)
            *_, maker = (
                work for work in self.measurable if work.operation.target in (reader.source, NOWHERE)
            )
            maker.epsilon = reader.epsilon
        self.measured, self.measurable = reader.source, []

    def columns(self, operation: Operation) -> int:
        head_size = self.model.width // self.model.options.heads
        if operation.weight is None:
            return {Role.SCORES: head_size, Role.CONTEXT: 0}.get(operation.role, 1)
        if (operation.source or "").endswith(".context"):  # Each head was padded to whole groups.
            return self.model.options.heads * self.geometry.groups(head_size) * self.geometry.rows
        return int(operation.weight.shape[1])

    def control(
        self,
        action: Action = Action.NONE,
        *,
        when: Condition = Condition.ALWAYS,
        unless: Condition | None = None,
        go: Label | None = None,
    ) -> None:
        self.program.instructions.append(
            Control(action, when if unless is None else unless, unless is None, go)
        )

    def place(self, label: Label) -> Label:
        label.address = len(self.program.instructions)
        self.measured, self.measurable = None, []
        return label

    @property
    def max_steps(self) -> int:
        return self.model.options.of(self.stack).max_steps


def _phases(operations: Sequence[Operation]) -> Iterator[list[Operation]]:
    """Split a step wherever it reads other positions' results, since those must all be there first."""
    phase: list[Operation] = []
    for operation in operations:
        from_others = operation.source if operation.tap else operation.cache
        if any(earlier.target == from_others for earlier in phase):
            yield phase
            phase = []
        phase.append(operation)
    yield phase


def _copy(cached: Operation) -> Operation:
    """Stores the same K or V again, in the slot of a later step."""
    plain = Operation(cached.name, cached.target, cached.size, cached.role, cached.heads)
    return replace(plain, source=cached.target)
