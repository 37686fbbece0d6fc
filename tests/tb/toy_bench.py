"""cocotb tests of the toy design in `test_simulator.py`, which picks each by name."""

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge

from utgen_tb.tools.job import read_job, report_progress, write_answer


async def start(dut):
    Clock(dut.clk, 10, "ns").start()
    dut.rst.value = 1
    dut.address.value = dut.write_enable.value = dut.write_data.value = 0
    await ClockCycles(dut.clk, 4)
    dut.rst.value = 0
    await FallingEdge(dut.clk)


async def read(dut, address):
    dut.address.value = address
    await FallingEdge(dut.clk)
    return int(dut.read_data.value)


@cocotb.test()
async def reads_and_writes(dut):
    await start(dut)
    job = read_job()
    before = [await read(dut, address) for address in range(job["depth"])]
    for address, enable, data in job["writes"]:
        dut.address.value, dut.write_enable.value, dut.write_data.value = address, enable, data
        await FallingEdge(dut.clk)
    dut.write_enable.value = 0
    report_progress(1, 2)
    write_answer([before, [await read(dut, address) for address in range(job["depth"])]])


@cocotb.test()
async def sees_idle(dut):
    await start(dut)
    write_answer(str(dut.idle.value))


@cocotb.test()
async def sees_power_up(dut):
    await start(dut)
    write_answer(str(dut.kept.value))


@cocotb.test()
async def fails(dut):
    await start(dut)
    assert dut.idle.value == 0, "the toy is idle"
