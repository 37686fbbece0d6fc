"""Plays each of the job's lists of cycles on the memory's bus, and answers with what the memory finds."""

import cocotb
from cocotb.types import LogicArray

from utgen_tb.host.unit import reset, start, wait
from utgen_tb.tools.job import read_job, write_answer


def drive(dut, values):
    for name, value in values.items():
        pin = getattr(dut, name)
        pin.value = LogicArray("X" * len(pin)) if value is None else value


@cocotb.test()
async def misbehave(dut):
    job, found = read_job(), []
    await start(dut)
    for cycles in job["cases"]:
        drive(dut, job["idle"])
        await reset(dut)
        dut.violation.value = 0
        for values in [*cycles, {}]:
            drive(dut, job["idle"] | values)
            await wait(dut)
        found.append(dut.violation.value.to_bytes(byteorder="big").lstrip(b"\0").decode())
    write_answer(found)
