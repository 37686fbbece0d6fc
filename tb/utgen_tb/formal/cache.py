"""The K/V buffer keeps each byte."""

from typing import Any

from amaranth import Module, Mux, Signal

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.key_value_buffer import OnChipKeyValueBuffer
from utgen_tb.formal.harness import Harness, Method


class CacheContents(Harness):
    name = "K/V contents"
    claim = "Each byte of the K/V buffer reads as the last K or V written to it, whatever else is written."
    assumptions = ("No tile is read in the cycle in which it is written.",)
    method = Method.INDUCTION
    depth = 6
    cover_depth = 8

    @staticmethod
    def applies(design: Design) -> bool:
        return design.window is None

    def monitor(self, m: Module) -> None:
        geometry, tiles = self.design.geometry, self.design.executable.depths[Memory.CACHE]
        unit = self.wrap("unit", OnChipKeyValueBuffer(geometry, WEIGHT_BITS, tiles))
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
