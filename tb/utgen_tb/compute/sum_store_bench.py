"""Sums that are come back to at every distance, with gaps between."""

import random
from typing import Any

import cocotb

from utgen_hdl.rtl.compute.sum_store import SumStore
from utgen_tb.units.ports import any_size
from utgen_tb.units.registry import RAM_DEPTH, SUM_BITS, start


@cocotb.test()
async def sum_store_gives_the_last_update(dut: Any) -> None:
    unit, design = await start(dut, "sum_store", adding=0)
    beats = [(random.randrange(RAM_DEPTH), random.random() < 0.8) for _ in range(200)]
    asked = [{"address": address, "adding": adding} for address, adding in beats]
    await unit.play(asked[: SumStore.latency])
    kept: dict[int, list[int]] = {}
    for (address, adding), coming in zip(beats, asked[SumStore.latency :], strict=False):
        updated = [any_size(SUM_BITS) for _ in range(design.geometry.rows)]
        outputs = await unit.cycle(**coming, updated=updated)
        assert address not in kept or outputs.so_far == kept[address]
        kept |= {address: updated} if adding else {}
