"""The K/V buffer returns what was written for a position and step: it keeps each byte, and finds it again."""

from collections.abc import Callable
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal
from utgen_golden.operations import Keys, Role
from utgen_hdl.compiler.program import Work

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.compiler.timing import ADDRESS_LATENCY, RAM_LATENCY
from utgen_hdl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.layouts import counter
from utgen_hdl.memory.key_value_buffer import KeyValueBuffer
from utgen_hdl.pipeline import look_up
from utgen_tb.formal.harness import Harness, Method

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
        geometry, tiles = self.design.geometry, self.design.allocation.depths["cache"]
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

        landed, expected = self.before(written), self.before(latest)
        read = self.before(landed & ~self.before(to_tile) & (unit.read_address == address), RAM_LATENCY)
        self.rule("byte_is_kept", landed, byte(self.stored("tiles", address)) == expected)
        self.rule("byte_is_read", read, byte(unit.read_data) == self.before(expected, RAM_LATENCY))
        self.cover("value_is_read", read & self.before(to_byte & write.is_value, 3))
        self.cover("key_is_read", read & self.before(to_byte & ~write.is_value, 3))


class Element(NamedTuple):
    """One number of a K or V: which it is, where the decoder puts or seeks it, and if that is known yet."""

    identity: Any
    location: Any
    located: Any


class CacheAddresses(Harness):
    """Two decoders run side by side: one any instruction that writes a K or V, and one any that reads it."""

    name = "K/V addresses"
    claim = (
        "A read of the K/V buffer and a write meet at the same byte if and only if they are of the same "
        "tensor, step, position, head and feature."
    )
    assumptions = (
        "Beats come in the sequencer's order; of a write, only those that end a group.",
        f"An instruction of more than {MOST_BEATS} such beats is followed that far.",
    )
    method = Method.BOUNDED

    def monitor(self, m: Module) -> None:
        design = self.design
        self._makers = {
            work.operation.target: work for work in design.program.work if work.operation.is_cached
        }
        readers = [work for work in design.program.work if work.operation.cache is not None]
        beats = max(work.beats(design.geometry, self._most_keys(work)) for work in readers)
        self.depth = 1 + WARM_UP + min(beats, MOST_BEATS) + ADDRESS_LATENCY + 1
        self.cover_depth = self.depth
        self._cycle = Signal(range(self.depth + 1))
        m.d.sync += self._cycle.eq(self._cycle + 1)
        self.assume(1, ~self.reset)

        writers = [work for work in design.program.work if work.operation.is_cached]
        written, read = self._follow(m, "writer", writers), self._follow(m, "reader", readers)
        located = written.located & read.located
        same_element, same_byte = written.identity == read.identity, written.location == read.location
        self.rule(
            "same_element_same_byte", located & (self._cycle == self.depth - 2), same_element == same_byte
        )
        self.cover("read_finds_write", located & same_element & same_byte)
        self.cover("other_element", located & ~same_element)

    def _most_keys(self, work: Work) -> int:
        source = work.operation.keys == Keys.SOURCE
        return self.design.request_length if source else self.design.model.options.decoder.max_length

    def _follow(self, m: Module, side: str, choices: list[Work]) -> Element:
        design, geometry, heads = self.design, self.design.geometry, self.design.model.options.heads
        head_size, reads = design.model.width // heads, side == "reader"
        decoder = self.wrap(side, InstructionDecoder(design))
        beat, place, writes = decoder.beat.payload, decoder.place, decoder.group.payload.writes
        choice, step, position, keys, head, feature = (
            self.constant(counter(size), f"{side}_{name}")
            for name, size in {
                "choice": len(choices),
                "step": design.max_steps,
                "position": design.max_length,
                "keys": design.max_length + 1,
                "head": heads,
                "feature": head_size,
            }.items()
        )

        def field(name: str, of: Callable[[Work, Work], int]) -> Any:
            """Of the chosen instruction, and of one that makes the tensor which it writes or reads."""
            table = [
                of(work, self._makers[work.operation.cache or work.operation.target]) for work in choices
            ]
            return look_up(m, choice, table, counter(max(table) + 1), f"{side}_{name}")

        limits = design.model.options.of
        tensor = field("tensor", lambda _, maker: list(self._makers).index(maker.operation.target))
        is_value = field("is_value", lambda _, maker: maker.operation.role == Role.VALUE)
        by_step = field("by_step", lambda _, maker: maker.stack == "decoder")
        self.assume(1, (choice < len(choices)) & (head < heads) & (feature < head_size))
        self.assume(1, step < field("steps", lambda work, _: limits(work.stack).max_steps))
        self.assume(
            1, (position < keys) & (keys <= field("length", lambda _, maker: limits(maker.stack).max_length))
        )
        m.d.comb += [
            beat.instruction.eq(field("address", lambda work, _: design.program.instructions.index(work))),
            place.step.eq(step),
        ]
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
        group, word = self._issue(m, side, decoder.beat, *extents)
        passing = (beat.head == head) & (group == row // geometry.rows) & (word == column // geometry.columns)
        arrived = self.before(decoder.beat.valid & passing, ADDRESS_LATENCY)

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
                m.d.sync += lane.eq(Mux(is_value, within * geometry.columns + writes.column, of_key))
        identity = Cat(Mux(by_step, step, 0), position, head, feature, tensor)
        return Element(identity, Cat(address, lane), self.flag(f"{side}_located", arrived, 0))

    def _issue(self, m: Module, side: str, beats: Any, rows: Any, columns: Any) -> tuple[Signal, Signal]:
        """Columns within rows within heads, once. Gives the beat's group of rows and word of columns."""
        geometry, beat = self.design.geometry, beats.payload
        most = max(self.design.max_length, self.design.model.width)
        group, word = (Signal(counter(most), name=f"{side}_{name}") for name in ("group", "word"))
        head = Signal(range(self.design.model.options.heads + 1), name=f"{side}_heads_done")
        m.d.comb += [
            beats.valid.eq((self._cycle >= WARM_UP) & (head < self.design.model.options.heads)),
            beat.head.eq(head),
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
