"""A K or V is sought where it was written, on the chip or in external memory."""

from collections.abc import Sequence
from operator import mul
from typing import Any, NamedTuple

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import Counter, Port
from utgen_hdl.isa.instructions import Work
from utgen_hdl.isa.timing import picking_latency
from utgen_hdl.rtl.dma.address_generator import AddressGenerator
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import look_up
from utgen_tb.formal.accesses import Access, accesses
from utgen_tb.formal.harness import Harness, Method
from utgen_tb.units.own import own_units

MOST_BEATS = 160
MOST_PREFETCHED = (
    40  # An address generator's counters are on trial too, and each further beat takes the solver longer.
)
WARM_UP = 4  # cycles for which a unit sees its place before it begins


class Element(NamedTuple):
    """One number of a K or V: which it is, where it belongs, and whether the core has come to it yet."""

    identity: Value
    home: Value
    reached: Value


class Target(NamedTuple):
    """Any one number of a K or V, and an `Access` to it that sees `keys` positions. All stand still."""

    access: Any
    request: Value
    step: Value
    position: Value
    keys: Value
    head: Value
    feature: Value

    def turned(self, of_keys: Any, of_features: Any) -> tuple[Value, Value]:
        """In rows and in columns: a K has a row for each key, and a V for each feature."""
        is_value = self.access.is_value
        return Mux(is_value, of_features, of_keys), Mux(is_value, of_keys, of_features)

    @property
    def cell(self) -> tuple[Value, Value]:
        return self.turned(self.position, self.feature)


class Tiles(NamedTuple):
    """Goes on to the next tile when one is `offered`. It is `passing` at the target's."""

    offered: Signal
    valid: Value
    beat: dict[str, Value]
    passing: Value


def _layout(design: Design, read: Access) -> tuple[int, tuple[int, ...]]:
    """Its tensor's first tile, and how far it is to the next step, request, head, group and word."""
    work = design.executable.instructions[read.instruction]
    assert isinstance(work, Work)
    address = work.addresses[Port.MATRIX]
    assert address.strides is not None
    layer, step, request = map(address.stride, (Counter.LAYER, Counter.STEP, Counter.REQUEST))
    head, *within = address.strides
    return address.base + read.layer * layer, (step, request, head, *within[:: -1 if read.accumulates else 1])


class CacheAddresses(Harness):
    """Any instruction that writes a K or V runs beside any that reads one.

    A decoder gives the addresses, but for reads of external memory, which are a prefetcher's. To compare
    the two directly takes a solver far too long. So each is shown to be a formula's, which no two elements
    share.
    """

    name = "K/V addresses"
    claim = (
        "A read of K or V and a write meet at the same byte if and only if they are of the same "
        "request, tensor, step, position, head and feature. Heads that share a K or V count as one."
    )
    assumptions = (
        "Beats come in the sequencer's order; of a write, only those that end a group.",
        f"An instruction is followed for {MOST_BEATS} such beats, or {MOST_PREFETCHED} with external memory.",
    )
    method = Method.BOUNDED

    @staticmethod
    def applies(design: Design) -> bool:
        """A ring gives one byte to many positions, and a general core has no program of its own."""
        return not (design.executable.ring or design.capacity)

    def monitor(self, m: Module) -> None:
        design = self.design
        readers = [work for work in design.executable.work if work.reads_cache]
        beats = max(work.beats(design.geometry, design.max_length) for work in readers)
        most, latency = MOST_BEATS, design.timing.address
        if design.window:
            most, latency = MOST_PREFETCHED, AddressGenerator.latency + picking_latency(design.slots.count)
        self.depth = 1 + WARM_UP + min(beats, most) + latency + 1
        self.cover_depth = self.depth
        self._head_size = readers[0].rows or readers[0].columns
        self._cycle = Signal(range(self.depth + 1))
        m.d.sync += self._cycle.eq(self._cycle + 1)
        self.assume(1, ~self.reset)

        written, read = self._write(m), self._read(m)
        same_element, reached = written.identity == read.identity, written.reached & read.reached
        self.rule("same_element_same_byte", self._cycle == 1, same_element == (written.home == read.home))
        self.cover("read_finds_write", reached & same_element)
        self.cover("other_element", reached & ~same_element)

    def _choose(self, m: Module, side: str) -> Any:
        """Any one `Access`, with a signal for each field."""
        choices = list(accesses(self.design, reads=side == "reader"))
        choice = self.constant(counter(len(choices)), f"{side}_choice")
        self.assume(1, choice < len(choices))
        columns = zip(Access._fields, zip(*choices, strict=True), strict=True)
        return Access._make(
            look_up(m, choice, column, counter(max(column) + 1), f"{side}_{name}") for name, column in columns
        )

    def _target(self, m: Module, side: str) -> Target:
        design, access = self.design, self._choose(m, side)
        sizes = {
            "request": design.slots.requests,
            "step": design.max_steps + 1,
            "position": design.max_length,
            "keys": design.max_length + 1,
            "head": design.model.options.heads,
            "feature": self._head_size,
        }
        target = Target(
            access, **{name: self.constant(counter(size), f"{side}_{name}") for name, size in sizes.items()}
        )
        self.assume(1, (target.head < access.heads) & (target.feature < self._head_size))
        self.assume(1, (target.position < target.keys) & (target.keys <= access.length))
        self.assume(1, target.request < design.slots.requests)
        self.assume(access.by_step, target.step < design.model.decoder.max_steps)
        return target

    def _write(self, m: Module) -> Element:
        geometry, target = self.design.geometry, self._target(m, "writer")
        walk = self._walk(m, "writer", target, (target.feature, 0), (self._head_size, 1))
        decoder = self._decode(m, "writer", target, walk)
        m.d.comb += [
            decoder.place.position.eq(target.position),
            decoder.place.word.eq(target.position // geometry.columns),
            decoder.place.column.eq(target.position % geometry.columns),
        ]
        writes, within = decoder.group.payload.writes, target.feature % geometry.rows
        of_key = writes.row * geometry.columns + writes.bank * geometry.rows + within
        lane = Mux(writes.is_value, within * geometry.columns + writes.column, of_key)
        return self._locate(
            m, "writer", target, self.before(walk.passing, decoder.latency), writes.word_target, lane
        )

    def _read(self, m: Module) -> Element:
        """The reader's own position is free: it must not matter."""
        target = self._target(m, "reader")
        walk = self._walk(m, "reader", target, target.cell, target.turned(target.keys, self._head_size))
        if self.design.window:
            arrived, address = walk.passing, self._address_generator(m, target, walk)
        else:
            decoder = self._decode(m, "reader", target, walk)
            arrived, address = self.before(walk.passing, decoder.latency), decoder.tile.matrix
        return self._locate(m, "reader", target, arrived, address)

    def _locate(
        self, m: Module, side: str, target: Target, arrived: Value, address: Value, lane: Value | None = None
    ) -> Element:
        """A read has no `lane`, since it takes the whole tile."""
        geometry, access, (row, column) = self.design.geometry, target.access, target.cell
        head = Mux(access.shares, target.head // self.design.model.group_size, target.head)
        step = Mux(access.by_step, target.step, 0)
        counts = step, target.request, head, row // geometry.rows, column // geometry.columns
        own_tile = self._tile(m, side, access.tensor, counts)
        own_lane = row % geometry.rows * geometry.columns + column % geometry.columns
        self.rule(f"{side}_finds_the_tile", arrived, address == own_tile)
        if lane is not None:
            self.rule(f"{side}_finds_the_lane", arrived, lane == own_lane)
        identity = Cat(step, target.position, head, target.feature, access.tensor, target.request)
        return Element(identity, Cat(own_lane, own_tile), self.flag(f"{side}_reached", arrived, 0))

    def _tile(self, m: Module, side: str, tensor: Value, counts: Sequence[Value]) -> Value:
        """The formula. It comes from the instructions, but the rules take nothing of it on trust."""
        layouts = {
            access.tensor: _layout(self.design, access) for access in accesses(self.design, reads=True)
        }
        kinds = list({strides: None for _, strides in layouts.values()})
        bases, chosen = [[0] * (max(layouts) + 1) for _ in range(2)]
        for number, (base, strides) in layouts.items():
            bases[number], chosen[number] = base, kinds.index(strides)
        offsets = Array(sum(map(mul, counts, strides)) for strides in kinds)
        kind = look_up(m, tensor, chosen, counter(len(kinds)), f"{side}_kind")
        return look_up(m, tensor, bases, counter(max(bases) + 1), f"{side}_base") + offsets[kind]

    def _walk(
        self, m: Module, side: str, target: Target, at: tuple[Any, Any], extents: tuple[Any, Any]
    ) -> Tiles:
        """Each tile once: columns within rows within heads, or for what accumulates, rows within columns.

        `at` and `extents` are in rows and in columns.
        """
        design, geometry = self.design, self.design.geometry
        most = max(design.max_length, self._head_size)
        group, word = (Signal(counter(most), name=f"{side}_{name}") for name in ("group", "word"))
        head = Signal(range(design.model.options.heads + 1), name=f"{side}_heads_done")
        offered = Signal(name=f"{side}_offered")
        valid = offered & (head < target.access.heads)
        last_row, last_column = (
            (group + 1) * geometry.rows >= extents[0],
            (word + 1) * geometry.columns >= extents[1],
        )
        with m.If(valid):
            with m.If(~target.access.accumulates | last_row):
                m.d.sync += word.eq(Mux(last_column, 0, word + 1))
            with m.If(target.access.accumulates | last_column):
                m.d.sync += group.eq(Mux(last_row, 0, group + 1))
            with m.If(last_row & last_column):
                m.d.sync += head.eq(head + target.access.turns)
        is_head = (head <= target.head) & (target.head < head + target.access.turns)
        passing = is_head & (group == at[0] // geometry.rows) & (word == at[1] // geometry.columns)
        beat = {
            "instruction": target.access.instruction,
            "head": head,
            "fresh_cache": ~target.access.shares | (head % design.model.group_size == 0),
            "first_row": group == 0,
            "first_column": word == 0,
            "last_row": last_row,
            "last_column": last_column,
        }
        return Tiles(offered, valid, beat, valid & passing)

    def _decode(self, m: Module, side: str, target: Target, walk: Tiles) -> Any:
        decoder = self.wrap(side, own_units(self.design)["instruction_decoder"])
        beat = decoder.beat.payload
        m.d.comb += [walk.offered.eq(self._cycle >= WARM_UP), decoder.beat.valid.eq(walk.valid)]
        m.d.comb += [beat[name].eq(value) for name, value in walk.beat.items()]
        plain = {"together": 0, "first_turn": 1, "last_turn": 1, "accumulates": 0, "staging": 0}
        m.d.comb += [beat[name].eq(bit) for name, bit in plain.items() if name in beat.shape().members]
        self._stand(m, decoder.place, target)
        return decoder

    def _address_generator(self, m: Module, target: Target, walk: Tiles) -> Value:
        """It counts the tiles for itself, so the walk only says which each should be. Gives its address."""
        address_generator = self.wrap("reader", own_units(self.design)[f"{Port.MATRIX}_address_generator"])
        m.d.comb += [
            address_generator.jump.valid.eq(self._cycle == WARM_UP),
            address_generator.jump.payload.eq(target.access.instruction),
            address_generator.active.eq(1),
            address_generator.reads.ready.eq(1),
            walk.offered.eq(address_generator.reads.valid),
        ]
        at = address_generator.slot_contexts[0]
        m.d.comb += [at.length.eq(target.keys), at.place.prefix.eq(target.keys)]
        self._stand(m, at.place, target)
        return address_generator.reads.payload.address

    def _stand(self, m: Module, place: data.View, target: Target) -> None:
        m.d.comb += [place.layer.eq(target.access.layer), place.step.eq(target.step)]
        if self.design.slots.requests > 1:
            m.d.comb += place.request.eq(target.request)
