"""Where an instruction reads and writes."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import NamedTuple

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.isa.codes import Framing
from utgen_hdl.isa.geometry import Geometry, ceiling


class Memory(StrEnum):
    WEIGHTS = auto()  # a tile a word
    SCALES = auto()  # a group a word
    BIASES = auto()
    CONSTANTS = auto()  # an instruction's shift and epsilon
    CACHE = auto()  # K and V, in the weights' layout
    CACHE_SCALES = auto()  # with dynamic numbers: a group of positions a word
    OPERANDS = auto()  # what a product reads, `columns` elements a word
    VECTORS = auto()  # what the vector stage reads, a group a word
    BLOCK_SCALES = auto()  # of weights that are codes: those of a tile a word
    SPILLS = auto()  # with external memory: vectors that are too long or too many for the chip
    RESIDENT = auto()  # with external memory: a copy of the weights of the steps, if the buffer can hold them
    SUMS = auto()  # of products that come back to each group of rows, a group a word


class Port(StrEnum):
    """An address that the instruction decoder works out for each beat."""

    MATRIX = auto()  # in the weights or the cache
    OPERAND = auto()
    SOURCE = auto()
    RESIDUAL = auto()
    SCALE = auto()  # in the scales or the cache's scales
    BIAS = auto()  # in the biases or the spills
    CONSTANTS = auto()
    VECTOR_TARGET = auto()
    WORD_TARGET = auto()  # in the operands or the cache
    SCALE_TARGET = auto()
    SPILL_TARGET = auto()
    BLOCK_SCALE = auto()  # With it, the weights are codes, end to end in each lane's bytes.
    RESIDENT = auto()  # in the matrix's place. An instruction that has both copies from that to this.
    SUMS = auto()


# The ports that read external memory where a core has it, and the RAM that each reads through.
RINGS = {
    Port.MATRIX: Memory.WEIGHTS,
    Port.SCALE: Memory.SCALES,
    Port.BIAS: Memory.BIASES,
    Port.CONSTANTS: Memory.CONSTANTS,
    Port.BLOCK_SCALE: Memory.BLOCK_SCALES,
}
# What each port reaches, unless the instruction turns it to the cache or the spills.
MEMORIES = RINGS | {
    Port.OPERAND: Memory.OPERANDS,
    Port.SOURCE: Memory.VECTORS,
    Port.RESIDUAL: Memory.VECTORS,
    Port.VECTOR_TARGET: Memory.VECTORS,
    Port.WORD_TARGET: Memory.OPERANDS,
    Port.SCALE_TARGET: Memory.CACHE_SCALES,
    Port.SPILL_TARGET: Memory.SPILLS,
    Port.RESIDENT: Memory.RESIDENT,
    Port.SUMS: Memory.SUMS,
}
TILE_PORTS = (Port.MATRIX, Port.BLOCK_SCALE)  # are read at every beat; the others once a group, or less
SHARED_PORTS = (Port.MATRIX, Port.SCALE)  # bring what heads share, where they do


def coded_words(port: Port, tiles: int, geometry: Geometry, bits: int) -> int:
    """Of one of the `TILE_PORTS`, for so many tiles of codes. Each group of rows starts a word."""
    if port is Port.BLOCK_SCALE:
        return ceiling(tiles, geometry.block_beats)
    return ceiling(tiles * bits, WEIGHT_BITS)


class Counter(StrEnum):
    """What addresses can follow."""

    TOKEN = auto()
    TOKEN_GROUP = auto()  # token // rows
    LAYER = auto()
    STEP = auto()
    POSITION = auto()
    GROUP = auto()  # position // rows
    ROW = auto()  # position % rows
    WORD = auto()  # position // columns
    SLOT = auto()
    REQUEST = auto()
    RING_GROUP = auto()  # as `GROUP` and `WORD`, of the position's place in a sliding window's ring
    RING_WORD = auto()


class Term(NamedTuple):
    """`(counter + tap) * stride`, or in a ring `(counter + tap) % ring * stride`."""

    counter: Counter
    stride: int
    ring: int = 0
    tap: int = 0


class Strides(NamedTuple):
    """How far it is to the next head, the next group of rows and the next word of columns."""

    head: int
    group: int
    word: int = 0


@dataclass(frozen=True)
class Address:
    """Where an instruction starts. Without `strides`, what it reads or writes follows in a row.

    `variant` tells apart the checksums of frames that end at the same word.
    """

    base: int
    terms: tuple[Term, ...] = ()
    strides: Strides | None = None
    framing: Framing = Framing.NONE
    variant: int = 0

    def stride(self, counter: Counter) -> int:
        return sum(term.stride for term in self.terms if term.counter is counter)
