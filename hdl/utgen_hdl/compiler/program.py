"""The two kinds of instruction: work, which is one operation of the integer model, and control."""

from dataclasses import dataclass, field
from enum import IntEnum

from utgen_golden.operations import Operation, Role
from utgen_hdl.geometry import Geometry
from utgen_hdl.ports import Region


class Action(IntEnum):
    """What a control instruction does, whichever way it then goes."""

    NONE = 0
    START = 1
    NEXT_POSITION = 2  # of the source; after the last comes the first
    NEXT_STEP = 3
    DECODE = 4  # leave the source for the decoder's first position
    NEXT_TOKEN = 5
    CLAIM = 6  # reserve the reply's register for this position's token


class Condition(IntEnum):
    """What a control instruction tests, before its action."""

    ALWAYS = 0
    REQUESTED = 1  # a whole, good request has come in
    PENDING = 2  # the last token has not been taken
    MORE_POSITIONS = 3  # the request goes on after this position
    STEPS_LEFT = 4  # this step is within the limit
    MORE_STEPS = 5  # so is the next
    ANOTHER_STEP = 6  # and some position still runs
    RUNNING = 7
    SETTLED = 8  # this position halted before the last step, so its K and V stand
    SAMPLING = 9
    LAST = 10  # the token ends the reply


@dataclass(eq=False)
class Label:
    address: int = 0


@dataclass(eq=False)
class Control:
    """If `condition` is `expected`, go to `target`, or without one stay here until that changes."""

    action: Action = Action.NONE
    condition: Condition = Condition.ALWAYS
    expected: bool = True
    target: Label | None = None
    delay: int = 0  # idle cycles before it


@dataclass(eq=False)
class Work:
    """For each head, for each group of rows, a beat for each word of columns."""

    operation: Operation
    stack: str
    columns: int  # 0: as many as there are keys
    in_tail: bool = False
    epsilon: int | None = None  # the norm unit measures the result, if this is given
    region: Region | None = None  # where a host can read the result
    draws: bool = False  # whether the token is drawn from the result
    delay: int = 0

    @property
    def rows(self) -> int:
        """For each head; 0: as many as there are keys."""
        return self.operation.size // self.operation.heads

    def groups(self, geometry: Geometry, keys: int) -> int:
        """For each head."""
        return geometry.groups(self.rows or keys)

    def period(self, geometry: Geometry, keys: int) -> int:
        """Beats for each group."""
        return geometry.words(self.columns or keys)

    def beats(self, geometry: Geometry, keys: int) -> int:
        return self.operation.heads * self.groups(geometry, keys) * self.period(geometry, keys)

    @property
    def aligns_heads(self) -> bool:
        """Whether each head of the result starts a word of its own, as a product for each head needs."""
        return self.operation.role != Role.CONTEXT


Instruction = Work | Control


@dataclass
class Program:
    instructions: list[Instruction] = field(default_factory=list)
    # Tensors of the source that outlive a loop over its positions.
    per_position: set[str] = field(default_factory=set)

    @property
    def work(self) -> list[Work]:
        return [instruction for instruction in self.instructions if isinstance(instruction, Work)]
