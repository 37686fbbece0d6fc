"""Another tile, row and bank in every cycle."""

import random
from typing import Any

import cocotb

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_tb.units.ports import any_size
from utgen_tb.units.registry import PICKER_LATENCY, start


@cocotb.test()
async def row_picker_gives_one_group_of_a_row_and_its_scale(dut: Any) -> None:
    unit, design = await start(dut, "row_picker")
    geometry, rows = design.geometry, design.geometry.rows
    cycles: list[dict[str, Any]] = [
        {
            "weights": [[any_size(WEIGHT_BITS) for _ in range(geometry.columns)] for _ in range(rows)],
            "row": random.randrange(rows),
            "bank": random.randrange(geometry.banks),
            "scales": [any_size(OPERAND_BITS) for _ in range(rows)],
        }
        for _ in range(80)
    ]
    trace = await unit.play(cycles)
    for asked, now, outputs in zip(cycles, cycles[PICKER_LATENCY:], trace[PICKER_LATENCY:], strict=False):
        row, low = asked["row"], asked["bank"] * rows
        assert outputs.picked == asked["weights"][row][low : low + rows]
        assert outputs.row_scales == [now["scales"][row]] * rows
