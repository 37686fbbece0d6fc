"""The K/V buffer returns what was written for a position and step: it keeps each byte, and finds it again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal

from utgen_golden.ir.fused import Feed
from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.instructions import Work
from utgen_hdl.layouts import counter
from utgen_hdl.memory.key_value_buffer import KeyValueBuffer
from utgen_hdl.pipeline import look_up
from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units

MOST_BEATS = 160
WARM_UP = 4  # cycles for which the decoder sees its place before the first beat


class CacheContents(Harness):
    name = "K/V contents"
    claim = "Each byte of the K/V buffer reads as the last K or V written to it, whatever else is written."
    assumptions = ("No tile is read in the cycle in which it is written.",)
    method = Method.INDUCTION
    depth = 6
    cover_depth = 8

    def monitor(self, m: Module) -> None:
        geometry, tiles = self.design.geometry, self.design.executable.depths[Memory.CACHE]
        unit = self.wrap("unit", KeyValueBuffer(geometry, tiles))
        write = unit.write.payload
        address = self.constant(counter(tiles), "address")
        row, bank, within = (
            self.constant(counter(size), name)
            for name, size in (("row", geometry.rows), ("bank", geometry.banks), ("within", geometry.rows))
        )
        column = bank * geometry.rows + within
        self.assume(1, (row < geometry.rows) & (bank < geometry.banks) & (within < geometry.rows))
        self.assume(1, address < tiles)

        to_tile = unit.write.valid & (write.address == address)
        to_byte = to_tile & Mux(
            write.is_value, write.column == column, (write.row == row) & (write.bank == bank)
        )
        latest, written = Signal(WEIGHT_BITS), self.flag("written", to_byte, 0)
        with m.If(to_byte):
            m.d.sync += latest.eq(write.values[Mux(write.is_value, row, within)])

        def byte(tile: Any) -> Any:
            return tile.as_value().word_select(row * geometry.columns + column, WEIGHT_BITS)

        delay = unit.write_latency - 1
        landed, expected = self.before(written, delay), self.before(latest, delay)
        readable = landed & ~self.before(to_tile, delay)
        read = self.before(readable & (unit.read_address == address), unit.latency)
        self.rule("byte_is_kept", landed, byte(self.stored("tiles", address)) == expected)
        self.rule("byte_is_read", read, byte(unit.read_data) == self.before(expected, unit.latency))
        self.cover("value_is_read", read & self.before(to_byte & write.is_value, delay + 2))
        self.cover("key_is_read", read & self.before(to_byte & ~write.is_value, delay + 2))


class Element(NamedTuple):
    """One number of a K or V: which it is, where the decoder puts or seeks it, and if that is known yet."""

    identity: Any
    location: Any
    located: Any


class Access(NamedTuple):
    """An instruction, at one turn of its loop over layers, and the K or V that it writes or reads there."""

    instruction: int
    layer: int
    heads: int
    shares: bool
    tensor: int
    is_value: bool
    by_step: bool  # whether the tensor is kept for each step
    length: int  # in positions


def accesses(design: Design, *, reads: bool) -> Iterator[Access]:
    """What each tensor is comes from the model's program, and never from the addresses that are on trial."""
    program = design.model.program
    operations = {each.label: each for each in program}
    values = {each.cache for each in program if each.feed is Feed.VALUES}
    tensors = {
        each.result: (side.causal and region is side.step, side.max_length)
        for side in program.sides
        for region in side.regions.values()
        for each in region
        if each.is_cached
    }
    for address, work in enumerate(design.executable.instructions):
        if isinstance(work, Work) and (work.reads_cache if reads else work.is_cached):
            for layer, label in enumerate(work.note.labels):
                tensor = operations[label].cache or operations[label].result
                number = list(tensors).index(tensor)
                yield Access(
                    address, layer, work.heads, work.shares, number, tensor in values, *tensors[tensor]
                )


class CacheAddresses(Harness):
    """Two decoders run side by side: one any instruction that writes a K or V, and one any that reads it."""

    name = "K/V addresses"
    claim = (
        "A read of the K/V buffer and a write meet at the same byte if and only if they are of the same "
        "request, tensor, step, position, head and feature. Heads that share a K or V count as one."
    )
    assumptions = (
        "Beats come in the sequencer's order; of a write, only those that end a group.",
        f"An instruction of more than {MOST_BEATS} such beats is followed that far.",
    )
    method = Method.BOUNDED

    def monitor(self, m: Module) -> None:
        design = self.design
        readers = [work for work in design.executable.work if work.reads_cache]
        beats = max(work.beats(design.geometry, design.max_length) for work in readers)
        self.depth = 1 + WARM_UP + min(beats, MOST_BEATS) + design.timing.address + 1
        self.cover_depth = self.depth
        self._head_size = readers[0].rows or readers[0].columns
        self._cycle = Signal(range(self.depth + 1))
        m.d.sync += self._cycle.eq(self._cycle + 1)
        self.assume(1, ~self.reset)

        written, read = self._follow(m, "writer"), self._follow(m, "reader")
        located = written.located & read.located
        same_element, same_byte = written.identity == read.identity, written.location == read.location
        self.rule(
            "same_element_same_byte", located & (self._cycle == self.depth - 2), same_element == same_byte
        )
        self.cover("read_finds_write", located & same_element & same_byte)
        self.cover("other_element", located & ~same_element)

    def _choose(self, m: Module, side: str) -> Any:
        """Any one `Access`, with a signal for each field."""
        choices = list(accesses(self.design, reads=side == "reader"))
        choice = self.constant(counter(len(choices)), f"{side}_choice")
        self.assume(1, choice < len(choices))
        columns = zip(Access._fields, zip(*choices, strict=True), strict=True)
        return Access._make(
            look_up(m, choice, column, counter(max(column) + 1), f"{side}_{name}") for name, column in columns
        )

    def _follow(self, m: Module, side: str) -> Element:
        design, geometry, head_size = self.design, self.design.geometry, self._head_size
        decoder, access = self.wrap(side, own_units(design)["instruction_decoder"]), self._choose(m, side)
        beat, place, writes = decoder.beat.payload, decoder.place, decoder.group.payload.writes
        step, position, keys, head, feature = (
            self.constant(counter(size), f"{side}_{name}")
            for name, size in {
                "step": design.max_steps + 1,
                "position": design.max_length,
                "keys": design.max_length + 1,
                "head": design.model.options.heads,
                "feature": head_size,
            }.items()
        )
        self.assume(
            1, (head < access.heads) & (feature < head_size) & (position < keys) & (keys <= access.length)
        )
        self.assume(access.by_step, step < design.model.decoder.max_steps)
        m.d.comb += [
            beat.instruction.eq(access.instruction),
            place.layer.eq(access.layer),
            place.step.eq(step),
        ]
        request = self.constant(range(design.slots.requests), f"{side}_request")
        self.assume(1, request < design.slots.requests)
        if design.slots.several:
            m.d.comb += [beat.together.eq(0), *([place.request.eq(request)] if len(request) else [])]
        is_value, reads = access.is_value, side == "reader"
        if reads:  # The reader's own position is free: it must not matter.
            row, column = Mux(is_value, feature, position), Mux(is_value, position, feature)
            extents = Mux(is_value, head_size, keys), Mux(is_value, keys, head_size)
        else:
            row, column, extents = feature, 0, (head_size, 1)
            m.d.comb += [
                place.position.eq(position),
                place.word.eq(position // geometry.columns),
                place.column.eq(position % geometry.columns),
            ]
        group, word = self._issue(m, side, decoder.beat, access, *extents)
        passing = (beat.head == head) & (group == row // geometry.rows) & (word == column // geometry.columns)
        arrived = self.before(decoder.beat.valid & passing, decoder.latency)

        address, lane = (
            Signal(len(decoder.tile.matrix) + len(writes.word_target)),
            Signal(counter(geometry.lanes)),
        )
        within = row % geometry.rows
        with m.If(arrived):
            if reads:
                m.d.sync += address.eq(decoder.tile.matrix)
                m.d.sync += lane.eq(within * geometry.columns + column % geometry.columns)
            else:
                of_key = writes.row * geometry.columns + writes.bank * geometry.rows + within
                m.d.sync += address.eq(writes.word_target)
                m.d.sync += lane.eq(Mux(writes.is_value, within * geometry.columns + writes.column, of_key))
        cached_head = Mux(access.shares, head // design.model.sharers, head)
        identity = Cat(Mux(access.by_step, step, 0), position, cached_head, feature, access.tensor, request)
        return Element(identity, Cat(address, lane), self.flag(f"{side}_located", arrived, 0))

    def _issue(
        self, m: Module, side: str, beats: Any, access: Any, rows: Any, columns: Any
    ) -> tuple[Signal, Signal]:
        """Columns within rows within heads, once. Gives the beat's group of rows and word of columns."""
        design, geometry, beat = self.design, self.design.geometry, beats.payload
        most = max(design.max_length, self._head_size)
        group, word = (Signal(counter(most), name=f"{side}_{name}") for name in ("group", "word"))
        head = Signal(range(design.model.options.heads + 1), name=f"{side}_heads_done")
        m.d.comb += [
            beats.valid.eq((self._cycle >= WARM_UP) & (head < access.heads)),
            beat.head.eq(head),
            beat.fresh_cache.eq(~access.shares | (head % design.model.sharers == 0)),
            beat.first_row.eq(group == 0),
            beat.first_column.eq(word == 0),
            beat.last_row.eq((group + 1) * geometry.rows >= rows),
            beat.last_column.eq((word + 1) * geometry.columns >= columns),
        ]
        with m.If(beats.valid):
            m.d.sync += word.eq(Mux(beat.last_column, 0, word + 1))
            with m.If(beat.last_column):
                m.d.sync += [group.eq(Mux(beat.last_row, 0, group + 1)), head.eq(head + beat.last_row)]
        return group, word
