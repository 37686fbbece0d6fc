"""A ring that fills, drains and runs at full rate."""

import random
from typing import Any

import cocotb

from utgen_tb.units.registry import RING_DEPTH, RING_HELD, start


@cocotb.test()
async def ring_frees_a_place_only_when_its_word_has_been_read(dut: Any) -> None:
    unit, _ = await start(dut, "ring", reserve=0, fill=0, take=0)
    await unit.cycle()
    reserved, filled, takes = 0, 0, [False] * RING_HELD
    for reserving, filling, taking in [(1, 1, 0), (0.5, 0.5, 0.5), (1, 1, 0.2), (1, 0.2, 1), (1, 1, 1)]:
        for _ in range(4 * RING_DEPTH):
            has_room, stocked = reserved - sum(takes[:-RING_HELD]) < RING_DEPTH, filled > sum(takes)
            reserve = has_room and random.random() < reserving
            fill = filled < reserved and random.random() < filling
            take = stocked and random.random() < taking
            outputs = await unit.cycle(reserve=reserve, fill=fill, take=take)
            assert (outputs.has_room, outputs.stocked) == (has_room, stocked)
            assert (outputs.newest, outputs.oldest) == (filled % RING_DEPTH, sum(takes) % RING_DEPTH)
            reserved, filled, takes = reserved + reserve, filled + fill, [*takes, take]
