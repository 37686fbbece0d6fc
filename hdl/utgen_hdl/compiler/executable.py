"""All that the compiler decides. A core stores it, so that no later release need compile that core again."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from utgen_hdl.config import NEW_EDITION, ONE_SLOT, Slots
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.header import Capacity, Edition
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.isa.timing import Overheads
from utgen_hdl.memory_port import Window


class Placed(NamedTuple):
    """From `address` on, `memory` holds that part of the operation with this label."""

    memory: Memory
    address: int
    label: str


class Constants(NamedTuple):
    """Each is a number, or the label of the operation that has it."""

    shift: str | int
    epsilon: str | int


@dataclass(frozen=True)
class Executable:
    instructions: tuple[Annotated[Instruction, Field(discriminator="kind")], ...]
    depths: dict[Memory, int]  # in words
    tables: tuple[Placed, ...]
    constants: tuple[Constants, ...]  # a word each
    overheads: Overheads
    fingerprint: int = 0  # which two cores share when either can run the other's images
    window: Window | None = None
    slots: Slots = ONE_SLOT
    ring: int = 0  # the positions that a sliding window's K and V have room for
    capacity: Capacity | None = None  # of the general core that it is for
    edition: Edition = NEW_EDITION  # likewise
    has_histogram: bool = False
    guesses: int = 0  # that may be in the slots at once
    # What a stored core may lack:
    has_checksums: bool = False  # in its images
    has_conversations: bool = False  # and the samplers, the reply's ring and the probe
    has_interrupt: bool = True  # and the other registers for a processor
    has_cycles_high: bool = True
    is_exact: bool = True  # If not, `instructions` only stand in for the core's own, to estimate its cycles.

    @property
    def work(self) -> list[Work]:
        return [instruction for instruction in self.instructions if isinstance(instruction, Work)]
