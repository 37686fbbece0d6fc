"""Vectors back to back, against `numbers.Moments`."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import EPSILON_BITS, MANTISSA_FRACTION, OPERAND_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Watch
from utgen_tb.units.findings import Findings, as_fields
from utgen_tb.units.ports import Ports, any_size
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import groups, other_than, with_first


async def _normalize(unit: Ports, design: Design, vectors: list[tuple[Any, int]]) -> list[Any]:
    """Each vector has a row for each head, and comes with its epsilon. Gives the rows as normalized."""
    rows, heads = design.geometry.rows, design.model.options.heads
    findings, measured = Findings(heads), {}
    unit.held["keeps_mean"] = 0
    was_whole = False
    for vector, epsilon in vectors:
        for head, x in enumerate(np.array(vector)):
            watch = Watch.MOMENTS | other_than(Watch.MOMENTS)
            findings.cycles += with_first(groups(x, rows, watch, head, len(vector)), epsilon=epsilon)
            mean, factor = design.config.moments(x, epsilon)
            served = [head] if len(vector) > 1 else range(heads)
            scalar = {"offset": mean.item(), "factor": as_fields(factor)}
            measured[findings.expect(design.timing.moments, served, scalar=scalar)] = x
            if was_whole and len(vector) > 1:
                findings.forget(design.timing.moments, range(1, heads), "scalar")
            was_whole = len(vector) == 1
        findings.cycles += groups([32767] * random.choice([0, rows]), rows, other_than(Watch.MOMENTS))

    def apply(x: Any, scalar: Any) -> Any:
        root = scalar["factor"]["mantissa"] / 2 ** (MANTISSA_FRACTION + scalar["factor"]["exponent"])
        return (x - scalar["offset"]) * root * design.config.moments.gain

    trace = await findings.check(unit)
    return [apply(x, trace[cycle].scalar) for cycle, x in measured.items()]


@cocotb.test()
async def norm_unit_measures_any_vector(dut: Any) -> None:
    unit, design = await start(dut, "norm_unit")
    options, width = design.model.options, design.model.width
    shapes = [(1, width), *[(options.heads, options.head_size or width // options.heads)] * options.head_norm]

    def head(size: int) -> list[int]:
        bits, centre = random.randint(1, OPERAND_BITS - 1), random.choice([0, any_size(OPERAND_BITS - 1)])
        return [centre + any_size(bits) for _ in range(size)]

    vectors = [
        ([head(size) for _ in range(heads)], random.getrandbits(random.choice([0, 8, EPSILON_BITS])))
        for heads, size in random.choices(shapes, k=60)
    ]
    await _normalize(unit, design, vectors)


@cocotb.test()
async def norm_unit_copes_with_any_scale_and_with_extremes(dut: Any) -> None:
    unit, design = await start(dut, "norm_unit")
    ramps = [[scale * x for x in (1, 2, 3, 4)] for scale in (16, 256, 4096)]
    patterns = [*ramps, [-32768, 32767], [0], [-32768], [32767], [1234]]
    rows = await _normalize(
        unit, design, [([np.resize(pattern, design.model.width)], 0) for pattern in patterns]
    )
    centred = design.config.moments.centred
    ramp: list[float] = [-1.342, -0.447, 0.447, 1.342] if centred else [0.365, 0.730, 1.095, 1.461]
    constants: list[list[float]] = [[0]] * 4 if centred else [[0], [-1], [1], [1]]
    for row, expected in zip(rows, [ramp, ramp, ramp, [-1.0, 1.0], *constants], strict=True):
        assert np.abs(row - np.resize(expected, len(row))).max() < 2e-3
