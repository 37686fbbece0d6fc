"""The contents of the memories that hold a model's numbers. All else follows from its shape."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Feed, Fused
from utgen_golden.ir.values import Index, Numeric
from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.numbers.codes import CODEBOOKS
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.compiler.layout import distance_groups, lines_up
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.memory_port import field_bits

SEAL_BYTES = 4  # a word of the constants


@dataclass(frozen=True, eq=False)
class Image:
    name: str
    words: Numeric  # [depth, fields]; field 0 takes the lowest bits
    bits: int | list[int]  # of every field, or of each

    @property
    def depth(self) -> int:
        return len(self.words)

    @property
    def width(self) -> int:
        return int(np.broadcast_to(self.bits, self.words.shape[1]).sum())


def images(model: IntegerModel, executable: Executable, geometry: Geometry) -> list[Image]:
    bits = field_bits(geometry, model.formats)
    words = {
        memory: np.zeros((executable.depths[memory], len(fields)), np.int8 if max(fields) <= 8 else np.int32)
        for memory, fields in bits.items()
    }
    for memory, address, rows in contents(model, executable, geometry):
        words[memory][address : address + len(rows)] = rows
    return [Image(memory.value, words[memory], bits[memory]) for memory in bits]


def contents(
    model: IntegerModel, executable: Executable, geometry: Geometry
) -> Iterator[tuple[Memory, int, Numeric]]:
    """A table at a time: its memory, its address there, and its words."""
    program = model.program
    every = (*program, *program.greedy, *program.sampled, *program.follower)
    operations = {operation.label: operation for operation in every}
    for memory, address, label in executable.tables:
        if memory in (Memory.WEIGHTS, Memory.BLOCK_SCALES):
            yield memory, address, _tiles(operations[label], memory, geometry, model.formats.weight_bits)
        else:
            yield memory, address, _groups(operations[label], memory, geometry)
    constants = [
        [
            getattr(operations[part].rounding, name) if isinstance(part, str) else part
            for name, part in word._asdict().items()
        ]
        for word in executable.constants
    ]
    yield Memory.CONSTANTS, 0, np.array(constants, np.int32)


def pad_heads(rows: Numeric, heads: int, multiple: int) -> Numeric:
    """Fill each head's part of the last axis with zeros, up to a multiple of `multiple`."""
    parts = rows.reshape(*rows.shape[:-1], heads, -1)
    zeros = np.zeros((*parts.shape[:-1], -parts.shape[-1] % multiple), parts.dtype)
    return np.concatenate([parts, zeros], axis=-1).reshape(*rows.shape[:-1], -1)


def _groups(operation: Fused, memory: Memory, geometry: Geometry) -> Numeric:
    table = operation.gains if memory is Memory.SCALES else operation.bias
    assert table is not None
    rows = table.rows()
    if table.index is Index.DISTANCE:
        before, groups = distance_groups(operation, geometry)
        query_row = np.arange(geometry.rows)[:, None]
        distances = np.arange(groups * geometry.rows) - before * geometry.rows - query_row
        rows = rows.take(distances + rows.shape[1] // 2, axis=1, mode="clip").swapaxes(0, 1)
        return rows.reshape(-1, geometry.rows)
    heads = 1 if operation.feed is Feed.ROW else rows.shape[1] // operation.result.head_size
    return pad_heads(rows, heads, geometry.rows).reshape(-1, geometry.rows)


def _tiles(operation: Fused, memory: Memory, geometry: Geometry, bits: int) -> Numeric:
    assert operation.weight is not None
    matrix, source, columns = operation.weight(), operation.source, geometry.columns
    if operation.block_scales is None or not lines_up(operation, geometry):
        matrix = pad_heads(matrix, source.heads, geometry.rows) if source and source.heads > 1 else matrix
    elif memory is Memory.BLOCK_SCALES:
        matrix, columns = operation.block_scales(), geometry.tile_blocks
    else:
        matrix = _end_to_end(CODEBOOKS[bits].codes_of(matrix, operation.block_scales()), bits, columns)
    matrix = pad_heads(pad_heads(matrix, 1, columns).T, operation.result.heads, geometry.rows).T
    tiles = matrix.reshape(len(matrix) // geometry.rows, geometry.rows, -1, columns)
    return tiles.swapaxes(1, 2).reshape(-1, geometry.rows * columns)


def _end_to_end(codes: Numeric, bits: int, columns: int) -> Numeric:
    """Each lane's bytes have its codes for one beat after another, lowest bits first."""
    beats = pad_heads(codes, 1, columns).reshape(len(codes), -1, columns)
    packed = np.zeros((len(codes), ceiling(beats.shape[1] * bits, WEIGHT_BITS), columns), np.uint8)
    for beat in range(beats.shape[1]):
        byte, place = divmod(beat * bits, WEIGHT_BITS)
        packed[:, byte] |= beats[:, beat] << place
        if place + bits > WEIGHT_BITS:
            packed[:, byte + 1] |= beats[:, beat] >> WEIGHT_BITS - place
    return packed.view(np.int8).reshape(len(codes), -1)
