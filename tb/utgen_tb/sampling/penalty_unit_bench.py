"""The marks and the scales, made afresh for one request after another."""

import random
from typing import Any

import cocotb

from utgen_golden.numbers import penalty_scales
from utgen_hdl.isa.timing import marking_cycles
from utgen_tb.units.registry import start


@cocotb.test()
async def penalty_unit_marks_the_ids_and_divides(dut: Any) -> None:
    unit, design = await start(dut, "penalty_unit", wanted=0)
    size, rows, options = design.model.vocabulary, design.geometry.rows, design.model.options
    for penalty in (1, 2048, 2049, 8191, 32767, 65535, *random.sample(range(2049, 32768), 4)):
        ids = random.choices(range(size), k=random.randint(1, design.max_length))
        unit.held |= {"penalty": penalty, "count": len(ids)}
        outputs = await unit.wait(3)
        for _ in range(marking_cycles(size, len(ids)) + 1):
            assert not outputs.done
            outputs = await unit.cycle(wanted=1, id=[*ids, None][outputs.index])
        assert (outputs.done, outputs.if_negative, outputs.if_positive) == (1, *penalty_scales(penalty))

        coming = [{"coming_valid": 1, "coming_payload": low == 0} for low in range(0, size, rows)]
        trace = (await unit.play(coming, 1))[1:]
        seen = {id_ for id_ in range(size) if trace[id_ // rows].seen >> id_ % rows & 1}
        assert seen == {*ids, *([options.decoder.start] if options.encoder else [])}
