"""What the benches of this package share."""

import random
from collections.abc import Iterator
from typing import Any

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge
from pydantic import TypeAdapter

from utgen_hdl.config import Config
from utgen_tb.tools.job import read_job

PERIOD_NS = 10


def read_config() -> Config:
    return TypeAdapter(Config).validate_python(read_job()["config"])


async def start(dut: Any, *inputs: str) -> None:
    """Start the clock and reset, with `inputs` low. Inputs change, and outputs are read, on falling edges."""
    for name in inputs:
        getattr(dut, name).value = 0
    dut.rst.value = 1
    Clock(dut.clk, PERIOD_NS, "ns").start(start_high=False)
    await reset(dut)


async def reset(dut: Any) -> None:
    dut.rst.value = 1
    await ClockCycles(dut.clk, 4)
    await FallingEdge(dut.clk)
    dut.rst.value = 0
    await FallingEdge(dut.clk)


async def wait(dut: Any, cycles: int = 1) -> None:
    await ClockCycles(dut.clk, cycles, rising=False)


def stalls() -> Iterator[bool]:
    """Bursts of stalls long enough for any channel to overtake another."""
    while True:
        yield from [random.random() < 0.5] * random.randint(1, 9)
