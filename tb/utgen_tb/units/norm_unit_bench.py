"""Vectors back to back, against `numbers.Moments`."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import ACTIVATION_BITS, EPSILON_BITS, MANTISSA_FRACTION
from utgen_hdl.compiler.design import Design
from utgen_tb.units.ports import Inputs, Ports, any_size
from utgen_tb.units.rack import start
from utgen_tb.units.stimulus import groups


async def _normalize(unit: Ports, design: Design, vectors: list[tuple[Any, int]]) -> list[Any]:
    """Each vector comes with its epsilon. Gives them as the unit's scalars would normalize them."""
    latency = design.timing.norm_latency(centred=design.moments.centred)
    cycles: list[Inputs] = []
    changes = {}
    for vector, epsilon in vectors:
        for inputs in groups(vector, design.geometry.rows):
            group = inputs.get("group_payload")
            cycles.append(
                (group and {**inputs, "group_payload": group | group["tag"] | {"epsilon": epsilon}}) or {}
            )
        mean, factor = design.moments(np.array(vector), epsilon)
        root = {name: part.item() for name, part in factor._asdict().items()}
        changes[len(cycles) - 1 + latency] = {"offset": mean.item(), "factor": root}

    trace, held = await unit.play(cycles, latency + 3), None
    for cycle in range(min(changes), len(trace)):
        held = changes.get(cycle, held)
        assert trace[cycle].scalar == held, f"cycle {cycle}"

    def apply(vector: Any, scalar: Any) -> Any:
        root = scalar["factor"]["mantissa"] / 2 ** (MANTISSA_FRACTION + scalar["factor"]["exponent"])
        return (np.array(vector) - scalar["offset"]) * root * design.moments.gain

    return [apply(vector, trace[cycle].scalar) for (vector, _), cycle in zip(vectors, changes, strict=True)]


@cocotb.test()
async def norm_unit_measures_any_vector(dut: Any) -> None:
    unit, design = await start(dut, "norm_unit")

    def draw() -> tuple[list[int], int]:
        bits = random.randint(1, ACTIVATION_BITS - 1)
        centre = random.choice([0, any_size(ACTIVATION_BITS - 1)])
        vector = [centre + any_size(bits) for _ in range(design.model.width)]
        return vector, random.getrandbits(random.choice([0, 8, EPSILON_BITS]))

    await _normalize(unit, design, [draw() for _ in range(60)])


@cocotb.test()
async def norm_unit_copes_with_any_scale_and_with_extremes(dut: Any) -> None:
    unit, design = await start(dut, "norm_unit")
    ramps = [[scale * x for x in (1, 2, 3, 4)] for scale in (16, 256, 4096)]
    patterns = [*ramps, [-32768, 32767], [0], [-32768], [32767], [1234]]
    rows = await _normalize(unit, design, [(np.resize(each, design.model.width), 0) for each in patterns])
    centred = design.moments.centred
    ramp: list[float] = [-1.342, -0.447, 0.447, 1.342] if centred else [0.365, 0.730, 1.095, 1.461]
    constants: list[list[float]] = [[0]] * 4 if centred else [[0], [-1], [1], [1]]
    for row, expected in zip(rows, [ramp, ramp, ramp, [-1.0, 1.0], *constants], strict=True):
        assert np.abs(row - np.resize(expected, len(row))).max() < 2e-3
