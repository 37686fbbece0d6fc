"""A FIFO that fills, drains and runs at full rate."""

import random
from typing import Any

import cocotb

from utgen_tb.units.registry import FIFO_DEPTH, FIFO_HELD, start


@cocotb.test()
async def fifo_pointers_free_a_place_only_when_its_word_has_been_read(dut: Any) -> None:
    unit, _ = await start(dut, "fifo_pointers", reserve=0, fill=0, take=0)
    await unit.cycle()
    reserved, filled, takes = 0, 0, [False] * FIFO_HELD
    for reserving, filling, taking in [(1, 1, 0), (0.5, 0.5, 0.5), (1, 1, 0.2), (1, 0.2, 1), (1, 1, 1)]:
        for _ in range(4 * FIFO_DEPTH):
            has_room, stocked = reserved - sum(takes[:-FIFO_HELD]) < FIFO_DEPTH, filled > sum(takes)
            reserve = has_room and random.random() < reserving
            fill = filled < reserved and random.random() < filling
            take = stocked and random.random() < taking
            outputs = await unit.cycle(reserve=reserve, fill=fill, take=take)
            assert (outputs.has_room, outputs.stocked) == (has_room, stocked)
            assert (outputs.newest, outputs.oldest) == (filled % FIFO_DEPTH, sum(takes) % FIFO_DEPTH)
            reserved, filled, takes = reserved + reserve, filled + fill, [*takes, take]
