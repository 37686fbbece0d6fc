"""What the instruction decoder tells the datapath, for one program."""

from collections.abc import Sequence
from functools import cached_property

from amaranth import Shape
from amaranth.lib import data

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Feed, Function, Region, Scalar, Scaling, Width
from utgen_hdl.rtl.layouts import CODE, counter, flags, group_tag
from utgen_hdl.rtl.program.ram import ProgramRam
from utgen_hdl.rtl.program.rom import ProgramRom
from utgen_hdl.rtl.program.store import ProgramStore
from utgen_hdl.rtl.slot_context import place_layout
from utgen_hdl.rtl.slots import slot_fields
from utgen_hdl.rtl.traits import trait_registers


class Commands:
    """A core's program and its model's traits, and the layouts that are sized by them.

    It `streams` if it has external memory. A general core's program is its `ram`.
    """

    def __init__(self, config: Config) -> None:
        self.config = config
        self.ram = ProgramRam(config) if config.capacity else None
        self.program: ProgramStore = self.ram or ProgramRom(config.instructions)
        self.traits = trait_registers(config) if config.capacity else config.traits
        self.slides = config.ring > 0
        self.geometry, self.formats, self.slots = config.geometry, config.formats, config.slots
        self.depths = config.ram_depths
        self.streams = config.window is not None
        self.tokens = max(config.source_vocabulary, config.vocabulary)

    @cached_property
    def place(self) -> data.StructLayout:
        """Of several slots that could fill a host's windows, one is `shown`.

        Logits that come before a slot's last step, or again after it, are a `trial`.
        """
        config = self.config
        place = place_layout(
            config.max_length,
            config.max_steps,
            self.program.layers,
            self.geometry.columns,
            slides=self.slides,
        )
        whose = {**slot_fields(self.slots), "shown": 1} if self.slots.several else {}
        trial = {"trial": 1} if self.slots.drafts else {}
        return data.StructLayout({**place.members, **whose, **trial})

    @cached_property
    def contexts(self) -> data.ArrayLayout:
        """One for each slot."""
        context = {"place": self.place, "token": counter(self.tokens), "length": self.place["prefix"].shape}
        return data.ArrayLayout(data.StructLayout(context), self.slots.count)

    @property
    def has_resident(self) -> bool:
        return Memory.RESIDENT in self.depths

    @property
    def keeps_sums(self) -> bool:
        return Memory.SUMS in self.depths

    @cached_property
    def stages(self) -> bool:
        return self.ram is not None or any(work.stages for work in self.config.work)

    @cached_property
    def passes_operands(self) -> bool:
        return self.ram is not None or any(work.passes_operand for work in self.config.work)

    @cached_property
    def options(self) -> dict[str, tuple[str, Sequence[int]]]:
        """The vector stage's options that the program uses: the field that asks for each, and with what."""
        options: dict[str, tuple[str, Sequence[int]]] = {
            "product": ("feed", [feed for feed in Feed if feed.is_product]),
            "source": ("feed", [Feed.VECTOR, Feed.ROW, Feed.ACCUMULATE]),
            "swapped": ("swapped", [True] if self.geometry.rows > 1 else []),
            "lifted": ("scalar", [Scalar.NORM] if self.formats.dynamic else []),
            "scale": ("scaling", [Scaling.TABLE, Scaling.CACHE]),
            "multiplied": ("scaling", [Scaling.VECTOR]),
            "penalised": ("scalar", [Scalar.PENALTY]),
            "cut": ("scalar", [Scalar.TEMPERATURE, Scalar.CUTOFF]),
            "bias": ("bias_used", [True]),
            "residual": ("residual_used", [True]),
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
        addresses = {
            "matrix": self._address(Memory.WEIGHTS, Memory.CACHE),
            "operand": self._address(Memory.OPERANDS),
        }
        if self.formats.dynamic:
            addresses["first_word"] = addresses["operand"]
        if self.formats.has_codes:
            addresses["block_scale"] = self._address(Memory.BLOCK_SCALES)
            beat["code"] = CODE
        if self.has_resident:
            addresses["resident"] = self._address(Memory.RESIDENT)
            beat["fills"] = 1
        if self.keeps_sums:
            addresses["sums"] = self._address(Memory.SUMS)
            beat["accumulates"] = 1
        if self.slots.interleaved:
            beat["slot"] = counter(self.slots.count)
        return data.StructLayout({**addresses, "beat": data.StructLayout(beat)})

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
            "bank": counter(geometry.banks),
            "row": counter(geometry.rows),
            "column": counter(geometry.columns),
            "region": Region,
            "published": 1,
            "to_vectors": 1,
            "to_operands": 1,
            "to_cache": 1,
            "is_value": 1,
        }
        choice = {"scalar": Scalar, "is_row": 1, "cached_scales": 1}
        if self.formats.dynamic:
            writes["scale_target"] = self._target(Memory.CACHE_SCALES)
        if self.program.has("keeps_mean"):
            choice["keeps_mean"] = 1
        if self.streams:
            writes |= {"spill_target": self._target(Memory.SPILLS), "to_spills": 1}
            choice["spilled"] = 1
        if self.passes_operands:
            choice["from_operands"] = 1
        return data.StructLayout(
            {
                "reads": data.StructLayout(reads),
                "choice": data.StructLayout(choice),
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
        window, sizes = self.config.window, self.config.word_bytes
        words = {memory: window.bytes // size for memory, size in sizes.items()} if window else {}
        words |= self.depths
        return counter(max(words.get(memory, 1) for memory in memories))
