"""Lowering for external memory, where nothing on chip may grow with vocabulary, layers or context.

What would is spilled: it is stored as it is made, and read again from there. The memory is read well ahead of
the sequencer, but never past a control instruction. So one that waits for the writes goes before each read
that depends on them.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Kind, Value
from utgen_hdl.compiler.attention import Attention
from utgen_hdl.compiler.emitter import Emitter, Fetch, Seal, Task
from utgen_hdl.compiler.keeping import Keeping
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Action, Condition


def _long_vectors(program: Program[Fused], attentions: Iterable[Attention]) -> set[Value]:
    """The logits and what is made of them, and the scores and powers that have no room on chip."""
    passes = [operation for operation in (*program.greedy, *program.sampled) if operation.feed is Feed.VECTOR]
    spilled = (attention for attention in attentions if attention.memory is Memory.SPILLS)
    return {operation.source for operation in passes if operation.source} | {
        value for attention in spilled for value in attention.vectors[:2]
    }


def _copy(value: Value, tap: int = 0) -> Fused:
    """A move between the chip and the spills. It leaves the K/V buffer alone."""
    result = replace(value, variable=False, kind=Kind.OWN if value.kind is Kind.CACHED else value.kind)
    return Fused(result, Feed.VECTOR, value, tap, variable=None if tap else value)


class Spiller(Emitter):
    """A `long` vector is never on chip: it is read as it streams in. A `kept` one is copied back."""

    on_chip: set[Value]  # since the last label
    stored: set[Value] | None  # since the last wait; None: perhaps anything

    def __init__(
        self,
        program: Program[Fused],
        keeping: Keeping,
        attentions: Mapping[Value, Attention],
        resident: Collection[Side[Fused]],
        host_encoder: bool,
    ) -> None:
        """`keeping` is of the program as it would be on chip. A `resident` side fetches its weights once."""
        super().__init__(program)
        self.attentions, self.resident = attentions, resident
        self.long = _long_vectors(program, attentions.values())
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
        """V is read a word of keys at a time. So it can lie in that order, and a new V is one run too."""
        attention = task.attention = self.attentions.get(task.operation.result)
        if attention and task.operation.feed is Feed.VALUES:
            if attention.memory is Memory.SPILLS:
                task.operation = replace(task.operation, source=attention.staged)
                self.wait_for({attention.vectors[1]})
            partial = replace(task.operation, result=replace(task.operation.result), variable=None)
            self._add(replace(task, operation=partial, makes_nothing=True, accumulates=True, measures={}))
        return self._add(task)

    def wait_for(self, fetched: set[Value]) -> None:
        if fetched and (self.stored is None or self.stored & fetched):
            self.control(Action.FLUSH, when=Condition.STORING)
            self.stored = set()

    def _add(self, task: Task) -> Task:
        operation, target = task.operation, task.operation.target
        task.loads |= operation.feed is Feed.VECTOR and operation.source in self.long
        if not (task.makes_nothing or operation.is_cached):
            task.stores = target in self.long or target in self.kept
        assert not (task.loads and operation.bias), "Both would come through one port"
        fetched = {
            value for value in (operation.cache, operation.multiplier) if value and value.kind is Kind.CACHED
        }
        self.wait_for(fetched | {operation.source} if task.loads and operation.source else fetched)
        if self.stored is not None and (task.stores or operation.is_cached):
            self.stored.add(target)
        self.on_chip.add(target)
        return super().add(task)

    def forget(self) -> None:
        super().forget()
        self.on_chip, self.stored = set(), None
