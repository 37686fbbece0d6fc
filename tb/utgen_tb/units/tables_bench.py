"""Every entry of every table, and every shift that can follow it, with a new input in each cycle."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_hdl.compiler.timing import INVERSE_LATENCY, SIGMOID_LATENCY
from utgen_tb.units.rack import INVERSE_BITS, start

_EXPONENTIAL_LATENCY = 1


async def _look_up(dut: Any, name: str, inputs: list[int], latency: int) -> list[Any]:
    unit, _ = await start(dut, name)
    random.shuffle(inputs)
    return [each.y for each in (await unit.play([{"x": x} for x in inputs], latency))[latency:]]


@cocotb.test()
async def exponential_is_the_golden_one(dut: Any) -> None:
    octave = len(numbers.EXPONENTIAL_TABLE)
    inputs = [*range(-octave, 1), *(-whole * octave - random.randrange(octave) for whole in range(70))]
    inputs += [-(1 << bit) for bit in range(numbers.MULTIPLIER_BITS)]
    results = await _look_up(dut, "exponential", inputs, _EXPONENTIAL_LATENCY)
    assert results == numbers.exponential(np.array(inputs)).tolist()


@cocotb.test()
async def sigmoid_is_the_golden_one(dut: Any) -> None:
    pace = 1 << numbers.SIGMOID_DROP
    sizes = [
        entry * pace + random.randrange(-pace // 2, pace // 2)
        for entry in range(len(numbers.SIGMOID_TABLE) + 2)
    ]
    inputs = [size * random.choice([-1, 1]) for size in sizes]
    inputs += [*range(-pace, pace), *(x for bit in range(16) for x in (-(1 << bit), (1 << bit) - 1))]
    results = await _look_up(dut, "sigmoid", inputs, SIGMOID_LATENCY)
    assert results == numbers.sigmoid(np.array(inputs)).tolist()


@cocotb.test()
@cocotb.parametrize(name=list(INVERSE_BITS))
async def inverse_is_the_golden_one(dut: Any, name: str) -> None:
    function, bits = getattr(numbers, name), INVERSE_BITS[name]
    inputs = [x for bit in range(bits) for x in (1 << bit, (2 << bit) - 1)] + [0]
    for entry in range(len(function.table)):
        octave, fraction = divmod(entry, 1 << function.fraction_bits)
        shift = random.randrange(octave, bits - function.fraction_bits, function.degree)
        inputs.append((1 << function.fraction_bits | fraction) << shift | random.getrandbits(shift))
    results = await _look_up(dut, name, inputs, INVERSE_LATENCY)
    expected = zip(*function(np.maximum(inputs, 1)), strict=True)
    assert [(each["mantissa"], each["exponent"]) for each in results] == list(expected)
