"""Sign-off's test of what a processor adds: requests through the registers, the interrupt, and aborts."""

import cocotb
from cocotb.handle import LogicObject
from cocotb.triggers import RisingEdge

from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.registers import ABORT, ACTIVITY, INTERRUPT, INTERRUPT_ENABLE, REQUEST
from utgen_tb.core.driver import JOB, Bench, in_time
from utgen_tb.core.scoreboard import reply_of
from utgen_tb.host.unit import wait
from utgen_tb.tools.dut import Dut

_ERROR_BEAT = reply_of([0], [0])
_RACES = 8


@cocotb.test()
async def processor(dut: Dut) -> None:
    if not JOB["has_irq"]:
        return
    bench = await Bench.begin(dut, Settings(token_limit=2))
    dut.flush.value = 1
    for part in (_request_by_registers, _abort_while_working, _abort_a_stalled_reply, _abort_inside_a_packet):
        await part(bench)
        await bench.read_log()
        await bench.exchange(bench.short_request())
    await bench.apply(Settings(1, step_limit=1))
    winners = {await _race_the_stream(bench, delay) for delay in range(_RACES)}
    assert winners == {"registers", "stream"}, "No race was close"


async def _request_by_registers(bench: Bench) -> None:
    """Of several beats, where the core takes them, since only the last has a register of its own."""
    dut = bench.dut
    host = bench.host
    request = bench.request(cut(bench.model.options, max(JOB["inputs"], key=len), 2))
    assert request.expectation is not None
    await host.write(INTERRUPT_ENABLE, 1)
    assert not await host.try_write(REQUEST.offset, 0, size=2), "That was not a whole word"
    assert await host.try_write_request(request.beats), "The request was not taken"
    assert not await host.try_write(REQUEST.offset, 0), "A request began while busy"
    await _rises(dut.irq)
    request.expectation.check_trace((await bench.read_log())[0])
    request.expectation.check_trace_was_whole(drops_tails=JOB["slots"] > 1)
    assert await host.read(registers.TOKENS) == len(request.expectation.reply.tokens)
    assert await host.read(registers.BEATS) == len(request.beats)
    assert bench.sink.empty(), "The reply came out on the stream too"

    for register, word, raised in (
        (INTERRUPT, 0, 1),
        (INTERRUPT_ENABLE, 0, 0),
        (INTERRUPT_ENABLE, 1, 1),
        (INTERRUPT, 1, 0),
    ):
        await host.write(register, word)
        assert await host.read(register) == (word if register is INTERRUPT_ENABLE else raised)
        assert dut.irq.value == raised, f"After {word} was written to {register.name}"


async def _race_the_stream(bench: Bench, delay: int) -> str:
    """A request comes each way at nearly one time. The stream's may have to wait, but is not harmed."""
    written = bench.short_request()
    streamed = bench.short_request()
    await bench.host.write(INTERRUPT, 1)
    writing = cocotb.start_soon(bench.host.try_write_request(written.beats))
    await wait(bench.dut, delay)
    bench.source.send_nowait(streamed.beats)
    if taken := await writing:
        await _rises(bench.dut.irq)
    await bench.expect(streamed)
    return "registers" if taken else "stream"


async def _rises(signal: LogicObject) -> None:
    await in_time(RisingEdge(signal), f"{signal._name} did not rise")


async def _abort_while_working(bench: Bench) -> None:
    bench.source.send_nowait(bench.short_request().beats)
    await bench.taken()
    await bench.host.write(ABORT, registers.CUT.mask)
    assert await bench.host.read(ACTIVITY) & registers.ABORTING.mask == 0, "An abort began unasked"
    await bench.host.write(ABORT, registers.NOW.mask)
    assert await bench.receive() == _ERROR_BEAT


async def _abort_a_stalled_reply(bench: Bench) -> None:
    host = bench.host
    request = bench.short_request()
    assert request.expectation is not None
    bench.sink.pause = True
    bench.source.send_nowait(request.beats)
    await _rises(bench.dut.m_axis_tvalid)
    await host.write(ABORT, registers.NOW.mask)
    await wait(bench.dut, 20)
    waiting = registers.OFFERING.mask | registers.ABORTING.mask
    assert await host.read(ACTIVITY) & waiting == waiting
    bench.sink.pause = False
    reply = await bench.receive()
    steps = request.expectation.reply.steps
    assert reply is not None and reply.steps == [steps[0], 0][: len(steps)]
    await wait(bench.dut, 10)
    assert await host.read(registers.STATUS) == registers.LOADED.mask
    assert await host.read(registers.TOKENS) == await host.read(registers.STEPS) == 0


async def _abort_inside_a_packet(bench: Bench) -> None:
    bench.source.send_nowait([0] * 40)
    await bench.host.write(ABORT, registers.NOW.mask)
    assert await bench.receive() == _ERROR_BEAT
    assert bench.source.idle(), "The reply came before the packet's end"
    assert await bench.host.status(registers.REFUSAL) == 0
