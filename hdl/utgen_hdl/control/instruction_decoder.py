"""Turns each beat into what the datapath needs for it: addresses, masks and options."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.operations import CLIPS_BY_DESIGN, Role, Scalar
from utgen_hdl.compiler.allocation import Address, Loop, Term
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Work
from utgen_hdl.compiler.timing import ADDRESS_LATENCY
from utgen_hdl.control.loops import place_layout
from utgen_hdl.control.sequencer import beat_layout
from utgen_hdl.datapath.layouts import OPTIONS, counter, enumerated, group_tag
from utgen_hdl.pipeline import ShapeLike, flow, look_up, register, times, valid_after
from utgen_hdl.ports import Region


class InstructionDecoder(wiring.Component):
    """Its outputs come `ADDRESS_LATENCY` cycles after the beat: `tile` for each, `group` for a row's last.

    `place` is sampled in the cycle after a beat, and must have stood for 2 cycles before the beat.
    """

    beat: Any
    place: Any
    token: Signal
    length: Signal
    tile: Any
    group: Any

    def __init__(self, design: Design) -> None:
        self._design = design
        geometry, depths, beat = design.geometry, design.allocation.depths, beat_layout(design)
        place = place_layout(design)
        vector = counter(depths["vectors"])
        tile = {
            "matrix": counter(max(depths["weights"], depths["cache"])),
            "operand": counter(depths["operands"]),
            "beat": data.StructLayout({"first": 1, "cached": 1, "mask": geometry.columns}),
        }
        reads = {
            "source": vector,
            "residual": vector,
            "scale": counter(depths["scales"]),
            "bias": counter(depths["biases"]),
            "constants": beat["instruction"].shape,
        }
        writes = {
            "vector_target": vector,
            "word_target": counter(max(depths["operands"], depths["cache"])),
            "bank": counter(geometry.banks),
            "row": counter(geometry.rows),
            "column": counter(geometry.columns),
            "region": Region,
            **dict.fromkeys(("to_vectors", "to_operands", "to_cache", "measured", "published"), 1),
        }
        group = {
            "reads": data.StructLayout(reads),
            "options": OPTIONS,
            "scalar": enumerated(Scalar),
            "tag": group_tag(geometry.rows, design.model.options.heads),
            "writes": data.StructLayout(writes),
            # For benches and waveforms alone, so synthesis leaves it out.
            "origin": data.StructLayout(
                {
                    "instruction": reads["constants"],
                    "position": place["position"].shape,
                    "step": place["step"].shape,
                }
            ),
        }
        super().__init__(
            {
                "beat": In(flow(beat)),
                "place": In(place),
                "token": In(counter(max(design.model.source_vocabulary, design.model.vocabulary))),
                "length": In(range(design.request_length + 1)),
                "tile": Out(data.StructLayout(tile)),
                "group": Out(flow(data.StructLayout(group))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Cycle 1 has the instruction's fields, cycle 2 the parts of each address, and cycle 3 their sum.
        self._displacements: dict[tuple[Term, ...], Any] = {}
        beat = register(m, self.beat.payload, "beat_at_1")
        valid = valid_after(m, self.beat.valid, "valid_at_1")
        self._describe_tile(m, beat, valid)
        self._address_group(m, beat, valid)
        self._describe_group(m, beat)
        m.d.comb += self.group.valid.eq(valid_after(m, valid & beat.last_column, "group_valid_at_3", 2))
        return m

    def _describe_tile(self, m: Module, beat: Any, valid: Signal) -> None:
        shape, placements = self.tile.matrix.shape(), self._design.allocation.placements
        column_stride, row_stride, head_stride = (
            self._field(m, f"{name}_stride", lambda work, axis=axis: placements[work].strides[axis], shape)  # type: ignore[misc]
            for axis, name in enumerate(("column", "row", "head"))
        )
        offset, row_start, head_start = (
            Signal(shape, name=f"matrix_{name}", reset_less=True)
            for name in ("offset", "row_start", "head_start")
        )
        start = Mux(beat.first_column, Mux(beat.first_row, head_start, row_start), offset)
        stride = Mux(beat.first_column, Mux(beat.first_row, head_stride, row_stride), column_stride)
        following = Mux(beat.first_column & beat.first_row & (beat.head == 0), 0, start + stride)
        m.d.sync += offset.eq(following)
        with m.If(valid & beat.first_column):
            m.d.sync += row_start.eq(following)
            with m.If(beat.first_row):
                m.d.sync += head_start.eq(following)
        self._address(m, self.tile, "matrix", offset)

        # Every row reads the same operand, but in attention each head has its own.
        cached = self._field(m, "cached", lambda work: work.operation.cache is not None)
        word, head_word = (
            Signal(self.tile.operand.shape(), name=name, reset_less=True) for name in ("word", "head_word")
        )
        next_head = Mux(cached & (beat.head != 0), word + 1, 0)
        with m.If(beat.first_column & beat.first_row):
            m.d.sync += [word.eq(next_head), head_word.eq(next_head)]
        with m.Else():
            m.d.sync += word.eq(Mux(beat.first_column, head_word, word + 1))
        self._address(m, self.tile, "operand", word)

        m.d.comb += [
            self.tile.beat.first.eq(register(m, beat.first_column, "first_at_3", 2)),
            self.tile.beat.cached.eq(register(m, cached, "cached_at_3", 2)),
            self.tile.beat.mask.eq(
                _mask(m, "column", beat.columns, beat.last_column, self._design.geometry.columns)
            ),
        ]

    def _address_group(self, m: Module, beat: Any, valid: Signal) -> None:
        """Groups follow each other in memory. In the operands and in a K, `banks` of them make a word."""
        reads, writes, geometry = self.group.payload.reads, self.group.payload.writes, self._design.geometry
        most = max(
            work.operation.heads * geometry.groups(work.rows or self._design.max_length)
            for work in self._design.program.work
        )
        group, word = (
            Signal(counter(most), name=name, reset_less=True) for name in ("group_count", "word_count")
        )
        bank = Signal(writes.bank.shape(), reset_less=True)
        aligns = self._field(m, "aligns_heads", lambda work: work.aligns_heads)
        is_value = self._field(m, "is_value", lambda work: work.operation.role == Role.VALUE)
        with m.If(valid & beat.last_column):
            m.d.sync += [group.eq(group + 1), bank.eq(bank + 1)]
            with m.If(beat.first_row & (beat.head == 0)):
                m.d.sync += [group.eq(0), word.eq(0), bank.eq(0)]
            with m.Elif(is_value | (bank == geometry.banks - 1) | (beat.first_row & aligns)):
                m.d.sync += [word.eq(word + 1), bank.eq(0)]
        for name in ("source", "residual", "scale", "bias"):
            self._address(m, reads, name, group)
        self._address(m, writes, "vector_target", group)
        self._address(m, writes, "word_target", word)
        m.d.comb += writes.bank.eq(register(m, bank, "bank_at_3"))

    def _describe_group(self, m: Module, beat: Any) -> None:
        group, geometry, placements = (
            self.group.payload,
            self._design.geometry,
            self._design.allocation.placements,
        )

        def give(view: Any, name: str, value: Any) -> None:
            m.d.comb += view[name].eq(register(m, value, f"group_{name}_at_3", ADDRESS_LATENCY - 1))

        def decode(view: Any, **fields: Callable[[Work], object]) -> None:
            for name, field in fields.items():
                give(view, name, self._field(m, f"is_{name}", field, view[name].shape()))

        decode(group, scalar=lambda work: work.operation.scalar)
        decode(group.tag, role=lambda work: work.operation.role)
        decode(
            group.options,
            product=lambda work: work.operation.is_product,
            scale=lambda work: work.operation.scale is not None,
            bias=lambda work: work.operation.bias is not None,
            residual=lambda work: work.operation.residual is not None,
            relu=lambda work: work.operation.relu,
            cached=lambda work: work.operation.is_cached,
            exponential=lambda work: work.operation.role == Role.EXPONENTIAL,
            counted=lambda work: work.operation.role not in CLIPS_BY_DESIGN,
        )
        decode(
            group.writes,
            to_vectors=lambda work: placements[work].vector_target is not None,
            to_operands=lambda work: (
                placements[work].word_target is not None and not work.operation.is_cached
            ),
            to_cache=lambda work: work.operation.is_cached,
            measured=lambda work: work.epsilon is not None,
            published=lambda work: work.region is not None,
            region=lambda work: work.region.value if work.region else 0,
        )
        give(group.options, "source", self._has_source(m))
        give(group.tag, "head", beat.head)
        give(group.tag, "first", beat.first_row)
        give(group.tag, "last", beat.last_row)
        give(
            group.writes, "row", self.place.position[: geometry.row_levels] if geometry.rows > 1 else Const(0)
        )
        give(group.writes, "column", self.place.column)
        give(group.origin, "instruction", beat.instruction)
        give(group.origin, "position", self.place.position)
        give(group.origin, "step", self.place.step)
        m.d.comb += [
            group.reads.constants.eq(group.origin.instruction),
            group.tag.mask.eq(_mask(m, "row", beat.rows, beat.last_row, geometry.rows)),
        ]

    def _has_source(self, m: Module) -> Any:
        """A convolution's tap reads zeros beyond either end of the sequence."""
        has_source = self._field(m, "has_source", lambda work: work.operation.source is not None)
        if not (reach := max(abs(work.operation.tap) for work in self._design.program.work)):
            return has_source
        tap = self._field(m, "tap", lambda work: work.operation.tap, signed(reach.bit_length() + 1))
        wanted = self.place.position + tap
        return has_source & (wanted >= 0) & ((tap <= 0) | (wanted < self.length))

    def _field(self, m: Module, name: str, field: Callable[[Work], Any], shape: ShapeLike = 1) -> Any:
        """One field of the beat's instruction, in cycle 1."""
        table = [
            int(field(each)) if isinstance(each, Work) else 0 for each in self._design.program.instructions
        ]
        return register(m, look_up(m, self.beat.payload.instruction, table, shape, name), f"{name}_at_1")

    def _address(self, m: Module, view: Any, name: str, offset: Signal) -> None:
        """The instruction's base, plus what the loops add, plus the beat's `offset` from cycle 2."""
        shape = view[name].shape()
        addresses: dict[Work, Address] = {
            work: getattr(placement, name) or Address(0)
            for work, placement in self._design.allocation.placements.items()
        }
        base = self._field(m, f"{name}_base", lambda work: addresses[work].base % (1 << shape.width), shape)
        kinds = list(dict.fromkeys([(), *(address.terms for address in addresses.values())]))
        kind = self._field(
            m, f"{name}_kind", lambda work: kinds.index(addresses[work].terms), counter(len(kinds))
        )
        displacement = Signal(shape, name=f"{name}_displacement")
        choices = [self._displacement(m, terms) for terms in kinds[1:]]
        with m.Switch(kind):
            for index, choice in enumerate(choices, start=1):
                with m.Case(index):
                    m.d.comb += displacement.eq(choice)
        start = register(m, (base + displacement)[: shape.width], f"{name}_start_at_2")
        m.d.comb += view[name].eq(register(m, (start + offset)[: shape.width], f"{name}_at_3"))

    def _displacement(self, m: Module, terms: tuple[Term, ...]) -> Any:
        """The loops' counters change seldom, so each sum of their multiples is kept ready in a register."""
        if terms not in self._displacements:
            name = f"displacement_{len(self._displacements)}"
            parts = [register(m, self._term(term), f"{name}_{term.loop.name.lower()}") for term in terms]
            self._displacements[terms] = (
                parts[0] if len(parts) == 1 else register(m, reduce(add, parts), name)
            )
        return self._displacements[terms]

    def _term(self, term: Term) -> Any:
        count = {
            Loop.TOKEN: self.token,
            Loop.POSITION: self.place.position,
            Loop.STEP: self.place.step,
            Loop.GROUP: Cat(self.place.position[self._design.geometry.row_levels :], Const(0, 1)),
            Loop.WORD: self.place.word,
        }[term.loop]
        if term.ring:
            count = (count + term.tap % term.ring)[: term.ring.bit_length() - 1]
        return times(count, term.stride)


def _mask(m: Module, name: str, left: Any, last: Any, size: int) -> Any:
    """A bit for each of `size` rows or columns that is not padding, in cycle 3."""
    count = register(m, Mux(last, left, size)[: size.bit_length()], f"{name}_count_at_2")
    return register(m, Cat(count > index for index in range(size)), f"{name}_mask_at_3")
