"""Keeps every K and V, in the tiles that the matrix engine reads."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import CACHE_WRITE_LATENCY
from utgen_hdl.rtl.layouts import counter, elements, tile
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import flow, register, valid_after
from utgen_hdl.rtl.ports import Ports


def chosen_lanes(geometry: Geometry, write: Ports) -> tuple[list[Value], list[Value]]:
    """Whether each row and each column of a tile is written."""
    return [write.is_value | (write.row == row) for row in range(geometry.rows)], [
        Mux(write.is_value, write.column == column, write.bank == column // geometry.rows)
        for column in range(geometry.columns)
    ]


def spread(geometry: Geometry, values: Sequence[Value], is_value: Value) -> Value:
    """A tile that has a group's bytes in every place to which they might go."""
    return Cat(Cat(Mux(is_value, own, each) for each in values).replicate(geometry.banks) for own in values)


class KeyValueBuffer(wiring.Component):
    """A write can be read 3 cycles later, and a read takes 1.

    A group of a K is part of one position's row: it goes to `row`, in the columns of `bank`. A group of a V
    is part of one position's column: it goes to `column`, in every row. The tile's other bytes stay.
    """

    latency = Ram.latency
    write_latency = CACHE_WRITE_LATENCY

    write: Ports
    read_address: Signal
    read_data: data.View

    def __init__(self, geometry: Geometry, depth: int, wanted: Value | int = 1) -> None:
        self._geometry, self._depth, self._wanted = geometry, depth, wanted
        write = data.StructLayout(
            {
                "address": counter(depth),
                "is_value": 1,
                "row": counter(geometry.rows),
                "bank": counter(geometry.banks),
                "column": counter(geometry.columns),
                "values": elements(geometry.rows, WEIGHT_BITS),
            }
        )
        super().__init__(
            {"write": In(flow(write)), "read_address": In(counter(depth)), "read_data": Out(tile(geometry))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write = self.write.payload
        m.submodules.tiles = tiles = Ram(
            tile(self._geometry), self._depth, granularity=WEIGHT_BITS, wanted=self._wanted
        )

        in_rows, in_columns = chosen_lanes(self._geometry, write)
        rows = valid_after(m, Cat(self.write.valid & row for row in in_rows), "chosen_rows")
        columns = register(m, Cat(in_columns), "chosen_columns")
        values = [register(m, value.as_unsigned(), f"value_{row}") for row, value in enumerate(write.values)]
        is_value = register(m, write.is_value, "is_value")
        # The tile's RAMs lie all over the chip, so the way to them has a cycle of its own.
        lanes = Cat(row & column for row in rows for column in columns)
        m.d.comb += [
            tiles.write_address.eq(register(m, write.address, "address", 2)),
            tiles.write_enable.eq(valid_after(m, lanes, "chosen_lanes")),
            tiles.write_data.eq(register(m, spread(self._geometry, values, is_value), "spread_values")),
            tiles.read_address.eq(self.read_address),
            self.read_data.eq(tiles.read_data),
        ]
        return m


class KeyValueScales(wiring.Component):
    """With dynamic numbers, the scale of each head of each K and V. A word has a group of positions."""

    latency = Ram.latency

    write: Ports
    read_address: Signal
    read_data: data.View

    def __init__(self, rows: int, depth: int, wanted: Value | int = 1) -> None:
        self._depth, self._wanted = depth, wanted
        write = data.StructLayout({"address": counter(depth), "row": counter(rows), "scale": OPERAND_BITS})
        super().__init__(
            {"write": In(flow(write)), "read_address": In(counter(depth)), "read_data": Out(elements(rows))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, rows = self.write.payload, len(self.read_data)
        m.submodules.scales = scales = Ram(
            self.read_data.shape(), self._depth, granularity=OPERAND_BITS, wanted=self._wanted
        )
        m.d.comb += [
            scales.write_enable.eq(Cat(self.write.valid & (write.row == row) for row in range(rows))),
            scales.write_address.eq(write.address),
            scales.write_data.eq(write.scale.replicate(rows)),
            scales.read_address.eq(self.read_address),
            self.read_data.eq(scales.read_data),
        ]
        return m
