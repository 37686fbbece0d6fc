"""Replies whose tokens come mixed up, against a receiver that stalls."""

import random
from typing import Any

import cocotb

from utgen_tb.units.registry import POSITIONS, SLOTS, start


def _reply() -> list[dict[str, int]]:
    length = random.randint(1, POSITIONS)
    return [
        {"token": random.getrandbits(8), "probability": random.getrandbits(16), "steps": count}
        | {"last": count == length}
        for count in range(1, length + 1)
    ]


@cocotb.test()
async def reorder_buffer_gives_whole_replies_in_order(dut: Any) -> None:
    unit, _ = await start(dut, "reorder_buffer", open=0, reply_ready=0)
    await unit.cycle()
    for taking in (1, 0.5, 0.1) * 4:
        unsent = [_reply() for _ in range(SLOTS)]
        order = random.sample(range(SLOTS), SLOTS)
        await unit.play([{"arrived_valid": 1, "arrived_payload": request} for request in order], 2)
        due = [(request, beat) for request in order for beat in unsent[request]]
        is_open, stalled = [True] * SLOTS, False
        for _ in range(100 * SLOTS * POSITIONS):
            given: dict[str, Any] = {"reply_ready": random.random() < taking}
            request = random.randrange(SLOTS)
            if unsent[request]:
                given |= {f"tokens_{request}_valid": 1, f"tokens_{request}_payload": unsent[request].pop(0)}
            elif random.random() < 0.2:
                is_open[request] = False
            outputs = await unit.cycle(**given, open=sum(bit << at for at, bit in enumerate(is_open)))
            assert outputs.reply_valid or not stalled
            stalled, (oldest, beat) = outputs.reply_valid and not given["reply_ready"], due[0]
            taken = outputs.reply_valid and not stalled
            assert outputs.replied == (taken and beat["last"]) << oldest
            if outputs.reply_valid:
                assert (outputs.oldest, outputs.reply_payload) == (oldest, beat)
                assert not (beat["last"] and is_open[oldest])
            if not (due := due[taken:]):
                break
        assert not due
