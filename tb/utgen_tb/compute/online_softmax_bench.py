"""Each head's maximum and reciprocal, among groups that are none of the unit's business."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.passes.scales import LOGIT_SCALE
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Watch
from utgen_tb.units.findings import Findings, as_fields
from utgen_tb.units.ports import Ports, any_size, extremes
from utgen_tb.units.registry import LONGEST, start
from utgen_tb.units.stimulus import groups, other_than

_OURS = Watch.MAXIMUM | Watch.SUM


async def _softmax(unit: Ports, design: Design, rows: list[list[int]]) -> list[Any]:
    """Gives each row's softmax by the unit's reciprocal, having checked both outputs in every cycle."""
    timing, size, heads = design.timing, design.geometry.rows, design.model.options.heads
    _, most = extremes(design.model.formats.activation_bits)
    findings, powers_by_cycle = Findings(heads), {}
    for scores in rows:
        head = random.randrange(heads)
        powers, _ = numbers.saturate(
            numbers.exponential(np.array(scores) - max(scores)), numbers.OPERAND_BITS
        )
        findings.cycles += groups(scores, size, Watch.MAXIMUM | other_than(_OURS), head)
        findings.expect(timing.maximum, [head], maximum=max(scores))
        findings.cycles += groups([most] * random.randint(0, size), size, other_than(_OURS), head)
        findings.cycles += groups(powers.tolist(), size, Watch.SUM | other_than(_OURS), head)
        reciprocal = as_fields(numbers.reciprocal(powers.sum()))
        powers_by_cycle[findings.expect(timing.reciprocal, [head], reciprocal=reciprocal)] = powers

    trace = await findings.check(unit)
    factors = [trace[cycle].reciprocal for cycle in powers_by_cycle]
    return [
        powers * factor["mantissa"] / 2 ** (numbers.MANTISSA_FRACTION + factor["exponent"])
        for powers, factor in zip(powers_by_cycle.values(), factors, strict=True)
    ]


@cocotb.test()
async def online_softmax_finds_maxima_and_reciprocals(dut: Any) -> None:
    unit, design = await start(dut, "online_softmax")
    most_bits = design.model.formats.activation_bits - 1

    def draw() -> list[int]:
        centre, bits = any_size(most_bits), random.randint(1, most_bits)
        return [centre + any_size(bits) for _ in range(random.randint(1, 11))]

    for shares in await _softmax(unit, design, [draw() for _ in range(40)]):
        assert abs(shares.sum() - 1) <= 1e-3


@cocotb.test()
async def online_softmax_copes_with_awkward_rows(dut: Any) -> None:
    unit, design = await start(dut, "online_softmax")
    least, most = extremes(design.model.formats.activation_bits)
    cases: list[tuple[list[int], list[float]]] = [
        ([0, 0, round(-1 / LOGIT_SCALE)], [0.422, 0.422, 0.155]),
        ([least, most, least], [0, 1, 0]),
        ([least] * 5, [0.2] * 5),
        ([-7], [1]),
        ([most] * LONGEST, [1 / LONGEST] * LONGEST),
    ]
    found = await _softmax(unit, design, [row for row, _ in cases])
    for shares, (_, expected) in zip(found, cases, strict=True):
        assert np.allclose(shares, expected, rtol=4e-3, atol=0)
