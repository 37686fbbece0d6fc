"""The contents of the four memories that hold a model's numbers. All else follows from its shape."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from utgen_golden.numbers import ACTIVATION_BITS, EPSILON_BITS, SHIFT_BITS, WEIGHT_BITS, Integers
from utgen_hdl.compiler.allocation import Allocation
from utgen_hdl.compiler.program import Work
from utgen_hdl.geometry import Geometry, ceiling


@dataclass(frozen=True, eq=False)
class Image:
    name: str
    words: Integers  # [depth, fields]; field 0 takes the lowest bits
    bits: int | list[int]  # of every field, or of each

    @property
    def depth(self) -> int:
        return len(self.words)

    @property
    def width(self) -> int:
        return int(np.broadcast_to(self.bits, self.words.shape[1]).sum())


def images(allocation: Allocation) -> list[Image]:
    geometry, tables = allocation.geometry, allocation.tables
    heads = allocation.model.options.heads
    scales = [_groups(work.operation.scale, work, geometry) for work in tables["scales"]]
    biases = [_groups(work.operation.bias, work, geometry) for work in tables["biases"]]
    return [
        Image(
            "weights",
            np.concatenate([_tiles(work, geometry, heads) for work in tables["weights"]]),
            WEIGHT_BITS,
        ),
        Image("scales", np.concatenate(scales), ACTIVATION_BITS),
        Image("biases", np.concatenate(biases), ACTIVATION_BITS),
        Image("constants", np.array(list(_constants(allocation))), [SHIFT_BITS, EPSILON_BITS]),
    ]


def pad_heads(rows: Integers, heads: int, multiple: int) -> Integers:
    """Fill each head's part of the last axis with zeros, up to a multiple of `multiple`."""
    parts = rows.reshape(*rows.shape[:-1], heads, -1)
    padded = np.zeros((*parts.shape[:-1], ceiling(parts.shape[-1], multiple) * multiple), rows.dtype)
    padded[..., : parts.shape[-1]] = parts
    return padded.reshape(*rows.shape[:-1], -1)


def _groups(table: Integers | None, work: Work, geometry: Geometry) -> Integers:
    assert table is not None
    return pad_heads(table, work.operation.heads, geometry.rows).reshape(-1, geometry.rows)


def _tiles(work: Work, geometry: Geometry, heads: int) -> Integers:
    """Element (i, j) of a matrix lies in lane (i mod rows, j mod columns)."""
    weight = work.operation.weight
    assert weight is not None
    if work.columns != weight.shape[1]:  # It reads a context whose heads are padded.
        weight = pad_heads(weight, heads, geometry.rows)
    weight = pad_heads(pad_heads(weight, 1, geometry.columns).T, work.operation.heads, geometry.rows).T
    tiles = weight.reshape(len(weight) // geometry.rows, geometry.rows, -1, geometry.columns)
    return tiles.swapaxes(1, 2).reshape(-1, geometry.lanes)


def _constants(allocation: Allocation) -> Iterator[tuple[int, int]]:
    """A word for each instruction, so that the program's counter is also this memory's address."""
    for instruction in allocation.program.instructions:
        yield (
            (instruction.operation.shift, instruction.epsilon or 0)
            if isinstance(instruction, Work)
            else (0, 0)
        )
