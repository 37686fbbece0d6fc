"""Which values of a float program can be rescaled, element by element, by changing constants alone."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Index, Kind, Numeric, Value


class Statistics(NamedTuple):
    """Of each element of a value that was measured, over all positions, steps and turns."""

    mean: Numeric
    deviation: Numeric


@dataclass(eq=False)
class Group:
    """Values that a factor passes through, in order. Its `readers` make values of other groups."""

    values: list[Value]
    readers: list[Operation] = field(default_factory=list)


class Dataflow:
    """Where a side takes a single step, each reading of a variable is one of what was last assigned to it."""

    def __init__(self, program: Program[Operation], measured: Mapping[Value, Statistics]) -> None:
        self.program = program
        self.measured = measured
        self.readers: dict[Value, list[Operation]] = defaultdict(list)
        self.inputs: dict[Operation, list[Value]] = {}
        latest: dict[Value, Value] = {}
        for side in program.sides:
            runs_once = side.max_steps == 1 and all(block.turns == 1 for block in side.step.blocks)
            for operation in side:
                inputs = self.inputs[operation] = [latest.get(value, value) for value in operation.inputs]
                if isinstance(operation, small.Assign) and runs_once and not side.held:
                    latest[operation.result] = inputs[0]
                    continue
                for value in dict.fromkeys(inputs):
                    self.readers[value].append(operation)
        seen = (*program.shown, program.encoder and program.encoder.result)
        self.public = {latest.get(value, value) for value in seen if value}  # A host reads or writes these.
        head = program.makers[program.decoder.result]
        assert isinstance(head, small.Product)
        self.head = head
        self.picks = [pick for pick in program if isinstance(pick, small.Pick) and pick.weight is head.weight]

    @cached_property
    def groups(self) -> dict[Value, Group]:
        groups: dict[Value, Group] = {}
        for operation, inputs in self.inputs.items():
            if operation.result.variable:
                groups.setdefault(operation.result, Group([operation.result]))
            passed = [inputs[place] for place in _passed(operation)]
            for value in inputs:
                if value not in passed and operation in self.readers[value]:
                    groups[value].readers.append(operation)
            group, *others = dict.fromkeys(groups[value] for value in passed) or [Group([])]
            for other in others:
                group.values += other.values
                group.readers += other.readers
                groups |= dict.fromkeys(other.values, group)
            if not operation.result.variable:
                group.values.append(operation.result)
                groups[operation.result] = group
        return groups

    def is_free(self, group: Group) -> bool:
        """Whether all that makes the group can take a factor, and all that reads it can take the inverse."""
        return (
            bool(group.readers)
            and all(map(_can_read_rescaled, group.readers))
            and all(self._can_make_rescaled(self.program.makers[value]) for value in group.values)
        )

    def _can_make_rescaled(self, operation: Operation) -> bool:
        match operation:
            case small.Multiply() if not _passed(operation):
                return self.is_free(self.groups[self.inputs[operation][0]])
            case small.Product() | small.Scale() | small.Lookup():
                return operation.result.kind is not Kind.LOGIT
        return bool(_passed(operation))


def rotates(operation: Operation) -> bool:
    return isinstance(operation, small.Scale) and operation.gains.index is Index.POSITION


def _passed(operation: Operation) -> tuple[int, ...]:
    """The places of the inputs whose positive factors are also the result's."""
    match operation:
        case small.Add():
            return 0, 1
        case small.Weigh():
            return (1,)
        case small.Move() | small.Convert() | small.Apply(function=Function.RELU):
            return (0,)
        case small.Multiply(y=Value(kind=Kind.GATE)):
            return (0,)
    return (0,) if rotates(operation) else ()


def _can_read_rescaled(operation: Operation) -> bool:
    if isinstance(operation, small.Multiply):
        return operation.y.kind is Kind.OWN
    return isinstance(operation, small.Product | small.Scale | small.Score)
