"""The cocotb tests of what can go wrong with external memory. No fault may harm the next request."""

from dataclasses import astuple
from pathlib import Path

import cocotb

from utgen_golden.model.settings import Settings
from utgen_hdl.memory_port import PAGE_BYTES
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.axi_lite import SLVERR
from utgen_hdl.rtl.host.registers import BASE_HIGH, BASE_LOW
from utgen_hdl.rtl.ports import Fault
from utgen_tb.core import bins
from utgen_tb.core.driver import JOB, Bench, in_time
from utgen_tb.dram.model import IMAGE_FILE
from utgen_tb.host.unit import wait
from utgen_tb.tools.dut import Dut

DECERR = 0b11
_BRIEF = Settings(token_limit=1, step_limit=1)


async def expect_failure(bench: Bench, fault: Fault) -> None:
    """The request that is under way gives no token."""
    reply = await bench.receive()
    assert reply is not None, "The core hangs"
    assert reply.steps == [0], f"The reply was {reply} and not the error beat"
    assert not bench.dut.memory_owes.value, "The reply ended before the bursts had"
    assert Fault(await bench.host.read(registers.FAULT)) is fault
    await bench.read_log()
    bench.hit(bins.fault(fault))


async def expect_recovery(bench: Bench) -> None:
    await bench.exchange(bench.short_request())
    assert Fault(await bench.host.read(registers.FAULT)) is Fault.NONE


@cocotb.test()
async def timings(dut: Dut) -> None:
    """A memory that is quicker than the datapath fills every ring, and a slow one every queue of orders."""
    bench = await Bench.begin(dut, Settings(token_limit=2))
    dut.coast_limit.value = 5 * JOB["patience"]
    for latency, stalls in ((1, 0), (150, 0), (1, 170)):
        dut.memory_latency.value = latency
        dut.memory_stalls.value = stalls
        await bench.exchange(bench.short_request())

    # Writes pile up only if reads go on meanwhile, and a long input has the most to write.
    dut.memory_latency.value = 1
    dut.memory_stalls.value = 0
    dut.memory_write_lag.value = 1000
    await bench.exchange(bench.request(max(JOB["inputs"], key=len)))


@cocotb.test()
async def waits(dut: Dut) -> None:
    """A slower memory or host adds to its own count, and the computing stays the same."""
    bench = await Bench.begin(dut, _BRIEF)
    request, splits = bench.short_request(), []
    dut.memory_stalls.value = 0
    await bench.exchange(request)  # For this one, a general core loads its program too.
    for latency, delay in ((10, 0), (100, 0), (10, 500)):
        dut.memory_latency.value = latency
        bench.sink.pause = bool(delay)
        exchange = cocotb.start_soon(bench.exchange(request))
        if delay:
            await dut.m_axis_tvalid.rising_edge
            await wait(dut, delay)
            bench.sink.pause = False
        await exchange
        memory, computing, host = astuple(await bench.host.split())
        splits.append((memory, computing))
        assert delay <= host <= delay + 4, f"The host took {delay} cycles, and {host} were counted"
    (quick, computing), (slow, computing_slowly), _ = splits
    assert slow > 2 * quick > 0
    hidden = 0.03 if JOB["is_general"] else 0.01  # It works on while it reads its header.
    assert -hidden < (computing_slowly - computing) / (slow - quick) < 0.01, splits


@cocotb.test()
async def bus_errors(dut: Dut) -> None:
    bench = await Bench.begin(dut, _BRIEF)
    for fault, failure in (
        (Fault.READ, SLVERR),
        (Fault.READ, DECERR),
        (Fault.WRITE, SLVERR),
        (Fault.WRITE, DECERR),
    ):
        await bench.reset()
        failing = dut.memory_failing_read if fault is Fault.READ else dut.memory_failing_write
        failing.value = bench.random.randint(1, 8 if fault is Fault.READ else 2)
        dut.memory_failure.value = failure
        bench.source.send_nowait(bench.short_request().beats)
        await expect_failure(bench, fault)
        await expect_recovery(bench)
        failing.value = 0


@cocotb.test()
async def wrong_images(dut: Dut) -> None:
    """None, another core's, and one whose copying was cut short."""
    bench = await Bench.begin(dut, _BRIEF)
    image = Path(IMAGE_FILE).read_bytes()
    other = (int.from_bytes(image[:4], "little") ^ 1 << bench.random.randrange(32)).to_bytes(4, "little")
    for wrong in (bytes(len(image)), other + image[4:], image[:-1] + bytes([image[-1] ^ 1])):
        await bench.fill_memory(wrong)
        bench.source.send_nowait(bench.short_request().beats)
        await expect_failure(bench, Fault.IMAGE)
    await bench.fill_memory(image)
    await expect_recovery(bench)


@cocotb.test()
async def refused_image(dut: Dut) -> None:
    """For a job whose own image is damaged."""
    bench = await Bench.begin(dut, _BRIEF)
    bench.source.send_nowait(bench.short_request().beats)
    await expect_failure(bench, Fault.IMAGE)


@cocotb.test()
async def aborts(dut: Dut) -> None:
    """With reads in flight, and inside a write."""
    bench = await Bench.begin(dut, _BRIEF)
    for sign in (dut.memory_owes, dut.memory_beats_read, *[dut.memory_beats_written] * 3):
        bench.source.send_nowait(bench.short_request().beats)
        await in_time(sign.value_change, "it left memory alone")
        await wait(dut, bench.random.randint(1, 20))
        await bench.host.write(registers.ABORT, registers.NOW.mask)
        await expect_failure(bench, Fault.NONE)
        await expect_recovery(bench)


@cocotb.test()
async def bases(dut: Dut) -> None:
    """Only a base that the port can reach is taken, and a window may not wrap past the last address."""
    bench = await Bench.begin(dut, _BRIEF)
    bits = JOB["address_bits"]
    host = bench.host
    before = JOB["memory"]["base"]
    for bit in range(64):
        register = (BASE_LOW, BASE_HIGH)[bit // 32]
        word = 1 << bit % 32
        allowed = 1 << bit >= PAGE_BYTES and bit < bits
        assert await host.try_write(register.offset, word) == allowed, f"Bit {bit} of the base"
        assert not allowed or await host.read(register) == word

    highest = (1 << bits) - JOB["window_bytes"]
    wrapping = [(1 << bits) - PAGE_BYTES] if JOB["window_bytes"] > 2 * PAGE_BYTES else []
    for base in (highest, *wrapping, before):
        dut.memory_base.value = base
        await host.write(BASE_LOW, base % (1 << 32))
        await host.write(BASE_HIGH, base >> 32)
        if base > highest:
            bench.source.send_nowait(bench.short_request().beats)
            await expect_failure(bench, Fault.ADDRESS)
        else:
            await expect_recovery(bench)
