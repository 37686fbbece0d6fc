"""Keeps every K and V, in the tiles that the matrix engine reads."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.datapath.layouts import counter, elements, tile
from utgen_hdl.geometry import Geometry
from utgen_hdl.memory.ram import Ram
from utgen_hdl.pipeline import flow, register, valid_after


class KeyValueBuffer(wiring.Component):
    """A write can be read 2 cycles later, and a read takes 1.

    A group of a K is part of one position's row: it goes to `row`, in the columns of `bank`. A group of a V
    is part of one position's column: it goes to `column`, in every row. The tile's other bytes stay.
    """

    write: Any
    read_address: Signal
    read_data: Any

    def __init__(self, geometry: Geometry, depth: int) -> None:
        self._geometry, self._depth = geometry, depth
        write = data.StructLayout(
            {
                "address": counter(depth),
                "is_value": 1,
                "row": counter(geometry.rows),
                "bank": counter(geometry.banks),
                "column": counter(geometry.columns),
                "values": elements(geometry.rows),
            }
        )
        super().__init__(
            {"write": In(flow(write)), "read_address": In(counter(depth)), "read_data": Out(tile(geometry))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rows, columns, write = range(self._geometry.rows), range(self._geometry.columns), self.write.payload
        m.submodules.tiles = tiles = Ram(tile(self._geometry), self._depth, granularity=WEIGHT_BITS)

        chosen_rows = Cat(self.write.valid & (write.is_value | (write.row == row)) for row in rows)
        chosen_columns = Cat(
            Mux(write.is_value, write.column == column, write.bank == column // len(rows))
            for column in columns
        )
        chosen_rows = valid_after(m, chosen_rows, "chosen_rows")
        chosen_columns = register(m, chosen_columns, "chosen_columns")
        values = [register(m, value[:WEIGHT_BITS], f"value_{row}") for row, value in enumerate(write.values)]
        is_value = register(m, write.is_value, "is_value")
        m.d.comb += [
            tiles.write_address.eq(register(m, write.address, "address")),
            tiles.write_enable.eq(
                Cat(chosen_rows[row] & chosen_columns[column] for row in rows for column in columns)
            ),
            tiles.write_data.eq(
                Cat(
                    Cat(Mux(is_value, values[row], each) for each in values).replicate(self._geometry.banks)
                    for row in rows
                )
            ),
            tiles.read_address.eq(self.read_address),
            self.read_data.eq(tiles.read_data),
        ]
        return m
