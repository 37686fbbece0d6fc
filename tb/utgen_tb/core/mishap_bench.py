"""The least that shows a large core to bear stalls, bus errors and an abort: three tokens in all.

The tests of `memory_bench` send dozens of requests, with Python at every edge. Here each mishap comes early
in a request, and the simulator coasts through the rest.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import cocotb
from cocotb.triggers import RisingEdge

from utgen_golden.model.settings import Settings
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.axi_lite import SLVERR
from utgen_hdl.rtl.ports import Fault
from utgen_tb.core.driver import JOB, Bench
from utgen_tb.core.memory_bench import DECERR, expect_failure
from utgen_tb.dram.model import UNSTEADY
from utgen_tb.host.unit import wait
from utgen_tb.tools.dut import Dut

_ONE_TOKEN = Settings(token_limit=1, step_limit=1)
_EARLY = 16  # A mishap falls within the first of so many parts of a request.
_LONGEST_BURST = 256  # beats, in AXI4


class _Mishaps(Bench):
    def coast(self) -> None:
        self.dut.coast_limit.value = min(JOB["patience"], 8 * JOB["brief_cycles"] + 20_000)

    def send_doomed_request(self) -> None:
        """A new one each time, so that what it leaves behind cannot pass for the next one's work."""
        self.source.send_nowait(self.beats(self.draw_input(1)))

    async def fail(self, fault: Fault, burst: int, response: int) -> None:
        failing = self.dut.memory_failing_read if fault is Fault.READ else self.dut.memory_failing_write
        await self.reset()  # The memory counts bursts from there.
        failing.value = burst
        self.dut.memory_failure.value = response
        self.coast()
        self.send_doomed_request()
        await expect_failure(self, fault)
        failing.value = 0

    async def abort(self, cycle: int) -> None:
        """At the first cycle from `cycle` on in which memory owes an answer."""
        self.dut.coast_limit.value = cycle
        self.send_doomed_request()
        await RisingEdge(self.dut.overdue)
        self.dut.coast_limit.value = 0
        await wait(self.dut)
        if not self.dut.memory_owes.value:
            await RisingEdge(self.dut.memory_owes)
        await self.host.write(registers.ABORT, registers.NOW.mask)
        self.coast()
        await expect_failure(self, Fault.NONE)

    async def recover(self) -> None:
        await self.exchange(self.request(self.draw_input(1)))
        assert Fault(await self.host.read(registers.FAULT)) is Fault.NONE, "The fault stands"


@contextmanager
def _naming(mishap: str) -> Iterator[None]:
    try:
        yield
    except AssertionError as failure:
        raise AssertionError(f"with {mishap}, on a memory that stalls: {failure}") from None


@cocotb.test()
async def mishaps(dut: Dut) -> None:
    """After each, a whole token must be right in every tensor."""
    bench = await _Mishaps.begin(dut, _ONE_TOKEN)
    dut.memory_latency.value = UNSTEADY.latency
    dut.memory_stalls.value = UNSTEADY.stalls

    def early(total: int) -> int:
        return bench.random.randint(1, total // _EARLY + 1)

    with _naming("a bus error on a write"):
        await bench.fail(Fault.WRITE, bench.random.randint(1, 2), DECERR)
        await bench.recover()
    fewest_bursts = int(dut.memory_beats_read.value) // _LONGEST_BURST
    with _naming("a bus error on a read"):
        await bench.fail(Fault.READ, early(fewest_bursts), SLVERR)
        await bench.recover()
    with _naming("an abort"):
        await bench.abort(early(bench.cycles))
        await bench.recover()
