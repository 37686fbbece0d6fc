"""Lowering for external memory, where nothing on chip may grow with the vocabulary, the layers or the source.

What would is spilled: it is stored as it is made, and read again from there. The memory is read well ahead of
the sequencer, but never past a control instruction. So one that waits for the writes goes before each read
that depends on them.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace

from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Kind, Value
from utgen_hdl.compiler.emitter import Emitter, Fetch, Seal, Task
from utgen_hdl.compiler.keeping import Keeping
from utgen_hdl.compiler.layout import most_keys
from utgen_hdl.isa.codes import Action, Condition


def _long_vectors(program: Program[Fused]) -> set[Value]:
    """The logits and what is made of them, and scores where those would be the chip's longest vector."""
    passes = [operation for operation in (*program.greedy, *program.sampled) if operation.feed is Feed.VECTOR]
    selection = {operation.source for operation in passes if operation.source}
    longest = max(operation.result.size for operation in program if operation.result not in selection)
    keys = most_keys(program, program.options.window or 0)
    fed = {operation.source for operation in program if operation.feed is Feed.VECTOR and operation.source}
    return selection | {value for value in fed if value.heads * keys.get(value.keys, 0) > longest}


def _copy(value: Value, tap: int = 0) -> Fused:
    """A move between the chip and the spills. It leaves the K/V buffer alone."""
    result = replace(value, variable=False, kind=Kind.OWN if value.kind is Kind.CACHED else value.kind)
    return Fused(result, Feed.VECTOR, value, tap, variable=None if tap else value)


class Spiller(Emitter):
    """A `long` vector is never on chip: it is read as it streams in. A `kept` one is copied back."""

    on_chip: set[Value]  # since the last label
    stored: set[Value] | None  # since the last wait; None: perhaps anything

    def __init__(
        self, program: Program[Fused], keeping: Keeping, resident: Collection[Side[Fused]], host_encoder: bool
    ) -> None:
        """`keeping` is of the program as it would be on chip. A `resident` side fetches its weights once."""
        super().__init__(program)
        self.long, self.resident = _long_vectors(program), resident
        self.per_position = set() if host_encoder else keeping.per_position  # A host writes to the chip.
        self.reused = program.decoder.reused
        self.kept = (
            self.per_position | self.reused | {operation.source for operation in program if operation.tap}
        )

    def start(self) -> None:
        super().start()
        self.lowered.items += [Seal(0), Seal(-1)]

    def turn_to(self, side: Side[Fused]) -> None:
        super().turn_to(side)
        if side in self.resident:
            self.lowered.items.append(Fetch(side))

    def emit(self, operations: Iterable[Fused], *, in_tail: bool = False) -> None:
        for operation in operations:
            if operation.tap and operation.source:
                neighbour = self.load(operation.source, in_tail, operation.tap)
                operation = replace(operation, source=neighbour, tap=0)
            for value in (*operation.vectors, operation.measured):
                if (value in self.per_position or value in self.reused) and value not in self.on_chip:
                    self.load(value, in_tail)
            super().emit([operation], in_tail=in_tail)
            if operation.is_cached and operation.result in self.reused and not in_tail:
                # A result goes to only one place in memory, so a copy takes it to the second.
                self.add(Task(_copy(operation.result), self.side, in_tail, makes_nothing=True, stores=True))

    def load(self, value: Value, in_tail: bool, tap: int = 0) -> Value:
        task = Task(_copy(value, tap), self.side, in_tail, makes_nothing=True, loads=True)
        return self.add(task).operation.target

    def add(self, task: Task) -> Task:
        operation, target = task.operation, task.operation.target
        task.loads |= operation.feed is Feed.VECTOR and operation.source in self.long
        if not (task.makes_nothing or operation.is_cached):
            task.stores = target in self.long or target in self.kept
        assert not (task.loads and operation.bias), "Both would come through one port"
        fetched = {
            value for value in (operation.cache, operation.multiplier) if value and value.kind is Kind.CACHED
        }
        fetched |= {operation.source} if task.loads and operation.source else set()
        if fetched and (self.stored is None or self.stored & fetched):
            self.control(Action.FLUSH, when=Condition.STORING)
            self.stored = set()
        if self.stored is not None and (task.stores or operation.is_cached):
            self.stored.add(target)
        self.on_chip.add(target)
        return super().add(task)

    def forget(self) -> None:
        super().forget()
        self.on_chip, self.stored = set(), None
