"""Drives the job's inputs, a row each cycle, and answers with the outputs that it saw."""

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge

from utgen_tb.tools.job import read_job, write_answer


@cocotb.test()
async def trace(dut):
    job, seen = read_job(), []
    Clock(dut.clk, 10, "ns").start(start_high=False)
    for row in job["inputs"]:
        for port, value in row.items():
            dut[port].value = value
        await dut.clk.rising_edge
        await FallingEdge(dut.clk)
        seen.append([str(dut[port].value) for port in job["outputs"]])
    write_answer(seen)
