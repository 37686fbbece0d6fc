"""The board's top, through its pins alone. The job lists what is typed and what must then be shown."""

from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.queue import Queue
from cocotb.triggers import FallingEdge, Timer, with_timeout

from utgen_hdl.rtl.board.ulx3s import BAUD, CLOCK_HZ
from utgen_tb.tools.job import read_job

BIT_NS = round(1e9 / BAUD)
PATIENCE_MS = 20


async def _type(dut: Any, keys: bytes, bit_ns: int) -> None:
    for key in keys:
        for bit in (0, *(key >> place & 1 for place in range(8)), 1):
            dut.serial_in.value = bit
            await Timer(bit_ns, "ns")


async def _watch(dut: Any, screen: Queue[int]) -> None:
    while True:
        await FallingEdge(dut.serial_out)
        await Timer(BIT_NS // 2, "ns")
        bits = []
        for _ in range(9):
            await Timer(BIT_NS, "ns")
            bits.append(int(dut.serial_out.value))
        assert bits.pop(), "A frame has no stop bit"
        screen.put_nowait(sum(bit << place for place, bit in enumerate(bits)))


async def _pulse(signal: Any, level: int, nanoseconds: int) -> None:
    signal.value = level
    await Timer(nanoseconds, "ns")
    signal.value = not level
    await Timer(2 * BIT_NS, "ns")


@cocotb.test()
async def typed_lines_get_their_replies(dut: Any) -> None:
    dut.button.value, dut.serial_in.value = 0, 1
    Clock(dut.clk, 10**9 // CLOCK_HZ, "ns", impl="gpi").start(start_high=False)
    await Timer(BIT_NS, "ns")
    screen: Queue[int] = Queue()
    cocotb.start_soon(_watch(dut, screen))
    await _pulse(dut.serial_in, 0, BIT_NS // 4)  # a glitch

    for index, exchange in enumerate(read_job()):
        # The other end's clock is 2% fast and slow by turns.
        await _type(dut, exchange["typed"].encode(), round(BIT_NS * (0.98, 1.02)[index % 2]))
        shown = b""
        for wanted in exchange["shown"].encode():
            shown += bytes([await with_timeout(screen.get(), PATIENCE_MS, "ms")])
            assert shown[-1] == wanted, f"The screen shows {shown!r}, and not {exchange['shown']!r}"
        if exchange.get("then_reset"):
            await _pulse(dut.button, 1, BIT_NS)
    await Timer(20 * BIT_NS, "ns")
    assert screen.empty(), "The screen shows more than it should"
    assert dut.led.value == 1
