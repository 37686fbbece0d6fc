"""The random draws and the temperature's factor."""

import random
from typing import Any

import cocotb

from utgen_golden import numbers
from utgen_golden.numbers import RANDOM_BITS
from utgen_hdl.rtl.sampling.sampler import Sampler
from utgen_tb.units.registry import start

_SETTLING = 2  # cycles after the setting changes


@cocotb.test()
async def sampler_draws_the_golden_sequence(dut: Any) -> None:
    unit, design = await start(dut, "sampler", start=0, draw=0)
    for state in (0, 1, (1 << RANDOM_BITS) - 1, random.getrandbits(RANDOM_BITS)):
        await unit.play([{"draw": 1}, {"start": 1, "seed": state}])  # A start abandons a draw.
        for _ in range(5):
            state = numbers.next_random(state)
            trace = await unit.play([{"draw": 1}], Sampler.latency + random.randint(0, 3))
            drawn = {outputs.random for outputs in trace[Sampler.latency :]}
            assert drawn == {state >> RANDOM_BITS - numbers.draw_bits(design.model.vocabulary)}


@cocotb.test()
async def sampler_makes_a_factor_of_any_temperature(dut: Any) -> None:
    unit, _ = await start(dut, "sampler")
    for setting in [0, *(1 << bit | low for bit in range(16) for low in (0, random.getrandbits(bit))), 0]:
        unit.held["inverse_temperature"] = setting
        outputs = await unit.wait(_SETTLING + 1)
        assert outputs.sampling == (setting > 0)
        assert not setting or outputs.factor == numbers.temperature_factor(setting)._asdict()
