"""What is held of a conversation whose positions finish out of order."""

from typing import Any

import cocotb

from utgen_tb.units.registry import POSITIONS, start

_PULSES = ("forget", "storing", "starting", "claimed", "chosen", "last", "admitting", "unfinished")


@cocotb.test()
async def keeper_counts_only_complete_positions(dut: Any) -> None:
    unit, _ = await start(dut, "keeper", **dict.fromkeys(_PULSES, 0), kept=[0, 0, 0], cursors=[0, 0, 0])

    async def after(**given: int) -> list[int]:
        *_, outputs = await unit.play([given], 2 * POSITIONS + 2)
        return list(outputs.held)

    assert await after(forget=1, starting=0b111) == [0, 0, 0]
    unit.held |= {"cursors": [2, 5, 0], "owners": [1, 0, 1], "positions": [4, 1, 3], "unfinished": 0b101}
    assert await after() == [0, 0, 0], "Nothing is sure until a token is chosen."
    assert await after(chosen=0b011) == [2, 3, 0]
    unit.held["unfinished"] = 0b001
    await after()
    assert await after(chosen=0b010) == [2, 4, 0]
    unit.held["kept"] = [1, 0, 0]
    assert await after(storing=0b001) == [1, 4, 0]
    assert await after(forget=1) == [0, 0, 0]
