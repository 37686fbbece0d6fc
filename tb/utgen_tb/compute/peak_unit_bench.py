"""Heads of every size back to back, against `numbers.peak_scale`."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_hdl.isa.codes import Watch
from utgen_tb.units.findings import Findings, as_fields
from utgen_tb.units.ports import any_size, extremes, with_peak
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import groups, other_than

_BITS = numbers.DYNAMIC.activation_bits


@cocotb.test()
async def peak_unit_finds_each_heads_scale(dut: Any) -> None:
    unit, design = await start(dut, "peak_unit")
    rows, heads = design.geometry.rows, design.model.options.heads
    peaks = [peak for bits in range(1, _BITS + 1) for peak in (*extremes(bits), any_size(_BITS))]
    findings = Findings(heads)
    for peak in random.sample(peaks, len(peaks)):
        x, head = with_peak(peak, random.randint(1, 2 * rows + 1)), random.randrange(heads)
        scale = numbers.peak_scale(np.array(x))
        findings.cycles += groups(x, rows, Watch.PEAK | other_than(Watch.PEAK), head, heads)
        reciprocal = as_fields(numbers.reciprocal(scale))
        findings.expect(design.timing.peak, [head], scale=scale.item(), reciprocal=reciprocal)
        findings.cycles += groups(
            [any_size(_BITS)] * random.randint(0, 1), rows, other_than(Watch.PEAK), head
        )
    await findings.check(unit)
