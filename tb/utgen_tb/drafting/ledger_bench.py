"""A guess's saturations count only once it is confirmed."""

from typing import Any

import cocotb

from utgen_tb.units.registry import start


@cocotb.test()
async def ledger_counts_only_what_stands(dut: Any) -> None:
    unit, _ = await start(dut, "ledger", saturated=0, harmful=0, tentative=0, admitting=0, confirmed=0)

    async def counted(*cycles: dict[str, int]) -> tuple[int, int]:
        _, *trace = await unit.play(cycles, 1)
        return sum(each.saturations for each in trace), sum(each.harmed for each in trace)

    right, wrong = ({"tentative": 1, "slot": slot, "saturated": 1} for slot in (1, 2))
    assert await counted({"admitting": 0b111}, {"saturated": 1, "harmful": 1}) == (1, 1)
    assert await counted(right, wrong | {"harmful": 1}, right) == (0, 0)
    assert await counted({"confirmed": 0b010}) == (2, 0)
    assert await counted({"admitting": 0b100}, wrong, {"confirmed": 0b100}) == (1, 0)
    assert await counted({"admitting": 0b010}, right | {"harmful": 1}, {"confirmed": 0b010}) == (1, 1)
