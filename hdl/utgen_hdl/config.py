"""The facts that a core is built from. Hardware knows nothing else of a model or of the compiler."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from utgen_golden.numbers import Formats, Moments
from utgen_hdl.isa.addresses import RINGS, Memory, Port
from utgen_hdl.isa.codes import Region
from utgen_hdl.isa.encoding import decode
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.isa.timing import Timing
from utgen_hdl.memory_port import Window, external_word_bytes

MOST_SLOTS = 16
NARROW_IDS, WIDE_IDS = 16, 32


def id_bits(*vocabularies: int) -> int:
    """The width of an id on both streams."""
    return NARROW_IDS if max(vocabularies) <= 1 << NARROW_IDS else WIDE_IDS


@dataclass(frozen=True)
class Slots:
    """Each slot holds one position of one request, at one step.

    An instruction serves one slot after another. If they are `interleaved`, a product with external weights
    instead lets all take their turn at each tile, so that it is fetched once.
    """

    count: int = 1
    requests: int = 1  # that can be open at once
    interleaved: bool = False

    @property
    def several(self) -> bool:
        return self.count > 1


ONE_SLOT = Slots()


class Limits(NamedTuple):
    """Of the encoder or the decoder."""

    max_length: int
    max_steps: int


class Halting(NamedTuple):
    survival: bool  # whether a step's probability is a share of what is left
    remainder_at_cap: bool


@dataclass(frozen=True, kw_only=True)
class Config:
    geometry: Geometry
    formats: Formats
    slots: Slots = ONE_SLOT

    # Capacities
    width: int
    source_vocabulary: int
    vocabulary: int
    encoder: Limits | None
    decoder: Limits
    ram_depths: dict[Memory, int]  # in words. Of what is in external memory there is only a ring, or nothing.
    image_sizes: dict[Memory, tuple[int, int]]  # the width and depth of each RAM that holds a model's numbers
    window: Window | None = None  # of external memory, which fills those RAMs in the place of a load

    # Features. Of the rest, only what the program uses is built.
    moments: Moments  # of the longest vector that a norm measures
    head_norm: bool = False  # whether a norm can measure each head
    group_size: int = 1  # the query heads that share a K and V
    activation: str = "relu"
    halting: Halting | None = None
    host_encoder: bool = False

    # What it runs
    program: tuple[int, ...] = ()  # the words of `isa.encoding`
    fingerprint: int = 0
    start: int = 0  # the decoder's first id, after an encoder
    ends: tuple[int, ...] = ()  # the ids that end a reply
    threshold: int = 0  # of halting, after reset

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return decode(self.program)

    @property
    def work(self) -> list[Work]:
        return [instruction for instruction in self.instructions if isinstance(instruction, Work)]

    @cached_property
    def timing(self) -> Timing:
        return Timing.of(
            self.geometry,
            self.formats,
            slots=self.slots.count,
            vocabulary=self.vocabulary,
            centred=self.moments.centred,
            survival=self.halting is not None and self.halting.survival,
        )

    @property
    def sides(self) -> tuple[Limits, ...]:
        return (self.encoder, self.decoder) if self.encoder else (self.decoder,)

    @property
    def max_length(self) -> int:
        return max(side.max_length for side in self.sides)

    @property
    def max_steps(self) -> int:
        return max(side.max_steps for side in self.sides)

    @property
    def request_length(self) -> int:
        """The most positions that a request may bring."""
        return self.sides[0].max_length

    @property
    def position_beats(self) -> int:
        """A request's beats for each position: an id, or the encoder's output after any exponent."""
        if not self.host_encoder:
            return 1
        return self.width + 1 if self.formats.dynamic else self.width

    @property
    def id_bits(self) -> int:
        return id_bits(self.source_vocabulary, self.vocabulary)

    @property
    def is_wide(self) -> bool:
        return self.id_bits > NARROW_IDS

    @property
    def regions(self) -> dict[Region, int]:
        """The length of each vector that a host can read."""
        lengths = {Region.A: self.width, Region.B: self.width, Region.C: self.width}
        if self.encoder is None:
            del lengths[Region.B]
        if self.window is None and not self.is_wide:
            lengths[Region.DISTRIBUTION] = self.vocabulary
        return lengths

    @cached_property
    def word_bytes(self) -> dict[Memory, int]:
        """In external memory."""
        return external_word_bytes(self.geometry, self.formats)

    @property
    def rings(self) -> dict[Port, Memory]:
        return {port: memory for port, memory in RINGS.items() if memory in self.word_bytes}
