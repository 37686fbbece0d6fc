"""The facts that a core is built from. Hardware knows nothing else of a model or of the compiler."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from utgen_golden.model.options import FRAMES_A_POSITION, MAX_BANDS, MAX_PREAMBLE, MAX_STEPS
from utgen_golden.model.tensors import MAX_VOCABULARY
from utgen_golden.numbers import DYNAMIC, NO_PENALTY, Formats, Moments, draw_bits
from utgen_golden.numbers.codes import CODEBOOKS
from utgen_hdl.isa.addresses import RINGS, Memory, Port
from utgen_hdl.isa.codes import Region
from utgen_hdl.isa.encoding import decode
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.isa.header import LINE_BYTES, OPENS, Capacity, Centring, Edition, Sliding, Traits
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.isa.timing import Timing
from utgen_hdl.memory_port import (
    PAGE_BYTES,
    ChecksumTable,
    MemoryPort,
    Window,
    external_word_bytes,
    field_bits,
)

IMAGES_THRESHOLD = 0xFFFF  # On a general core, this setting takes the threshold of the image's model.
FRAMES_FOLLOW = 1 << 31  # On a general core, this bit of a request's first beat says that it is speech.
MEAN_SHIFT = 18  # of any norm's mean. Only one of two elements or fewer has less, and makes up for it.
MOST_SLOTS = 16
MOST_TURNS = 8  # heads that take turns at a tile in a general core
MOST_WEIGHTS_ON_CHIP = 1 << 15  # of an attention, for each slot, where there is external memory
REPLY_RING = 512  # tokens of a reply that wait on chip, at most
NARROW_IDS, WIDE_IDS = 16, 32


def id_bits(*vocabularies: int) -> int:
    """The width of an id on both streams."""
    return NARROW_IDS if max(vocabularies) <= 1 << NARROW_IDS else WIDE_IDS


@dataclass(frozen=True)
class Slots:
    """Each slot holds one position of one request, at one step.

    An instruction serves one slot after another. If they are `interleaved`, a product with external weights
    instead lets all take their turn at each tile, so that it is fetched once. In a core that `drafts`, a
    position may be a guess.
    """

    count: int = 1
    requests: int = 1  # that can be open at once
    interleaved: bool = False
    drafts: bool = False

    @property
    def several(self) -> bool:
        return self.count > 1


ONE_SLOT = Slots()
NEW_EDITION = Edition()
_WIDE_BUS = 16  # bytes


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
    has_histogram: bool = False  # to search for the samplers' cutoffs. Otherwise it bisects.
    bands: int = 0  # of a frame, if requests are speech
    sliding: tuple[int, int] = (0, 0)  # the fields of a `Sliding`
    capacity: Capacity | None = None  # of a general core, which has every feature
    edition: Edition = NEW_EDITION  # likewise
    has_conversations: bool = True  # and the registers that came with them. A stored core may lack them.

    # What it runs
    program: tuple[int, ...] = ()  # the words of `isa.encoding`
    fingerprint: int = 0
    start: int | None = None  # the decoder's first id
    ends: tuple[int, ...] = ()  # the ids that end a reply
    threshold: int = 0  # of halting, after reset
    penalty: int = NO_PENALTY  # as the trait
    has_bans: bool = False
    preamble: int = 0  # as the trait
    one_at_a_time: bool = False  # whether a general core must leave all slots but one empty
    guesses: int = 0  # as the trait

    @classmethod
    def general(
        cls, geometry: Geometry, slots: Slots, port: MemoryPort, capacity: Capacity, edition: Edition
    ) -> "Config":
        """It knows no model, and its sizes are the most that it takes."""
        widest_code = min(CODEBOOKS) if "code_bits" in edition.lacks else max(CODEBOOKS)
        formats, limits = replace(DYNAMIC, weight_bits=widest_code), Limits(capacity.positions, MAX_STEPS)
        streamed = replace(port, buffer=None) if capacity.resident_words else port
        depths = streamed.ring_depths(external_word_bytes(geometry, formats))
        sizes = {
            memory: (sum(bits), depths[memory]) for memory, bits in field_bits(geometry, formats).items()
        }
        depths |= {Memory.OPERANDS: capacity.operand_words, Memory.VECTORS: capacity.vector_words}
        depths[Memory.SUMS] = slots.count * geometry.groups(2 * capacity.width)
        if capacity.resident_words:
            depths[Memory.RESIDENT] = capacity.resident_words
        vocabulary = min(MAX_VOCABULARY, capacity.rows)  # Each id is a row of the head.
        return cls(
            geometry=geometry,
            formats=formats,
            slots=slots,
            width=capacity.width,
            source_vocabulary=vocabulary,
            vocabulary=vocabulary,
            encoder=limits,
            decoder=limits,
            ram_depths={
                memory: depth for memory, depth in depths.items() if memory.value not in edition.lacks
            },
            image_sizes=sizes,
            window=Window(port, {}, 0, capacity.pages * PAGE_BYTES),
            moments=Moments(capacity.width, centred=True),
            head_norm=True,
            group_size=capacity.heads,
            bands=MAX_BANDS,
            preamble=MAX_PREAMBLE,
            halting=Halting(survival=True, remainder_at_cap=True),
            sliding=(capacity.positions, geometry.words(capacity.positions) * geometry.columns),
            has_histogram=True,
            capacity=capacity,
            edition=edition,
            fingerprint=edition.fingerprint,
            threshold=IMAGES_THRESHOLD,
            guesses=capacity.guesses,
        )

    @cached_property
    def machine(self) -> "Config":
        """What is built. For a model on a general core, that is the core with no model."""
        if self.capacity is None or self.window is None:
            return self
        return Config.general(self.geometry, self.slots, self.window.port, self.capacity, self.edition)

    @cached_property
    def traits(self) -> Traits:
        window, halting, moments = self.window, self.halting, self.moments
        tables = window.checksums if window else {}
        checksums = [tables.get(memory, ChecksumTable(0, 0, 0, 0)) for memory in RINGS.values()]
        mean_multiplier = moments.mean_multiplier << MEAN_SHIFT - moments.mean_shift
        # A convolution's history has no room for positions that other slots began and never finished.
        has_taps = any(work.tap for work in self.work)
        return Traits(
            fingerprint=self.fingerprint,
            window_pages=window.bytes // PAGE_BYTES if window else 0,
            image_lines=ceiling(window.image_bytes, LINE_BYTES) if window else 0,
            source_vocabulary=self.source_vocabulary,
            vocabulary=self.vocabulary,
            has_encoder=self.encoder is not None,
            request_length=self.request_length,
            decoder_length=self.decoder.max_length,
            encoder_steps=self.encoder.max_steps if self.encoder else 0,
            decoder_steps=self.decoder.max_steps,
            start=self.start or 0,
            opening=0 if self.encoder or self.start is None else OPENS | self.start,
            ends=self.ends,
            halts=halting is not None,
            survival=halting is not None and halting.survival,
            remainder_at_cap=halting is not None and halting.remainder_at_cap,
            threshold=self.threshold,
            one_at_a_time=self.one_at_a_time,
            keeps=self.encoder is None and not (has_taps and halting is not None and self.slots.several),
            rewinds=not has_taps and not 0 < self.ring < self.decoder.max_length,
            penalty=self.penalty,
            bans=self.has_bans,
            group_size=self.group_size,
            surplus_bits=(1 << draw_bits(self.machine.vocabulary) - draw_bits(self.vocabulary)) - 1,
            centring=Centring(
                moments.centred, moments.width if moments.centred else 1, moments.sum_shift, mean_multiplier
            ),
            sliding=Sliding(*self.sliding),
            checksum_bases=tuple(table.base % (1 << 32) for table in checksums),
            checksum_shifts=tuple(table.shift for table in checksums),
            guesses=self.guesses,
            bands=self.bands,
            code_bits=self.formats.weight_bits if self.formats.has_codes else 0,
            frames_line=window.starts.get(Memory.SPILLS, 0) // LINE_BYTES if window and self.bands else 0,
            preamble=self.preamble,
        )

    @property
    def turns(self) -> int:
        """The most heads that take turns at a tile."""
        if self.capacity:
            return MOST_TURNS
        return max(work.turns(self.group_size) for work in self.work)

    @property
    def longest_sum(self) -> int:
        """The most terms of a dot product."""
        machine = self.machine
        columns = [machine.capacity.columns] if machine.capacity else [work.columns for work in self.work]
        return max(machine.max_length, *columns)

    @property
    def marks(self) -> int:
        """The ids that a repetition penalty has room for."""
        return self.capacity.marks if self.capacity else self.vocabulary

    @property
    def reply_ring(self) -> int:
        """The tokens that the reply's windows have room for."""
        longest = self.machine.decoder.max_length
        return min(longest, REPLY_RING) if self.has_conversations else longest

    @property
    def waiting_tokens(self) -> int:
        """A request that waits its turn gets no more positions after so many. Its guesses may still yield."""
        return REPLY_RING - (self.slots.count if self.slots.drafts else 0)

    @property
    def ring(self) -> int:
        """The positions that a sliding window's K and V have room for."""
        return self.sliding[1]

    @cached_property
    def instructions(self) -> tuple[Instruction, ...]:
        return decode(self.program)

    @property
    def work(self) -> list[Work]:
        return [instruction for instruction in self.instructions if isinstance(instruction, Work)]

    @cached_property
    def timing(self) -> Timing:
        machine = self.machine
        return Timing.of(
            machine.geometry,
            machine.formats,
            slots=machine.slots.count,
            vocabulary=machine.vocabulary,
            centred=machine.moments.centred,
            survival=machine.halting is not None and machine.halting.survival,
            general=machine.capacity is not None,
            drafts=machine.slots.drafts,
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
        """A request's beats for each position: an id, frames, or the encoder's output and its exponent."""
        if self.bands:
            return FRAMES_A_POSITION * self.bands
        if not self.host_encoder:
            return 1
        return self.width + 1 if self.formats.dynamic else self.width

    def request_beats(self, positions: int) -> int:
        """Frames come after a beat for their language."""
        return positions * self.position_beats + (self.bands > 0)

    @property
    def id_bits(self) -> int:
        return WIDE_IDS if self.capacity else id_bits(self.source_vocabulary, self.vocabulary)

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

    @property
    def vector_banks(self) -> int:
        """Copies of the regions. With drafts, any slot's may turn out to be the newest symbol's."""
        return self.slots.count if self.slots.drafts else 1

    @cached_property
    def word_bytes(self) -> dict[Memory, int]:
        """In external memory."""
        return external_word_bytes(self.geometry, self.formats)

    @property
    def rings(self) -> dict[Port, Memory]:
        return {port: memory for port, memory in RINGS.items() if memory in self.word_bytes}

    @cached_property
    def narrow_rings(self) -> list[Memory]:
        """Those that would waste much of a cycle on each word, and so go their own way.

        That takes a second unpacker. It pays with several ports, and on a wide bus for the scales of codes.
        """
        if self.window is None:
            return []
        port, sizes = self.window.port, self.machine.word_bytes
        has_narrow_scales = sizes.get(Memory.BLOCK_SCALES, port.read_bytes) < port.read_bytes
        if port.ports == 1 and not (
            has_narrow_scales and _WIDE_BUS <= port.read_bytes <= self.geometry.lanes // 2
        ):
            return []
        others = [memory for memory in self.rings.values() if memory is not Memory.WEIGHTS]
        return [memory for memory in others if self.word_bytes[memory] < port.read_bytes]
