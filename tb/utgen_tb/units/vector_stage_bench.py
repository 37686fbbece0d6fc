"""A different operation in every cycle, against `Operation.finish`."""

import random
from dataclasses import dataclass
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.numbers import ACTIVATION_BITS, PASS_GUARD, Factor
from utgen_golden.operations import CLIPS_BY_DESIGN, Operation, Role
from utgen_hdl.compiler.timing import VECTOR_LATENCY, VECTOR_SUMS
from utgen_hdl.datapath.matrix_engine import sum_bits
from utgen_tb.units.ports import Ports, any_size
from utgen_tb.units.rack import LONGEST, start


@dataclass
class _Group:
    """An operand that is None is not used, so its port gets rubbish."""

    operation: Operation
    mask: int
    factor: Factor = numbers.ONE
    offset: int = 0
    source: Any = None
    sums: Any = None
    bias: Any = None
    residual: Any = None

    def inputs(self) -> dict[str, Any]:
        operation = self.operation
        operands = {"product": self.sums, "source": self.source, "scale": operation.scale}
        operands |= {"bias": self.bias, "residual": self.residual}
        options = {name: operand is not None for name, operand in operands.items()} | {
            "relu": operation.relu,
            "cached": operation.is_cached,
            "exponential": operation.role == Role.EXPONENTIAL,
            "counted": operation.role not in CLIPS_BY_DESIGN,
        }
        return {
            "options": options,
            "mask": self.mask,
            "shift": operation.shift,
            "scalar": {"offset": self.offset, "factor": self.factor._asdict()},
            "source": self.source,
            "scales": operation.scale,
            "biases": self.bias,
            "residual": self.residual,
        }

    def expected(self) -> tuple[list[int], int]:
        rows = np.arange(self.operation.size)
        wide = np.zeros_like(rows)
        if self.sums is not None:
            wide = self.sums << numbers.PRODUCT_GUARD
        elif self.source is not None:
            wide = self.source - self.offset << PASS_GUARD
        addend = sum(each for each in (self.bias, self.residual) if each is not None)
        values, saturated = self.operation.finish(wide, self.factor, addend)
        kept = self.mask >> rows & 1
        return (values * kept).tolist(), int((saturated * kept << rows).sum())


def _draw(rows: int) -> _Group:
    def vector(bits: int = ACTIVATION_BITS, chance: float = 0.5) -> Any:
        return np.array([any_size(bits) for _ in range(rows)]) if random.random() < chance else None

    mask = random.choice([(1 << rows) - 1, random.getrandbits(rows)])
    role = random.choice([Role.PLAIN, Role.PLAIN, Role.KEY, Role.DISTRIBUTION, Role.EXPONENTIAL])
    if role == Role.EXPONENTIAL:
        scores = vector(chance=1)
        return _Group(Operation("", "", rows, role), mask, offset=scores.max(), source=scores)
    shift = random.choice([any_size(numbers.SHIFT_BITS), *random.sample(range(24), 3)])
    mantissa = random.choice([numbers.ONE.mantissa, random.getrandbits(numbers.MANTISSA_FRACTION)])
    exponent = random.choice([0, random.randrange(8), random.randrange(32)])
    return _Group(
        Operation("", "", rows, role, shift=shift, scale=vector(chance=0.7), relu=random.random() < 0.3),
        mask,
        Factor(np.array(mantissa), np.array(exponent)),
        any_size(ACTIVATION_BITS),
        source=vector(chance=0.9),
        sums=vector(sum_bits(LONGEST)),
        bias=vector(),
        residual=vector(),
    )


async def _finish(unit: Ports, groups: list[_Group]) -> list[list[int]]:
    cycles = [group.inputs() for group in groups] + [{} for _ in range(VECTOR_LATENCY)]
    for cycle, group in enumerate(groups):
        cycles[cycle + VECTOR_SUMS]["sums"] = group.sums
    trace = (await unit.play(cycles))[VECTOR_LATENCY:]
    for group, outputs in zip(groups, trace, strict=True):
        assert (outputs.results, outputs.saturated) == group.expected(), group
    return [outputs.results for outputs in trace]


@cocotb.test()
async def vector_stage_finishes_any_operation(dut: Any) -> None:
    unit, design = await start(dut, "vector_stage")
    await _finish(unit, [_draw(design.geometry.rows) for _ in range(500)])


@cocotb.test()
async def vector_stage_sees_an_overflow_in_any_bit_at_any_shift(dut: Any) -> None:
    """Random sums overflow in many bits at once, and so hide a bit that the check has missed."""
    unit, design = await start(dut, "vector_stage")
    rows, bits = design.geometry.rows, sum_bits(LONGEST) + numbers.PRODUCT_GUARD
    groups = [
        _Group(
            Operation("", "", rows, Role.PLAIN, shift=shift),
            (1 << rows) - 1,
            sums=np.full(rows, 1 << bit - numbers.PRODUCT_GUARD),
        )
        for shift in range(bits - numbers.MULTIPLIER_BITS)
        for bit in range(shift + numbers.MULTIPLIER_BITS - 2, bits - 1)
    ]
    await _finish(unit, groups)


@cocotb.test()
async def vector_stage_rounds_halves_up_and_saturates(dut: Any) -> None:
    unit, design = await start(dut, "vector_stage")
    rows = design.geometry.rows

    def scaled(x: int, scale: float = 1, shift: int = 0, role: Role = Role.PLAIN) -> _Group:
        scales = np.full(rows, round(scale * numbers.UNIT_SCALE))
        operation = Operation("", "", rows, role, shift=PASS_GUARD + shift, scale=scales)
        return _Group(operation, (1 << rows) - 1, source=np.full(rows, x))

    halves = {1: 1, -1: 0, 3: 2, -3: -1}
    cases = [
        *((scaled(x, shift=1), y) for x, y in halves.items()),
        *((scaled(x, scale=0.5), y) for x, y in halves.items()),
        *((scaled(x, role=Role.VALUE), y) for x, y in {127: 127, 128: 127, -128: -128, -129: -128}.items()),
        (scaled(-32768), -32768),
        (scaled(-32768, scale=-1), 32767),
        (scaled(-32768, scale=-2, shift=-PASS_GUARD), 32767),
    ]
    assert await _finish(unit, [group for group, _ in cases]) == [[y] * rows for _, y in cases]
