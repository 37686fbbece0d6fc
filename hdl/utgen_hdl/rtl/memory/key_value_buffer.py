"""The K/V buffer: every K and V, in the tiles that the matrix engine reads, on chip or in external memory."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import CACHE_WRITE_LATENCY, VECTOR_STAGE_LATENCY
from utgen_hdl.rtl.layouts import counter, elements, tile
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after


def chosen_lanes(geometry: Geometry, write: data.View) -> tuple[list[Value], list[Value]]:
    """Whether each row and each column of a tile is written."""
    rows = [write.is_value | (write.row == row) for row in range(geometry.rows)]
    columns = [
        Mux(write.is_value, write.column == column, write.bank == column // geometry.rows)
        for column in range(geometry.columns)
    ]
    return rows, columns


def spread(geometry: Geometry, values: Sequence[Value], is_value: Value) -> Value:
    """A tile that has a group's bytes in every place to which they might go."""
    banks = [Cat(Mux(is_value, in_column, in_row) for in_row in values) for in_column in values]
    return Cat(bank.replicate(geometry.banks) for bank in banks)


class KeyValueBuffer(wiring.Component):
    """The ports of either kind of buffer. A read takes a cycle, and nothing can be held up.

    A group of a K is part of one position's row: it goes to `row`, in the columns of `bank`. A group of a V
    is part of one position's column: it goes to `column`, in every row. Each of its `values` fits a byte, and
    the tile's other bytes stay.

    With dynamic numbers, each head of a K or V has a `scale`, and a word of `scales` has a group of
    positions. `scale_write` comes as each of the head's groups enters the vector stage, and marks the `last`.
    """

    latency = Ram.latency

    write: Stream[data.View]
    read_address: Signal
    read_data: data.View
    scale_write: Stream[data.View]
    scale: Signal
    scale_address: Signal
    scales: data.View

    def __init__(self, geometry: Geometry, bits: int, tiles: int, scale_words: int) -> None:
        """A result's elements have `bits`. Static numbers have no `scale_words`."""
        self._geometry = geometry
        self._tiles = tiles
        self._scale_words = scale_words
        self._write = data.StructLayout(
            {
                "address": counter(tiles),
                "is_value": 1,
                "row": counter(geometry.rows),
                "bank": counter(geometry.banks),
                "column": counter(geometry.columns),
                "values": elements(geometry.rows, bits),
            }
        )
        super().__init__(self._members())

    def _members(self) -> dict[str, wiring.Member]:
        members = {
            "write": In(flow(self._write)),
            "read_address": In(counter(self._tiles)),
            "read_data": Out(tile(self._geometry)),
        }
        if self._scale_words:
            address = counter(self._scale_words)
            write = data.StructLayout({"address": address, "row": counter(self._geometry.rows), "last": 1})
            members["scale_write"] = In(flow(write))
            members["scale"] = In(OPERAND_BITS)
            members["scale_address"] = In(address)
            members["scales"] = Out(elements(self._geometry.rows))
        return members


class OnChipKeyValueBuffer(KeyValueBuffer):
    """Keeps every K and V in a RAM of tiles, and with dynamic numbers their scales in another.

    A group can be read 3 cycles after its write, and a scale in the next cycle.
    """

    write_latency = CACHE_WRITE_LATENCY

    def __init__(
        self,
        geometry: Geometry,
        bits: int,
        tiles: int,
        scale_words: int = 0,
        *,
        tile_wanted: Value | int = 1,
        scales_wanted: Value | int = 1,
    ) -> None:
        self._tile_wanted = tile_wanted
        self._scales_wanted = scales_wanted
        super().__init__(geometry, bits, tiles, scale_words)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._keep_tiles(m)
        if self._scale_words:
            self._keep_scales(m)
        return m

    def _keep_tiles(self, m: Module) -> None:
        geometry, write = self._geometry, self.write.payload
        m.submodules.tiles = tiles = Ram(
            tile(geometry), self._tiles, granularity=WEIGHT_BITS, wanted=self._tile_wanted
        )
        in_rows, in_columns = chosen_lanes(geometry, write)
        rows = valid_after(m, Cat(self.write.valid & row for row in in_rows), "chosen_rows")
        columns = register(m, Cat(in_columns), "chosen_columns")
        values = [register(m, value[:WEIGHT_BITS], f"value_{row}") for row, value in enumerate(write.values)]
        is_value = register(m, write.is_value, "is_value")
        # The tile's RAMs lie all over the chip, so the way to them has a cycle of its own.
        lanes = Cat(rows[row] & columns[column] for row in range(len(rows)) for column in range(len(columns)))
        m.d.comb += [
            tiles.write_address.eq(register(m, write.address, "address", 2)),
            tiles.write_enable.eq(valid_after(m, lanes, "chosen_lanes")),
            tiles.write_data.eq(register(m, spread(geometry, values, is_value), "spread_values")),
            tiles.read_address.eq(self.read_address),
            self.read_data.eq(tiles.read_data),
        ]

    def _keep_scales(self, m: Module) -> None:
        rows, place = self._geometry.rows, self.scale_write.payload
        m.submodules.scale_words = words = Ram(
            elements(rows), self._scale_words, granularity=OPERAND_BITS, wanted=self._scales_wanted
        )
        m.d.comb += [
            words.write_enable.eq(Cat(self.scale_write.valid & (place.row == row) for row in range(rows))),
            words.write_address.eq(place.address),
            words.write_data.eq(self.scale.replicate(rows)),
            words.read_address.eq(self.scale_address),
            self.scales.eq(words.read_data),
        ]


class ExternalKeyValueBuffer(KeyValueBuffer):
    """Keeps every K and V in external memory, and with dynamic numbers their scales too.

    Each group is `stored` through the DMA's writer in the cycle of its write, and a head's last takes the
    head's scale along. The DMA reads ahead in the program's order, so a read needs no address: its tile and
    its scales are those that were `fetched`.
    """

    stored: Stream[data.View]
    fetched_tile: data.View
    fetched_scales: data.View

    def _members(self) -> dict[str, wiring.Member]:
        members = super()._members()
        stored: dict[str, object] = {"to_cache": 1, "write": self._write}
        if self._scale_words:
            stored |= {"has_scale": 1, "scale": OPERAND_BITS, "scale_address": counter(self._scale_words)}
            members["fetched_scales"] = In(elements(self._geometry.rows))
        members["fetched_tile"] = In(tile(self._geometry))
        members["stored"] = Out(flow(data.StructLayout(stored)))
        return members

    def elaborate(self, platform: object) -> Module:
        m = Module()
        stored = self.stored.payload
        m.d.comb += [
            self.stored.valid.eq(self.write.valid),
            stored.to_cache.eq(1),
            stored.write.eq(self.write.payload),
            self.read_data.eq(self.fetched_tile),
        ]
        if self._scale_words:
            place, cycles = self.scale_write.payload, VECTOR_STAGE_LATENCY
            m.d.comb += [
                stored.has_scale.eq(register(m, self.scale_write.valid & place.last, "has_scale", cycles)),
                stored.scale.eq(register(m, self.scale, "head_scale", cycles)),
                stored.scale_address.eq(register(m, place.address, "head_scale_address", cycles)),
                self.scales.eq(self.fetched_scales),
            ]
        return m
