"""A FIFO that fills, drains and runs at full rate."""

import random
from collections import deque
from typing import Any

import cocotb

from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_tb.units.registry import FIFO_BITS, FIFO_DEPTH, start


@cocotb.test()
async def fifo_keeps_every_word_in_order(dut: Any) -> None:
    unit, _ = await start(dut, "fifo")
    held, fullest, stalled = deque[int](), 0, False
    for offering, taking in [(1, 0), (0.5, 0.5), (0.2, 1), (1, 0.3), (1, 1), (0, 1)]:
        for _ in range(4 * FIFO_DEPTH):
            valid, ready = random.random() < offering, random.random() < taking
            word = random.getrandbits(FIFO_BITS)
            outputs = await unit.cycle(w_stream_valid=valid, w_stream_payload=word, r_stream_ready=ready)
            assert outputs.r_stream_valid or not stalled
            if outputs.r_stream_valid:
                assert outputs.r_stream_payload == (held.popleft() if ready else held[0])
            if valid and outputs.w_stream_ready:
                held.append(word)
            fullest, stalled = max(fullest, len(held)), outputs.r_stream_valid and not ready
    assert not held
    assert fullest >= FIFO_DEPTH - 1


@cocotb.test()
async def fifo_passes_a_word_every_cycle(dut: Any) -> None:
    unit, _ = await start(dut, "fifo", r_stream_ready=1)
    await unit.cycle()
    words = [random.getrandbits(FIFO_BITS) for _ in range(3 * FIFO_DEPTH)]
    trace = await unit.play([{"w_stream_valid": 1, "w_stream_payload": word} for word in words], Fifo.latency)
    assert [outputs.r_stream_valid for outputs in trace] == [0] * Fifo.latency + [1] * len(words)
    assert [outputs.r_stream_payload for outputs in trace[Fifo.latency :]] == words
