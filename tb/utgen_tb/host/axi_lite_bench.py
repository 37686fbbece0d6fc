"""The AXI4-Lite slave, with the bench as a device that answers only at the last moment."""

import random
from typing import Any

import cocotb
from cocotb.triggers import FallingEdge, gather

from utgen_hdl.rtl.host.axi_lite import READ_LATENCY, WRITE_LATENCY
from utgen_hdl.rtl.host.registers import ADDRESS_BITS
from utgen_tb.host.processor import Host
from utgen_tb.host.unit import stalls, start, wait

HANDSHAKES = ("bus_awready", "bus_wready", "bus_bvalid", "bus_arready", "bus_rvalid")


def _contents(address: int) -> int | None:
    return None if address % 3 == 0 else address * 0x9E3779B1 % 2**32


async def _take_writes(dut: Any, taken: list[tuple[int, int, int]]) -> None:
    pending: list[tuple[int, int, int]] = []
    while True:
        await FallingEdge(dut.clk)
        if dut.write_pending.value:
            pending.append(
                (int(dut.write_address.value), int(dut.write_data.value), int(dut.write_strobes.value))
            )
        dut.write_accepted.value = len(pending) > WRITE_LATENCY and _contents(pending[0][0]) is not None
        if dut.write_commit.value:
            assert pending == pending[:1] * (WRITE_LATENCY + 1), "A write did not stand still"
            taken.append(pending[0])
            pending = []


async def _answer_reads(dut: Any) -> None:
    pipeline = [0] * READ_LATENCY
    while True:
        await FallingEdge(dut.clk)
        pipeline.append(int(dut.read_address.value))
        word = _contents(pipeline.pop(0))
        dut.read_data.value, dut.read_mapped.value = word or 0, word is not None


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def every_transfer_is_made_once_in_any_order_of_channels(dut: Any) -> None:
    host = Host(dut, "bus")
    await start(dut, "write_stalled", "write_accepted", "read_data", "read_mapped")
    for channel in host.channels:
        channel.set_pause_generator(stalls())
    taken: list[tuple[int, int, int]] = []
    cocotb.start_soon(_take_writes(dut, taken))
    cocotb.start_soon(_answer_reads(dut))

    addresses = [random.getrandbits(ADDRESS_BITS - 2) for _ in range(40)]
    lanes = [sorted(random.sample(range(5), 2)) for _ in addresses]
    writes = [
        (a, low, high, random.getrandbits(8 * (high - low)))
        for a, (low, high) in zip(addresses, lanes, strict=True)
    ]
    answers = await gather(
        *(host.try_write(4 * address + low, word, high - low) for address, low, high, word in writes),
        *(host.try_read(4 * address) for address in addresses),
    )
    expected = [_contents(address) for address in addresses]
    assert list(answers) == [word is not None for word in expected] + expected
    assert taken == [(address, word << 8 * low, 2**high - 2**low) for address, low, high, word in writes]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_reset_at_any_cycle_drops_the_transfer(dut: Any) -> None:
    offers = ("bus_awvalid", "bus_wvalid", "bus_arvalid")
    await start(
        dut, *offers, "bus_bready", "bus_rready", "bus_awaddr", "bus_araddr", "bus_wdata", "bus_wstrb"
    )
    for delay in range(1, READ_LATENCY + 4):
        for name in offers:
            getattr(dut, name).value = 1
        await wait(dut, delay)
        dut.rst.value = 1
        for _ in range(4):
            await wait(dut)
            assert not any(getattr(dut, name).value for name in HANDSHAKES), "An output is high in reset"
        for name in ("rst", *offers):
            getattr(dut, name).value = 0
        for _ in range(READ_LATENCY + 2):
            await wait(dut)
            assert not (dut.bus_bvalid.value or dut.bus_rvalid.value or dut.write_commit.value)
