"""How tables, K and V lie in their memories: where each starts, and the order of its elements.

Element (i, j) of any matrix lies in lane (i mod rows, j mod columns). For K, a tile's rows are positions and
its columns features; for V it is the other way round. So a new K fills a row of tiles and a new V a column,
and nothing is ever transposed.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Index, Keys, Table, Value
from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.numbers import Formats
from utgen_hdl.compiler.executable import Placed
from utgen_hdl.compiler.keeping import Keeping, tapped
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.addresses import (
    RINGS,
    TILE_PORTS,
    Address,
    Counter,
    Memory,
    Port,
    Strides,
    Term,
    coded_words,
)
from utgen_hdl.isa.geometry import Geometry

_COUNTERS = {Index.TOKEN: Counter.TOKEN, Index.POSITION: Counter.POSITION, Index.STEP: Counter.STEP}
_MANY_SCALES, _LEAST_SPACING = 1 << 20, 8  # in words


def padded_size(value: Value, geometry: Geometry) -> int:
    """Each head of a vector is padded to whole groups."""
    return value.size if value.heads == 1 else value.heads * geometry.groups(value.head_size) * geometry.rows


def _heads(operation: Fused) -> int:
    return 1 if operation.source is None else operation.result.heads


def _tiles(operation: Fused, geometry: Geometry) -> tuple[int, int]:
    """Of the weights: a head's groups, and a group's tiles."""
    assert operation.weight is not None
    rows, columns = operation.weight.shape
    columns = padded_size(operation.source, geometry) if operation.source else columns
    return geometry.groups(rows // _heads(operation)), geometry.words(columns)


def weight_words(operation: Fused, formats: Formats, geometry: Geometry) -> dict[Port, int]:
    groups, period = _tiles(operation, geometry)
    words = {Port.MATRIX: period}
    if is_coded(operation, formats, geometry):
        words = {port: coded_words(port, period, geometry, formats.weight_bits) for port in TILE_PORTS}
    return {port: _heads(operation) * groups * count for port, count in words.items()}


def is_coded(operation: Fused, formats: Formats, geometry: Geometry) -> bool:
    """Whether its weights are stored as codes. Otherwise they are the bytes that the codes stand for."""
    return operation.is_coded(formats) and lines_up(operation, geometry)


def lines_up(operation: Fused, geometry: Geometry) -> bool:
    """Blocks of codes line up with tiles only if no padding comes between their columns."""
    return operation.source is None or padded_size(operation.source, geometry) == operation.source.size


def ring_positions(program: Program[Fused], geometry: Geometry, slots: Slots) -> int:
    """The room for a sliding window's K and V, in whole tiles. 0, if there is no window.

    Each pass admits positions into the other slots, whose K and V may be written before the oldest reads.
    """
    options, decoder = program.options, program.decoder
    if options.window is None:
        return 0
    ahead = (slots.count - 1) * (decoder.max_steps if options.halting else 1)
    in_order = options.positions == "relative"  # as a bias by distance needs its keys
    room = decoder.max_length if in_order else min(options.window + ahead, decoder.max_length)
    return geometry.words(room) * geometry.columns


def most_keys(program: Program[Fused], ring: int) -> dict[Keys, int]:
    longest = program.decoder.max_length
    return {Keys.SOURCE: program.sides[0].max_length, Keys.PREFIX: longest, Keys.WINDOW: min(ring, longest)}


def distance_groups(operation: Fused, geometry: Geometry) -> tuple[int, int]:
    """For a bias by distance: the groups of keys that can lie before the query's own, and those in all."""
    assert operation.bias is not None
    before = geometry.groups(operation.bias.rows.shape[1] // 2 + 1) - 1
    return before, before + 1 + (before if operation.keys == Keys.SOURCE else 0)


class _Kept(NamedTuple):
    """A K or V."""

    positions: int
    steps: int  # that each have their own, or 0 if one serves all
    is_value: bool
    slides: bool


class Layout:
    """Everything gets its place when first asked for, so a layer's things lie together, in order of use."""

    def __init__(
        self,
        program: Program[Fused],
        geometry: Geometry,
        spills: Keeping | None = None,
        slots: Slots = ONE_SLOT,
    ) -> None:
        """Only external memory has `spills`. There, a head's V and scales lie in long runs."""
        self.geometry, self.spills, self.slots = geometry, spills, slots
        self.ring = ring_positions(program, geometry, slots)
        self.most_keys = most_keys(program, self.ring)
        self._reach = max(abs(operation.tap) for operation in program)
        self.depths: dict[Memory, int] = defaultdict(int)
        self.tables: list[Placed] = []
        self._bases: dict[tuple[Memory, object], int] = {}
        values = {operation.cache for operation in program if operation.feed is Feed.VALUES}
        sliding = {operation.cache for operation in program if operation.keys == Keys.WINDOW}
        self.kept = {
            # The encoder's positions step together, so they never need an earlier step's.
            operation.result: _Kept(
                self.most_keys[Keys.WINDOW] if operation.result in sliding else side.max_length,
                side.max_steps if side.causal and region is side.step else 0,
                operation.result in values,
                operation.result in sliding,
            )
            for side in program.sides
            for region in side.regions.values()
            for operation in region
            if operation.is_cached
        }
        if speech := program.options.speech:  # The spills begin with the request's frames.
            self.depths[Memory.SPILLS] = (
                self.most_keys[Keys.SOURCE] * FRAMES_A_POSITION * geometry.groups(speech.bands)
            )

    def weights(self, operation: Fused, formats: Formats) -> dict[Port, Address]:
        groups, period = _tiles(operation, self.geometry)
        bases = {
            port: self._table(RINGS[port], operation, operation.weight, words)
            for port, words in weight_words(operation, formats, self.geometry).items()
        }
        if Port.BLOCK_SCALE in bases:
            return {port: Address(base) for port, base in bases.items()}
        if operation.feed is Feed.ROW:
            return {Port.MATRIX: Address(bases[Port.MATRIX], (Term(Counter.TOKEN_GROUP, period),))}
        return {Port.MATRIX: Address(bases[Port.MATRIX], strides=Strides(groups * period, period, 1))}

    def table(self, memory: Memory, operation: Fused, table: Table) -> Address:
        geometry, result, (rows, size) = self.geometry, operation.result, table.rows.shape
        if operation.feed is Feed.ROW:
            base = self._table(memory, operation, table.rows, geometry.groups(size))
            return Address(base, (Term(Counter.TOKEN_GROUP, 1),), Strides(0, 0))
        if table.index is Index.DISTANCE:  # A copy for each row that the query can have, so groups line up.
            before, groups = distance_groups(operation, geometry)
            base = self._table(memory, operation, table.rows, geometry.rows * rows * groups)
            return Address(
                base + before, (Term(Counter.ROW, rows * groups), Term(Counter.GROUP, -1)), Strides(groups, 1)
            )
        groups = size // result.head_size * geometry.groups(result.head_size)
        terms = (Term(_COUNTERS[table.index], groups),) if table.index in _COUNTERS else ()
        base = self._table(memory, operation, table.rows, rows * groups)
        return Address(base, terms, None if size == result.size else Strides(0, 1))

    def cache(self, value: Value) -> Address:
        """For reading every position."""
        geometry, kept = self.geometry, self.kept[value]
        if kept.is_value:
            tiles, slices = geometry.groups(value.head_size), geometry.words(kept.positions)
            strides = Strides(tiles, 1, value.heads * tiles)
            if self.spills:
                strides = Strides(tiles * slices, 1, tiles)
        else:
            tiles, slices = geometry.words(value.head_size), geometry.groups(kept.positions)
            strides = Strides(tiles, value.heads * tiles, 1)
        return replace(self._copies(Memory.CACHE, value, slices * value.heads * tiles), strides=strides)

    def accumulated(self, value: Value) -> Address:
        """A V, for what goes by words of keys and then by groups of features."""
        whole = self.cache(value)
        assert whole.strides is not None
        return replace(whole, strides=Strides(whole.strides.head, whole.strides.word, whole.strides.group))

    def sums(self, heads: int, strides: Strides) -> Address:
        """All attentions use the same words."""
        words = heads * strides.head
        self.depths[Memory.SUMS] = max(self.depths[Memory.SUMS], self.slots.count * words)
        return Address(0, (Term(Counter.SLOT, words),) if self.slots.several else (), strides)

    def cache_target(self, value: Value) -> Address:
        whole = self.cache(value)
        assert whole.strides is not None
        if not self.kept[value].is_value:
            return Address(whole.base, (*whole.terms, self._by_group(value, whole.strides.group)))
        strides = whole.strides._replace(word=0) if self.spills else None
        by_word = Term(Counter.RING_WORD if self.kept[value].slides else Counter.WORD, whole.strides.word)
        return Address(whole.base, (*whole.terms, by_word), strides)

    def cache_scales(self, value: Value) -> Address:
        groups = self.geometry.groups(self.kept[value].positions)
        strides = Strides(groups, 1) if self.spills else Strides(1, value.heads)
        return replace(self._copies(Memory.CACHE_SCALES, value, groups * value.heads), strides=strides)

    def scale_target(self, value: Value) -> Address:
        whole = self.cache_scales(value)
        assert whole.strides is not None
        strides = whole.strides._replace(group=0) if self.spills else None
        return Address(whole.base, (*whole.terms, self._by_group(value, whole.strides.group)), strides)

    def spill(self, value: Value, side: Side[Fused], tap: int = 0, *, in_turn: bool = False) -> Address:
        """A tap beyond either end of the source reads whatever lies there, and is ignored.

        The groups of heads that go `in_turn` lie as they come, so that bursts are long.
        """
        assert self.spills is not None
        groups = self.geometry.groups(value.head_size or self.most_keys[value.keys])
        terms, words = self.spills.copies(value, side, value.heads * groups)
        if not terms and self.slots.several:
            terms, words = (Term(Counter.SLOT, words),), self.slots.count * words
        margin = self._reach * value.heads * groups if value in self.spills.per_position else 0
        base = self._reserve(Memory.SPILLS, value, words + 2 * margin) + margin
        return Address(base, tapped(terms, tap), Strides(groups, 1) if value.keys and not in_turn else None)

    def frame(self, operation: Fused) -> Address:
        groups = self.geometry.groups(operation.result.size)
        by_position = Term(Counter.POSITION, FRAMES_A_POSITION * groups, tap=operation.tap)
        return Address(operation.frame * groups, (by_position,))

    def _by_group(self, value: Value, stride: int) -> Term:
        return Term(Counter.RING_GROUP if self.kept[value].slides else Counter.GROUP, stride)

    def _copies(self, memory: Memory, value: Value, size: int) -> Address:
        """One for each step and request."""
        terms = []
        for counter, count in (
            (Counter.STEP, self.kept[value].steps),
            (Counter.REQUEST, self.slots.requests),
        ):
            if count > 1:
                terms.append(Term(counter, size))
                size *= count
        return Address(self._reserve(memory, value, size), tuple(terms))

    def _table(self, memory: Memory, operation: Fused, owner: object, size: int) -> int:
        if (memory, owner) not in self._bases:
            # The two frames that end nearest each other set how many checksums the whole memory needs.
            if memory is Memory.SCALES and self.depths[memory] > _MANY_SCALES:
                self.depths[memory] += max(_LEAST_SPACING - size, 0)
            self.tables.append(Placed(memory, self.depths[memory], operation.label))
        return self._reserve(memory, owner, size)

    def _reserve(self, memory: Memory, owner: object, size: int) -> int:
        if (memory, owner) not in self._bases:
            self._bases[memory, owner] = self.depths[memory]
            self.depths[memory] += size
        return self._bases[memory, owner]
