"""The cocotb tests of requests that share a core's slots."""

import cocotb
from cocotb.triggers import Timer

from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN
from utgen_hdl.rtl.host import registers
from utgen_tb.core.core_bench import BRIEF
from utgen_tb.core.driver import ANSWER, JOB, MODEL, Bench, Request
from utgen_tb.host.unit import PERIOD_NS, wait
from utgen_tb.tools.dut import Dut
from utgen_tb.tools.job import report_progress, write_answer


@cocotb.test()
async def queued(dut: Dut) -> None:
    """Every input back to back, with no stalls from outside, so that their cycles count."""
    bench = await Bench.begin(dut, Settings(**JOB["settings"]))
    bench.coast()
    requests = list(bench.every_request())
    beginnings = []
    for request in requests:
        bench.source.send_nowait(request.beats)
    for request in requests:
        await bench.expect(request)
        beginnings.append(bench.log.began)
        report_progress(len(beginnings), len(requests))
    ANSWER["queued_cycles"] = bench.log.ended + 1 - beginnings[0]
    await bench.note_split()
    write_answer(ANSWER)


@cocotb.test()
async def crowds(dut: Dut) -> None:
    """Requests overlap that differ in their settings, among refusals, while both streams stall."""
    bench = await Bench.begin(dut, BRIEF)
    draw = bench.random
    requests = list[Request]()
    cocotb.start_soon(bench.pause_at_random(bench.source, 20))
    cocotb.start_soon(bench.pause_at_random(bench.sink, 300))
    for _ in range(JOB["requests"] + 3):
        await bench.apply(
            Settings(
                draw.randint(1, BRIEF.token_limit),
                draw.randint(0, MODEL.options.decoder.max_steps),
                draw.choice([None, draw.randrange(CERTAIN + 1)]),
                draw.choice([0, 256]),
                draw.getrandbits(32),
            )
        )
        requests.append(bench.short_request() if draw.random() < 0.8 else bench.long_request())
        bench.source.send_nowait(requests[-1].beats)
        await bench.taken()
    for request in requests:
        await bench.expect(request)
    last = requests[-1]
    assert await bench.host.read(registers.REQUESTS) == len(requests)
    assert await bench.host.read(registers.BEATS) == len(last.beats)
    assert await bench.host.read(registers.TOKENS) == (
        len(last.expectation.reply.tokens) if last.expectation else 0
    )


@cocotb.test()
async def crowded_aborts(dut: Dut) -> None:
    """An abort ends every reply that is owed, and leaves nothing behind."""
    bench = await Bench.begin(dut, BRIEF)
    for cycles in (1, bench.random.randrange(1, JOB["brief_cycles"])):
        requests = [bench.short_request() for _ in range(JOB["requests"])]
        for request in requests:
            bench.source.send_nowait(request.beats)
        await bench.taken()
        await Timer(cycles * PERIOD_NS, "ns")
        await bench.host.write(registers.ABORT, registers.NOW.mask)
        for request in requests:
            reply = await bench.receive()
            _ = await bench.read_log()
            assert reply is not None, "A reply that was owed never came"
            assert request.expectation is not None
            whole = request.expectation.reply.tokens
            tokens = reply.tokens if reply.steps[-1] else reply.tokens[:-1]
            assert tokens == (whole if reply.steps[-1] else whole[: len(tokens)]), (
                f"{reply} is not part of {whole}"
            )
        await wait(dut, 10)
        assert bench.sink.empty(), "There were more replies than requests"
        await bench.exchange(bench.short_request(), bench.short_request())
