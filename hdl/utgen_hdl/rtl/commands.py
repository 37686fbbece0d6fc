"""What the instruction decoder tells the datapath, for one program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from amaranth import Shape
from amaranth.lib import data

from utgen_golden.numbers import Formats
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.addresses import Memory, Port
from utgen_hdl.isa.codes import Feed, Function, Region, Scalar, Scaling, Width
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.layouts import counter, enumerated, flags, group_tag
from utgen_hdl.rtl.program_rom import ProgramRom
from utgen_hdl.rtl.slots import (
    slot_fields,
)


@dataclass(frozen=True)
class Commands:
    program: ProgramRom
    geometry: Geometry
    formats: Formats
    depths: Mapping[Memory, int]  # on chip
    place: data.StructLayout
    window_words: Mapping[Memory, int] | None = None  # of each memory's size, that external memory has
    slots: Slots = ONE_SLOT

    @property
    def streams(self) -> bool:
        return self.window_words is not None

    @property
    def has_resident(self) -> bool:
        return Memory.RESIDENT in self.depths

    @cached_property
    def options(self) -> dict[str, tuple[str, Sequence[int]]]:
        """The vector stage's options that the program uses: the field that asks for each, and with what."""
        modes = {port: range(1, len(self.program.modes[port]) + 1) for port in Port}
        options: dict[str, tuple[str, Sequence[int]]] = {
            "product": ("feed", [feed for feed in Feed if feed.is_product]),
            "source": ("feed", [Feed.VECTOR, Feed.ROW]),
            "swapped": ("swapped", [True] * (self.geometry.rows > 1)),
            "lifted": ("scalar", [Scalar.NORM] * self.formats.dynamic),
            "scale": ("scaling", [Scaling.TABLE, Scaling.CACHE]),
            "multiplied": ("scaling", [Scaling.VECTOR]),
            "bias": ("bias_mode", modes[Port.BIAS]),
            "residual": ("residual_mode", modes[Port.RESIDUAL]),
            "relu": ("function", [Function.RELU]),
            "exponential": ("function", [Function.EXPONENTIAL]),
            "gate": ("function", [Function.GATE]),
            "operand": ("width", [Width.OPERAND]),
            "byte": ("width", [Width.BYTE]),
            "counted": ("counted", [True]),
        }
        return {
            name: (field, values)
            for name, (field, values) in options.items()
            if self.program.uses(field, *values)
        }

    @cached_property
    def tile(self) -> data.StructLayout:
        """For the matrix engine. `row` is the newest symbol's within a tile, for a tied embedding."""
        beat = {"first": 1, "cached": 1, "mask": self.geometry.columns, "row": counter(self.geometry.rows)}
        beat |= {"coded": 1, "half": 1} if self.formats.has_codes else {}
        beat |= {"slot": counter(self.slots.count)} if self.slots.interleaved else {}
        beat |= {"fills": 1} if self.has_resident else {}
        return data.StructLayout(
            {
                **({"resident": self._address(Memory.RESIDENT)} if self.has_resident else {}),
                "matrix": self._address(Memory.WEIGHTS, Memory.CACHE),
                **({"block_scale": self._address(Memory.BLOCK_SCALES)} if self.formats.has_codes else {}),
                "operand": self._address(Memory.OPERANDS),
                **({"first_word": self._address(Memory.OPERANDS)} if self.formats.dynamic else {}),
                "beat": data.StructLayout(beat),
            }
        )

    @cached_property
    def group(self) -> data.StructLayout:
        """For the vector stage and what follows it."""
        geometry, vector = self.geometry, self._address(Memory.VECTORS)
        reads = {
            "source": vector,
            "residual": vector,
            "scale": self._address(Memory.SCALES, Memory.CACHE_SCALES),
            "bias": self._address(Memory.BIASES),
            "constants": self._address(Memory.CONSTANTS),
        }
        writes = {
            "vector_target": vector,
            "word_target": self._target(Memory.OPERANDS, Memory.CACHE),
            **({"scale_target": self._target(Memory.CACHE_SCALES)} if self.formats.dynamic else {}),
            **({"spill_target": self._target(Memory.SPILLS), "to_spills": 1} if self.streams else {}),
            "bank": counter(geometry.banks),
            "row": counter(geometry.rows),
            "column": counter(geometry.columns),
            "region": Region,
            **dict.fromkeys(("to_vectors", "to_operands", "to_cache", "is_value", "published"), 1),
        }
        choices = ["is_row", "cached_scales", *["spilled"] * self.streams]
        return data.StructLayout(
            {
                "reads": data.StructLayout(reads),
                "choice": data.StructLayout({"scalar": enumerated(Scalar), **dict.fromkeys(choices, 1)}),
                "options": flags(self.options),
                "tag": group_tag(geometry.rows, self.program.heads, self.slots),
                "writes": data.StructLayout(writes),
                "origin": self.origin,
            }
        )

    @cached_property
    def origin(self) -> data.StructLayout:
        """For benches and waveforms alone, so synthesis leaves it out. `side` is 1 in the decoder."""
        counters = {name: self.place[name].shape for name in ("step", "layer", "position")}
        return data.StructLayout(
            {"instruction": counter(len(self.program)), "side": 1, **counters, **slot_fields(self.slots)}
        )

    def _address(self, *memories: Memory) -> Shape:
        return counter(max(self.depths.get(memory, 1) for memory in memories))

    def _target(self, *memories: Memory) -> Shape:
        words = {**(self.window_words or {}), **self.depths}
        return counter(max(words.get(memory, 1) for memory in memories))
