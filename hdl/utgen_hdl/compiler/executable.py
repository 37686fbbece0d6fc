"""All that the compiler decides. A core stores it, so that no later release need compile that core again."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.slots import ONE_SLOT, Slots


class Placed(NamedTuple):
    """From `address` on, `memory` holds that part of the operation with this label."""

    memory: Memory
    address: int
    label: str


class Constants(NamedTuple):
    """Each is a number, or the label of the operation that has it."""

    shift: str | int
    epsilon: str | int


class Overheads(NamedTuple):
    """The cycles that are neither beats nor delays."""

    start: int  # from a request's last beat to the cycle that decides the first instruction
    control: int  # of each control instruction
    drain: int  # from the last beat that is issued to the reply's last


class ChecksumTable(NamedTuple):
    """Where the checksums of one memory's frames lie, in 32-bit words from the window's base."""

    base: int  # as if the memory began at address 0
    shift: int
    variant_bits: int
    end: int

    def word(self, last: NDArray[np.int64], variant: int) -> NDArray[np.int64]:
        """For frames whose last words have these addresses."""
        return self.base + (last >> self.shift << self.variant_bits | variant)


@dataclass(frozen=True)
class Window:
    """A core's part of external memory, in bytes: the image, and then the core's own room.

    An instruction's address in one of these memories counts that memory's words from the window's base.
    """

    port: MemoryPort
    starts: dict[Memory, int]
    image_bytes: int
    bytes: int
    checksums: dict[Memory, ChecksumTable] = field(default_factory=dict)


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
    has_checksums: bool = False  # in its images. Cores of formats 1 and 2 have none.

    @property
    def work(self) -> list[Work]:
        return [instruction for instruction in self.instructions if isinstance(instruction, Work)]
