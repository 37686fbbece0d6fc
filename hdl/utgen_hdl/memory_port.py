"""External memory: the shape of the port to it, of its words, and of a core's window in it."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from amaranth.utils import ceil_log2
from numpy.typing import NDArray

from utgen_golden.numbers import EPSILON_BITS, OPERAND_BITS, SHIFT_BITS, WEIGHT_BITS, Formats
from utgen_golden.support.errors import InputError, flag
from utgen_hdl.isa.addresses import RINGS, Memory
from utgen_hdl.isa.geometry import Geometry

PAGE_BYTES = 4096  # No burst may cross one, and the base is a multiple of it.
OUTSTANDING = 16  # bursts, each way
STORED_RESULTS = 64  # that can be on their way, which is more than the pipeline holds
BUFFER_TILES = 512  # the depth of a block RAM at its widest
LEAST_TILES_BESIDE_A_BLOCK = 64
BUS_BITS = tuple(32 << power for power in range(6))
PORT_COUNTS = tuple(1 << power for power in range(6))
STRIPED_BEATS = 512  # that several ports may together have on their way
MOST_BUFFER_BYTES = 1 << 28


def word_bytes(bits: int) -> int:
    """What a word takes in external memory. It is a power of two, so that an address needs no multiplier."""
    return 1 << ceil_log2(-(-bits // 8))


def field_bits(geometry: Geometry, formats: Formats) -> dict[Memory, list[int]]:
    """Of a word of each memory that has an image, in the order in which they are loaded."""
    return {
        Memory.WEIGHTS: [WEIGHT_BITS] * geometry.lanes,
        Memory.SCALES: [OPERAND_BITS] * geometry.rows,
        Memory.BIASES: [formats.activation_bits] * geometry.rows,
        Memory.CONSTANTS: [SHIFT_BITS, EPSILON_BITS],
        **({Memory.BLOCK_SCALES: [8] * geometry.rows * geometry.tile_blocks} if formats.has_codes else {}),
    }


def external_word_bytes(geometry: Geometry, formats: Formats) -> dict[Memory, int]:
    sizes = {memory: word_bytes(sum(fields)) for memory, fields in field_bits(geometry, formats).items()}
    twins = {Memory.CACHE: Memory.WEIGHTS, Memory.CACHE_SCALES: Memory.SCALES, Memory.SPILLS: Memory.BIASES}
    return sizes | {memory: sizes[twin] for memory, twin in twins.items()}


def power_within(limit: int) -> int:
    """The greatest power of two that is at most `limit`, or 1."""
    return 1 << max(limit.bit_length() - 1, 0)


@dataclass(frozen=True)
class MemoryPort:
    """`burst_beats` is the longest burst, and `buffer` the bytes on chip for weights.

    There are as many such `ports`. All of them read, and the first also writes.
    """

    bus_bits: int = 128
    address_bits: int = 64
    burst_beats: int = 32
    buffer: int | None = None  # by default `BUFFER_TILES`
    ports: int = 1

    def __post_init__(self) -> None:
        limits = {
            "bus_bits": (BUS_BITS, "a power of two from 32 to 1024"),
            "address_bits": (range(16, 65), "16 to 64"),
            "burst_beats": (range(1, 257), "1 to 256"),
            "ports": (PORT_COUNTS, "a power of two from 1 to 32"),
            "buffer": (range(1, MOST_BUFFER_BYTES + 1), f"at most {MOST_BUFFER_BYTES} bytes"),
        }
        for name, (allowed, cure) in limits.items():
            if (value := getattr(self, name)) is not None and value not in allowed:
                raise InputError(f"{flag(name)} is {value}; give {cure}")
        if self.burst_beats < self.ports:
            raise InputError(f"--burst-beats is {self.burst_beats}; {self.ports} ports need at least as many")

    @classmethod
    def choose(cls, ports: int = 1, **given: int) -> Self:
        """The longest burst by default grows with the ports, so that the fetcher keeps them all busy."""
        return cls(ports=ports, **{"burst_beats": min(max(cls.burst_beats, 8 * ports), 256)} | given)

    @property
    def names(self) -> list[str]:
        return ["m_axi"] if self.ports == 1 else [f"m{index:02}_axi" for index in range(self.ports)]

    @property
    def bus_bytes(self) -> int:
        return self.bus_bits // 8

    @property
    def read_bytes(self) -> int:
        """What all the ports together bring in a cycle."""
        return self.ports * self.bus_bytes

    @property
    def outstanding_reads(self) -> int:
        return self.ports * OUTSTANDING

    @property
    def longest_burst(self) -> int:
        """In beats."""
        return self.burst_bytes // self.bus_bytes

    @property
    def burst_bytes(self) -> int:
        """A burst never crosses a multiple of this."""
        return min(power_within(self.burst_beats) * self.bus_bytes, PAGE_BYTES)

    def ring_depth(self, size: int, *, is_buffer: bool) -> int:
        """For words of `size` bytes. A small ring has room for what the bus brings in two usual latencies."""
        if is_buffer:
            return max(power_within(self.buffer // size), 4) if self.buffer else BUFFER_TILES
        return min(max(128 * self.read_bytes // size, 16), 256)

    def ring_depths(self, sizes: dict[Memory, int]) -> dict[Memory, int]:
        """For the `sizes` of the words of each memory."""
        return {
            memory: self.ring_depth(sizes[memory], is_buffer=memory is Memory.WEIGHTS)
            for memory in RINGS.values()
            if memory in sizes
        }

    def run_words(self, size: int, depth: int) -> int:
        """The most that one burst brings to such a ring, which must hold several."""
        return min(self.burst_bytes // size, depth // 4)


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
