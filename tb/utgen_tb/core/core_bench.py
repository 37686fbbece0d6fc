"""The cocotb tests that `verify` runs on a whole core. `check_core` gives them their job."""

from dataclasses import asdict

import cocotb
from cocotb.triggers import Timer

from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN
from utgen_hdl.perf.estimate import Workload
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE, LATENCY
from utgen_hdl.rtl.ports import Refusal
from utgen_tb.core.driver import ANSWER, JOB, MODEL, Bench, Request
from utgen_tb.host.unit import PERIOD_NS, wait
from utgen_tb.tools.dut import Dut
from utgen_tb.tools.job import report_progress, write_answer

# The tests of the streams need many requests and not long ones.
BRIEF = Settings(token_limit=3)
_WINDING_DOWN = 32  # cycles, for a few control instructions
_LOADING = 30_000  # cycles, for a general core's program


@cocotb.test()
async def replies(dut: Dut) -> None:
    """Every input, with no stalls from outside, so that its cycles count."""
    bench = await Bench.begin(dut, Settings(**JOB["settings"]))
    bench.coast()
    found = []
    cycles = []
    workloads = []
    try:
        for request in bench.every_request():
            await bench.exchange(request)
            if JOB["slots"] > 1:  # Its program goes on to the end of the pass, which could delay the next.
                await wait(dut, _WINDING_DOWN)
            assert request.expectation is not None
            workloads.append(asdict(Workload.of(request.expectation.reply)))
            found.append(asdict(bench.reply) | {"saturations": request.expectation.reply.saturations})
            cycles.append(bench.cycles)
            await bench.note_split()
            report_progress(len(found), len(JOB["inputs"]))
    finally:
        ANSWER.update(replies=found, cycles=cycles, workloads=workloads)
        write_answer(ANSWER)


@cocotb.test()
async def punctuality(dut: Dut) -> None:
    """The first input takes the cycles that were predicted. A core that hangs is not waited for long."""
    bench = await Bench.begin(dut, Settings())
    predicted = JOB["predicted_cycles"]
    if JOB["window_bytes"]:
        dut.memory_latency.value, dut.memory_stalls.value = LATENCY, 0
    dut.coast_limit.value = 2 * predicted + _LOADING * JOB["is_general"]
    for _ in range(1 + JOB["is_general"]):  # The first loads the program.
        await wait(dut, _WINDING_DOWN)
        await bench.exchange(bench.request(JOB["inputs"][0]))
    error = CYCLE_TOLERANCE * bench.cycles if JOB["window_bytes"] else 0
    assert abs(bench.cycles - predicted) <= error, f"It took {bench.cycles} cycles, and not {predicted}"


@cocotb.test()
async def stalls(dut: Dut) -> None:
    """Requests back to back, with gaps on the input, and the output held for longer than a token takes."""
    bench = await Bench.begin(dut, BRIEF)
    cocotb.start_soon(bench.pause_at_random(bench.source, 20))
    held = cocotb.start_soon(bench.pause_at_random(bench.sink, 1000))
    await bench.exchange(bench.short_request(), bench.short_request())

    held.cancel()
    bench.sink.pause = True
    exchange = cocotb.start_soon(bench.exchange(bench.short_request()))
    await Timer((JOB["brief_cycles"] + 1000) * PERIOD_NS, "ns")
    bench.sink.pause = False
    await exchange


@cocotb.test()
async def refusals(dut: Dut) -> None:
    """Each bad request gets the error beat and its cause, and the next request is unharmed."""
    bench = await Bench.begin(dut, Settings(token_limit=1))
    vector = JOB["position_beats"]
    longest = (MODEL.options.encoder or MODEL.options.decoder).max_length
    bad = [(Refusal.TOO_LONG, bench.blank_beats(longest + extra)) for extra in (1, longest + 3)]
    if vector > 1:
        bad += [(Refusal.PARTIAL_VECTOR, bench.blank_beats(1)[:-1])]
    if MODEL.options.speech:  # No frames; ids in their place; and a language that is no id.
        bad += [(Refusal.PARTIAL_VECTOR, beats) for beats in (bench.blank_beats(0), [0, 0])]
        bad += [(Refusal.UNKNOWN_ID, bench.beats([MODEL.source_vocabulary, *[0] * vector]))]
    elif not JOB["host_encoder"] and MODEL.source_vocabulary < 1 << len(dut.s_axis_tdata):
        bad += [
            (Refusal.UNKNOWN_ID, [MODEL.source_vocabulary]),
            *(
                (Refusal.UNKNOWN_ID, [1 << bit, 0])
                for bit in range(MODEL.source_vocabulary.bit_length(), len(dut.s_axis_tdata))
            ),
        ]
    for cause, beats in bad:
        await bench.expect_refusal(cause, beats)
    await bench.exchange(*(Request(beats) for _, beats in bad), bench.short_request())


@cocotb.test()
async def resets(dut: Dut) -> None:
    """A reset in the middle of a request, of its work or of a stalled reply leaves nothing behind."""
    bench = await Bench.begin(dut, BRIEF)
    for cycles, stalled in [
        (3, False),
        (bench.random.randrange(JOB["brief_cycles"]), False),
        (JOB["brief_cycles"], True),
    ]:
        bench.sink.pause = stalled
        bench.source.send_nowait(bench.short_request().beats)
        await Timer((cycles + 1) * PERIOD_NS, "ns")
        await bench.reset()
        bench.sink.pause = False
        await bench.exchange(bench.short_request())


@cocotb.test()
async def settings(dut: Dut) -> None:
    """Sampling, a step limit and a threshold, each as the integer model has it."""
    bench = await Bench.begin(dut, BRIEF)
    draw = bench.random
    steps = MODEL.options.decoder.max_steps
    for changes in (
        {"inverse_temperature": draw.choice([40, 128, 256, 700]), "seed": draw.getrandbits(32)},
        {"step_limit": draw.randint(1, max(1, steps - 1)), "threshold": draw.randrange(CERTAIN + 1)},
    ):
        await bench.apply(Settings(BRIEF.token_limit, **changes))
        await bench.exchange(bench.short_request())
