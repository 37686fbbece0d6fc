"""Everything that is decided about a core before any Verilog is written."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import NO_PENALTY, OPERAND_BITS, WEIGHT_BITS, Moments
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.compiler.images import Image, images
from utgen_hdl.config import Config, Halting, Limits, Slots
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.encoding import assemble
from utgen_hdl.isa.geometry import Geometry, sum_bits
from utgen_hdl.isa.header import Capacity
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.isa.timing import Overheads, Timing
from utgen_hdl.memory_port import (
    BUFFER_TILES,
    LEAST_TILES_BESIDE_A_BLOCK,
    Window,
    external_word_bytes,
    field_bits,
)

_GENERAL_MULTIPLIERS = 8  # DSPs for the addresses' terms, and for a norm's width and mean


class MemorySize(NamedTuple):
    name: str
    purpose: str
    width: int
    depth: int
    copies: int = 1

    @property
    def bits(self) -> int:
        return self.width * self.depth * self.copies


@dataclass(frozen=True, eq=False)
class Design:
    model: IntegerModel
    geometry: Geometry
    host_encoder: bool
    executable: Executable

    @cached_property
    def config(self) -> Config:
        """All that the hardware is built from."""
        model, options, depths = self.model, self.model.options, self._ram_depths()
        bits, rule = field_bits(self.geometry, model.formats), options.halting
        head_size = (options.head_size or 0) if options.head_norm else 0
        return Config(
            geometry=self.geometry,
            formats=model.formats,
            slots=self.slots,
            width=model.width,
            source_vocabulary=model.source_vocabulary,
            vocabulary=model.vocabulary,
            encoder=Limits(model.encoder.max_length, model.encoder.max_steps) if model.encoder else None,
            decoder=Limits(model.decoder.max_length, model.decoder.max_steps),
            ram_depths=depths,
            image_sizes={memory: (sum(fields), depths[memory]) for memory, fields in bits.items()},
            window=self.window,
            moments=Moments(max(model.width, head_size), centred=options.norm == "layer"),
            head_norm=options.head_norm,
            group_size=model.group_size,
            activation=options.gate,
            halting=Halting(rule.rule == "survival", rule.remainder_at_cap) if rule else None,
            host_encoder=self.host_encoder,
            has_histogram=self.executable.has_histogram,
            bands=options.speech.bands if options.speech else 0,
            sliding=(options.window or 0, self.executable.ring),
            capacity=self.capacity,
            edition=self.executable.edition,
            program=assemble(self.executable.instructions),
            fingerprint=self.executable.fingerprint,
            start=options.decoder.start,
            ends=tuple(options.decoder.ends),
            threshold=Settings().halting_threshold(options),
            penalty=self._penalty,
            has_bans=options.has_bans,
            preamble=options.preamble_length,
            has_conversations=self.executable.has_conversations,
            one_at_a_time=not can_have_slots(model),
            guesses=self.executable.guesses,
        )

    @property
    def _penalty(self) -> int:
        """A model that needs none does without, on a general core that has too few marks for it."""
        own = Settings().penalty(self.model.options)
        has_room = self.capacity is None or self.model.vocabulary <= self.capacity.marks
        return own if self.model.has_level and (has_room or own != NO_PENALTY) else 0

    @cached_property
    def images(self) -> list[Image]:
        return images(self.model, self.executable, self.geometry)

    @property
    def instructions(self) -> tuple[Instruction, ...]:
        return self.executable.instructions

    @property
    def overheads(self) -> Overheads:
        return self.executable.overheads

    @property
    def slots(self) -> Slots:
        return self.executable.slots

    @property
    def open_requests(self) -> int:
        """How many a host may send ahead. There is room for one request's frames, and for one's vector."""
        return 1 if self.model.options.is_all_encoder else self.slots.requests

    @property
    def window(self) -> Window | None:
        """None, if all memory is on chip."""
        return self.executable.window

    @property
    def capacity(self) -> Capacity | None:
        """None, unless the core is a general one."""
        return self.executable.capacity

    @cached_property
    def memories(self) -> list[MemorySize]:
        """The engine's memories that grow with the model's width."""
        geometry, bits = self.geometry, self.model.formats.activation_bits
        kinds = [
            (Memory.WEIGHTS, "weights", geometry.lanes * WEIGHT_BITS, 1),
            (Memory.RESIDENT, "weights", geometry.lanes * WEIGHT_BITS, 1),
            (Memory.BLOCK_SCALES, "weights", geometry.rows * geometry.tile_blocks * 8, 1),
            (Memory.SCALES, "scales and biases", geometry.rows * OPERAND_BITS, 1),
            (Memory.BIASES, "scales and biases", geometry.rows * bits, 1),
            (Memory.CACHE, "K/V buffer", geometry.lanes * WEIGHT_BITS, 1),
            (Memory.CACHE_SCALES, "K/V buffer", geometry.rows * OPERAND_BITS, 1),
            (Memory.OPERANDS, "activations", geometry.columns * bits, 1),
            (Memory.VECTORS, "activations", geometry.rows * bits, 2),
            (Memory.SUMS, "activations", geometry.rows * sum_bits(self.config.longest_sum), 1),
        ]
        depths = self.config.ram_depths
        return [
            MemorySize(name.value, use, width, depths[name], copies)
            for name, use, width, copies in kinds
            if name in depths
        ]

    @property
    def tensors(self) -> list[tuple[str, ...]]:
        """The label of what each instruction makes in each layer, by which a trace is read."""
        return [item.note.labels if isinstance(item, Work) else () for item in self.executable.instructions]

    @property
    def turns(self) -> list[int]:
        """How many heads take turns in each instruction, which gives the order of its groups in a trace."""
        size = self.model.group_size
        return [item.turns(size) if isinstance(item, Work) else 1 for item in self.instructions]

    @property
    def multipliers(self) -> int:
        """The lanes, those of each row of the vector stage and the norm unit, and single ones."""
        config = self.config.machine
        count = self.geometry.lanes + self.geometry.rows * (4 if config.formats.dynamic else 3)
        if config.moments.centred:
            count += 1 if config.width.bit_count() == 1 else 2
        if config.halting and config.halting.survival:
            count += self.slots.count
        return count + (_GENERAL_MULTIPLIERS if self.capacity else 0)

    @property
    def timing(self) -> Timing:
        return self.config.timing

    @property
    def id_bits(self) -> int:
        return self.config.id_bits

    @property
    def request_length(self) -> int:
        return self.config.request_length

    @property
    def position_beats(self) -> int:
        return self.config.position_beats

    @property
    def max_length(self) -> int:
        return self.config.max_length

    @property
    def max_steps(self) -> int:
        return self.config.max_steps

    def _ram_depths(self) -> dict[Memory, int]:
        depths, window = self.executable.depths, self.window
        if window is None:
            return depths
        if self.capacity:
            edition = self.executable.edition
            return Config.general(self.geometry, self.slots, window.port, self.capacity, edition).ram_depths
        port, sizes = window.port, external_word_bytes(self.geometry, self.model.formats)
        if port.buffer and Memory.RESIDENT in depths:  # The ring gets what is left, but never too little.
            left = port.buffer // self.geometry.lanes - depths[Memory.RESIDENT]
            tiles = min(max(left, LEAST_TILES_BESIDE_A_BLOCK), BUFFER_TILES)
            port = replace(port, buffer=tiles * sizes[Memory.WEIGHTS])
        on_chip = {memory: depth for memory, depth in depths.items() if memory not in window.starts}
        return on_chip | port.ring_depths(sizes)


def can_have_slots(model: IntegerModel) -> bool:
    """A prompt's position that halts early would reach a coda before those whose K and V it needs there."""
    overtakes = model.encoder is None and model.options.halting is not None and model.decoder.max_steps > 1
    return not (overtakes and model.program.has_coda)
