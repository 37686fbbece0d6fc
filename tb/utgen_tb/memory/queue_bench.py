"""A queue that fills, drains and runs at full rate."""

import random
from collections import deque
from typing import Any

import cocotb

from utgen_hdl.rtl.memory.queue import Queue
from utgen_tb.units.registry import QUEUE_BITS, QUEUE_DEPTH, start


@cocotb.test()
async def queue_keeps_every_word_in_order(dut: Any) -> None:
    unit, _ = await start(dut, "queue")
    held, fullest, stalled = deque[int](), 0, False
    for offering, taking in [(1, 0), (0.5, 0.5), (0.2, 1), (1, 0.3), (1, 1), (0, 1)]:
        for _ in range(4 * QUEUE_DEPTH):
            valid, ready = random.random() < offering, random.random() < taking
            word = random.getrandbits(QUEUE_BITS)
            outputs = await unit.cycle(entering_valid=valid, entering_payload=word, leaving_ready=ready)
            assert outputs.leaving_valid or not stalled
            if outputs.leaving_valid:
                assert outputs.leaving_payload == (held.popleft() if ready else held[0])
            if valid and outputs.entering_ready:
                held.append(word)
            fullest, stalled = max(fullest, len(held)), outputs.leaving_valid and not ready
    assert not held
    assert fullest >= QUEUE_DEPTH - 1


@cocotb.test()
async def queue_passes_a_word_every_cycle(dut: Any) -> None:
    unit, _ = await start(dut, "queue", leaving_ready=1)
    await unit.cycle()
    words = [random.getrandbits(QUEUE_BITS) for _ in range(3 * QUEUE_DEPTH)]
    trace = await unit.play(
        [{"entering_valid": 1, "entering_payload": word} for word in words], Queue.latency
    )
    assert [each.leaving_valid for each in trace] == [0] * Queue.latency + [1] * len(words)
    assert [each.leaving_payload for each in trace[Queue.latency :]] == words
