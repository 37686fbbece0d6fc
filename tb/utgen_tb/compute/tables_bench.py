"""Every entry of every table, and every shift that can follow it, with a new input in each cycle."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_hdl.rtl.compute.tables import ActivationTable, Exponential, Inverse, Sigmoid
from utgen_tb.units.ports import Outputs, Ports, extremes
from utgen_tb.units.registry import DRAW_BITS, INVERSE_BITS, start


async def _look_up(unit: Ports, inputs: list[int], latency: int) -> list[Outputs]:
    random.shuffle(inputs)
    return (await unit.play([{"x": x} for x in inputs], latency))[latency:]


def _ends_of_ranges(most_bits: int) -> list[int]:
    return [x for bits in range(1, most_bits + 1) for x in extremes(bits)]


@cocotb.test()
async def exponential_is_the_golden_one(dut: Any) -> None:
    unit, design = await start(dut, "exponential")
    octave = len(numbers.EXPONENTIAL_TABLE)
    inputs = [*range(-octave, 1), *(-whole * octave - random.randrange(octave) for whole in range(70))]
    inputs += [-(1 << bit) for bit in range(design.model.formats.narrow_bits)]
    results = await _look_up(unit, inputs, Exponential.latency)
    assert [outputs.y for outputs in results] == numbers.exponential(np.array(inputs)).tolist()
    assert [outputs.fine for outputs in results] == numbers.fine_exponential(
        np.array(inputs), DRAW_BITS
    ).tolist()


@cocotb.test()
async def sigmoid_is_the_golden_one(dut: Any) -> None:
    unit, design = await start(dut, "sigmoid")
    pace = 1 << numbers.SIGMOID_DROP
    sizes = [
        entry * pace + random.randrange(-pace // 2, pace // 2)
        for entry in range(len(numbers.SIGMOID_TABLE) + 2)
    ]
    inputs = [size * random.choice([-1, 1]) for size in sizes]
    inputs += [*range(-pace, pace), *_ends_of_ranges(design.model.formats.activation_bits)]
    results = await _look_up(unit, inputs, Sigmoid.latency)
    assert [outputs.y for outputs in results] == numbers.sigmoid(np.array(inputs)).tolist()


@cocotb.test()
@cocotb.parametrize(name=list(numbers.GATES))
async def gate_is_the_golden_one(dut: Any, name: str) -> None:
    unit, design = await start(dut, name)
    gate = numbers.GATES[name]
    inputs = [size * random.choice([-1, 1]) for size in range(len(gate.table) + 2)]
    inputs += _ends_of_ranges(design.model.formats.narrow_bits)
    results = await _look_up(unit, inputs, ActivationTable.latency)
    assert [outputs.y for outputs in results] == gate(np.array(inputs)).tolist()


@cocotb.test()
@cocotb.parametrize(name=list(INVERSE_BITS))
async def inverse_is_the_golden_one(dut: Any, name: str) -> None:
    unit, _ = await start(dut, name)
    function, bits = getattr(numbers, name), INVERSE_BITS[name]
    inputs = [x for bit in range(bits) for x in (1 << bit, (2 << bit) - 1)] + [0]
    for entry in range(len(function.table)):
        octave, fraction = divmod(entry, 1 << function.fraction_bits)
        shift = random.randrange(octave, bits - function.fraction_bits, function.degree)
        inputs.append((1 << function.fraction_bits | fraction) << shift | random.getrandbits(shift))
    results = await _look_up(unit, inputs, Inverse.latency)
    expected = zip(*function(np.maximum(inputs, 1)), strict=True)
    assert [(outputs.y["mantissa"], outputs.y["exponent"]) for outputs in results] == list(expected)
