"""Dot products back to back, with rubbish in whatever a beat does not use."""

import random
from collections.abc import Iterator
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Integers
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.timing import matrix_latency
from utgen_tb.units.ports import Inputs, Ports, any_size, bit_mask, extremes
from utgen_tb.units.registry import LONGEST, start


def _beats(matrix: Integers, vector: Integers, columns: int, cached: bool) -> Iterator[Inputs]:
    for low in range(0, len(vector), columns):
        tile = matrix[:, low : low + columns].tolist()
        # The weights are padded with zeros, but K and V with whatever the buffer holds.
        source = {"cache": tile} if cached else {"weights": [row + [0] * columns for row in tile]}
        mask = bit_mask(len(vector) - low, columns)
        yield source | {
            "first": low == 0,
            "cached": cached,
            "mask": mask,
            "operands": vector[low : low + columns],
        }


async def _multiply(unit: Ports, design: Design, pairs: list[tuple[Any, list[int]]]) -> list[list[int]]:
    """Each pair has a function of nothing that gives a weight, and a vector. Gives the sums, once checked."""
    geometry, formats = design.geometry, design.model.formats
    latency = matrix_latency(geometry, formats)
    cycles: list[Inputs] = []
    expected = {}
    for weight, vector in pairs:
        exponent = numbers.exponent(np.array([vector])).item()
        narrowed, _ = numbers.saturate(numbers.round_shift(vector, exponent), OPERAND_BITS)
        given = {"exponent": exponent} if formats.dynamic else {}
        for cached in (False, True):
            matrix = np.array([[weight() for _ in vector] for _ in range(geometry.rows)])
            cycles += (
                {**beat, **given} for beat in _beats(matrix, np.array(vector), geometry.columns, cached)
            )
            expected[len(cycles) - 1 + latency] = (matrix @ narrowed).tolist()
    trace = await unit.play(cycles, latency)
    assert {cycle: trace[cycle].sums for cycle in expected} == expected
    return [trace[cycle].sums for cycle in expected]


@cocotb.test()
async def matrix_engine_gives_exact_sums(dut: Any) -> None:
    unit, design = await start(dut, "matrix_engine")
    sizes = random.choices(range(OPERAND_BITS, design.model.formats.activation_bits + 1), k=40)
    vectors = [[any_size(bits) for _ in range(random.randint(1, 20))] for bits in sizes]
    await _multiply(unit, design, [(lambda: any_size(WEIGHT_BITS), vector) for vector in vectors])


@cocotb.test()
async def matrix_engine_never_wraps(dut: Any) -> None:
    unit, design = await start(dut, "matrix_engine")
    operands = -128, *extremes(design.model.formats.activation_bits)
    sums = await _multiply(unit, design, [(lambda: -128, [operand] * LONGEST) for operand in operands])
    assert set(sums[0]) == {2_818_048}
