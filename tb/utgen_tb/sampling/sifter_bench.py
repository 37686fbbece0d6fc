"""The search for each cutoff, by bisection and by a histogram. The bench makes the passes over the logits."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.numbers import SHARE_FRACTION
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Watch
from utgen_hdl.isa.timing import SWEEP_CYCLES, histogram_period, sifter_latency
from utgen_tb.units.ports import Outputs, Ports, any_size, extremes
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import groups


async def _search(unit: Ports, design: Design, logits: Any, top_p: int) -> Outputs:
    """The logits go by, and then again for as long as the sifter wants."""
    rows, (least, _) = design.geometry.rows, extremes(design.model.formats.activation_bits)
    powers = numbers.fine_exponential(logits, numbers.draw_bits(len(logits)))
    unit.held["target"] = target = powers.sum() * top_p >> SHARE_FRACTION
    left = np.ones(len(logits), bool)
    while True:
        in_groups = iter(np.pad(powers * left, (0, -len(logits) % rows)).reshape(-1, rows).tolist())
        for inputs in groups(np.where(left, logits, least).tolist(), rows, Watch.SIFT):
            await unit.play([], histogram_period(rows) - 1)
            await unit.cycle(**inputs, powers=next(in_groups) if inputs else None)
        outputs = await unit.wait(sifter_latency(rows))
        if outputs.sweeping:
            outputs = await unit.wait(SWEEP_CYCLES + 2)
            assert not outputs.sweeping
        if not outputs.sifting:
            return outputs
        left = -logits <= (outputs.cutoff if outputs.cutting else numbers.NO_CUTOFF)
        unit.held["heavy"] = powers[left].sum() > target


async def _find_cutoffs(unit: Ports, design: Design, choices: list[int]) -> None:
    """Each of the `choices` has a bit for top-k, top-p and min-p."""
    size = design.model.vocabulary
    for wanted in choices:
        logits = np.array([any_size(11) for _ in range(size)])
        logits -= logits.max()
        top_k, top_p, min_p = (
            random.randint(1, most) if wanted >> bit & 1 else 0
            for bit, most in enumerate((size + 1, 0xFFFF, 0xFFFF >> random.randrange(16)))
        )
        unit.held |= {"top_k": top_k, "top_p": top_p > 0, "min_p": min_p}
        [counted], [weighed] = numbers.top_k_cutoff(logits, top_k), numbers.top_p_cutoff(logits, top_p)
        for cutoff in (counted, min(weighed, numbers.min_p_cutoff(min_p))):
            found = await _search(unit, design, logits, top_p)
            assert (found.cutoff if found.cutting else numbers.NO_CUTOFF) == cutoff, (logits, unit.held)
            await unit.wait(SHARE_FRACTION)  # as the least of an instruction's latency


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def sifter_finds_each_cutoff(dut: Any) -> None:
    await _find_cutoffs(*await start(dut, "sifter", heavy=0), [*range(8)])


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def histogram_finds_each_cutoff(dut: Any) -> None:
    await _find_cutoffs(*await start(dut, "histogram_sifter", heavy=0), [3, 4])


@cocotb.test()
async def sifter_has_every_logarithm(dut: Any) -> None:
    unit, design = await start(dut, "sifter", top_k=0, top_p=0)
    logits = np.zeros(design.geometry.rows, int)
    for index in range(1 << numbers.LOGARITHM_BITS):
        unit.held["min_p"] = min_p = (1 << numbers.LOGARITHM_BITS | index) << 6
        await _search(unit, design, logits, 0)
        await unit.wait(2)
        assert (await _search(unit, design, logits, 0)).cutoff == numbers.min_p_cutoff(min_p)
