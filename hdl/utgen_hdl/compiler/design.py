"""Everything that is decided about a core before any Verilog is written."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Decision
from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Moments
from utgen_hdl.compiler.executable import Executable, Window
from utgen_hdl.compiler.images import Image, external_word_bytes, field_bits, images
from utgen_hdl.compiler.timing import Timing
from utgen_hdl.isa.addresses import RINGS, Memory, Port
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Work
from utgen_hdl.memory_port import BUFFER_TILES, LEAST_TILES_BESIDE_A_BLOCK
from utgen_hdl.rtl.ports import id_bits
from utgen_hdl.slots import Slots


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

    def holding(self, model: IntegerModel) -> "Design":
        """The same core with other weights of the same outline. It keeps its own way of sampling."""
        if not any(operation.decision is Decision.DRAW for operation in self.model.program.sampled):
            sampled = model.program.sampled.rewritten(
                lambda each: [each] * (each.decision is not Decision.DRAW)
            )
            model = replace(model, program=replace(model.program, sampled=sampled))
        return replace(self, model=model)

    @cached_property
    def timing(self) -> Timing:
        return Timing.of(
            self.geometry, self.model.formats, self.model.options, self.model.vocabulary, self.slots
        )

    @cached_property
    def images(self) -> list[Image]:
        return images(self.model, self.executable, self.geometry)

    @property
    def image_sizes(self) -> dict[Memory, tuple[int, int]]:
        """The width and depth of each RAM that is filled by a load, or else from external memory."""
        bits = field_bits(self.geometry, self.model.formats)
        return {memory: (sum(fields), self.ram_depths[memory]) for memory, fields in bits.items()}

    @property
    def slots(self) -> Slots:
        return self.executable.slots

    @property
    def window(self) -> Window | None:
        """None, if all memory is on chip."""
        return self.executable.window

    @cached_property
    def word_bytes(self) -> dict[Memory, int]:
        return external_word_bytes(self.geometry, self.model.formats)

    @property
    def window_words(self) -> dict[Memory, int] | None:
        """How many of each memory's words the whole window would hold."""
        if self.window is None:
            return None
        return {memory: self.window.bytes // size for memory, size in self.word_bytes.items()}

    @property
    def rings(self) -> dict[Port, Memory]:
        return {port: memory for port, memory in RINGS.items() if memory in self.word_bytes}

    @cached_property
    def ram_depths(self) -> dict[Memory, int]:
        """In words, on chip. Of what is in external memory there is only a ring, or nothing."""
        depths = self.executable.depths
        if self.window is None:
            return depths
        port, tile = self.window.port, self.word_bytes[Memory.WEIGHTS]
        if port.buffer and Memory.RESIDENT in depths:  # The ring gets what is left, but never too little.
            left = port.buffer // self.geometry.lanes - depths[Memory.RESIDENT]
            port = replace(port, buffer=min(max(left, LEAST_TILES_BESIDE_A_BLOCK), BUFFER_TILES) * tile)
        rings = {
            memory: port.ring_depth(self.word_bytes[memory], is_buffer=memory is Memory.WEIGHTS)
            for memory in self.rings.values()
        }
        return {memory: depth for memory, depth in depths.items() if memory not in self.window.starts} | rings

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
        ]
        depths = self.ram_depths
        return [
            MemorySize(name.value, use, width, depths[name], copies)
            for name, use, width, copies in kinds
            if name in depths
        ]

    @property
    def tensors(self) -> list[tuple[str, ...]]:
        """The label of what each instruction makes in each layer, by which a trace is read."""
        return [each.note.labels if isinstance(each, Work) else () for each in self.executable.instructions]

    @property
    def moments(self) -> Moments:
        """Of the longest vector that a norm measures."""
        options = self.model.options
        head_size = (options.head_size or 0) if options.head_norm else 0
        return Moments(max(self.model.width, head_size), options.norm == "layer")

    @property
    def multipliers(self) -> int:
        """The lanes, those of each row of the vector stage and the norm unit, and single ones."""
        width, rule = self.model.width, self.model.options.halting
        mean = (1 if width & width - 1 == 0 else 2) if self.moments.centred else 0
        survival = rule is not None and rule.rule == "survival"
        return (
            self.geometry.lanes
            + (3 + self.model.formats.dynamic) * self.geometry.rows
            + mean
            + survival * self.slots.count
        )

    @property
    def id_bits(self) -> int:
        return id_bits(self.model.source_vocabulary, self.model.vocabulary)

    @property
    def request_length(self) -> int:
        """The most positions that a request may bring."""
        return self.model.program.sides[0].max_length

    @property
    def position_beats(self) -> int:
        """A request's beats for each position: an id, or the encoder's output after any exponent."""
        return self.model.width + self.model.formats.dynamic if self.host_encoder else 1

    @property
    def max_length(self) -> int:
        return max(side.max_length for side in self.model.program.sides)

    @property
    def max_steps(self) -> int:
        return max(side.max_steps for side in self.model.program.sides)
