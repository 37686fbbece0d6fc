"""A different operation in every cycle, against `integer.finish`."""

import random
from dataclasses import dataclass, replace
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.saturation import is_harmful
from utgen_golden.integer.vector_stage import vector_stage
from utgen_golden.ir.fused import Fused, Rounding
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Kind, Value
from utgen_golden.numbers import OPERAND_BITS, VECTOR_GUARD, Factor
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.geometry import sum_bits
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_tb.units.ports import Ports, any_size, extremes
from utgen_tb.units.registry import DRAW_BITS, GATE, LONGEST, start


@dataclass
class _Group:
    """An operand that is None is not used, so its port gets rubbish."""

    kind: Kind = Kind.OWN
    function: Function = Function.NONE
    shift: int = VECTOR_GUARD
    mask: int = -1
    factor: Factor = numbers.ONE
    offset: int = 0
    source: Any = None
    swapped: bool = False
    lifted: bool = False
    sums: Any = None
    scale: Any = None
    multiplier: Any = None  # in the place of both the scale and the residual
    bias: Any = None
    residual: Any = None
    dropped: Any = None

    def inputs(self) -> dict[str, Any]:
        operands = {"product": self.sums, "source": self.source, "scale": self.scale}
        operands |= {"multiplied": self.multiplier, "bias": self.bias, "residual": self.residual}
        options = {
            **{name: operand is not None for name, operand in operands.items()},
            **{function.name.lower(): self.function is function for function in Function if function},
            "swapped": self.swapped,
            "lifted": self.lifted,
            "penalised": False,
            "cut": False,
            "operand": self.kind.bits(numbers.DYNAMIC) == OPERAND_BITS,
            "byte": self.kind is Kind.CACHED,
            "counted": not self.kind.clips_by_design,
        }
        return {
            "options": options,
            "mask": self.mask,
            "shift": self.shift,
            "scalar": {"offset": self.offset, "factor": self.factor._asdict()},
            "source": self.source,
            "scales": self.scale,
            "biases": self.bias,
            "residual": self.residual if self.multiplier is None else self.multiplier,
        }

    def expected(self, design: Design) -> dict[str, Any]:
        formats, rows = design.model.formats, np.arange(design.geometry.rows)
        wide = np.zeros_like(rows)
        if self.sums is not None:
            wide = self.sums << formats.product_guard
        elif self.source is not None:
            wide = (
                self.source[rows ^ self.swapped] - self.offset
                << VECTOR_GUARD + self.lifted * formats.spare_bits
            )
        operation = Fused(
            Value("", len(rows), self.kind), function=self.function, rounding=Rounding(self.shift)
        )
        scale = self.scale if self.multiplier is None else self.multiplier
        addend = sum((term for term in (self.bias, self.residual) if term is not None), np.array(0))
        values, saturated, unclipped = vector_stage(
            operation, wide, self.factor, scale, addend, formats, GATE, self.dropped
        )
        kept = self.mask >> rows & 1
        outputs = {"results": (values * kept).tolist(), "saturated": int((saturated * kept << rows).sum())}
        _, overflowed = numbers.narrow(wide, self.shift + self.factor.exponent, formats.narrow_bits)
        harmed = saturated
        if self.kind is Kind.CACHED:
            harmed = saturated & (overflowed | is_harmful(operation, unclipped, None))
        outputs["harmed"] = int((harmed * kept << rows).sum())
        if self.function is Function.EXPONENTIAL:
            outputs["powers"] = (
                numbers.fine_exponential(self.source - self.offset, DRAW_BITS) * kept
            ).tolist()
        return outputs


def _draw(design: Design) -> _Group:
    rows, formats = design.geometry.rows, design.model.formats

    def vector(bits: int = formats.activation_bits, chance: float = 0.5) -> Any:
        return np.array([any_size(bits) for _ in range(rows)]) if random.random() < chance else None

    mask = random.choice([-1, random.getrandbits(rows)])
    function = random.choices(list(Function), weights=[5, 2, 2, 1])[0]
    if function is Function.EXPONENTIAL:
        scores = vector(random.choice([12, formats.activation_bits]), chance=1)
        return _Group(Kind.PROBABILITY, function, mask=mask, offset=scores.max(), source=scores)
    kind = (
        Kind.GATE
        if function is Function.GATE
        else random.choice([Kind.OWN, Kind.OWN, Kind.CACHED, Kind.NARROW])
    )
    mantissa = random.choice([numbers.ONE.mantissa, random.getrandbits(numbers.MANTISSA_FRACTION)])
    exponent = random.choice([0, random.randrange(8), random.randrange(32)])
    lifted, multiplier = formats.dynamic and random.random() < 0.2, vector(OPERAND_BITS, chance=0.2)
    source_bits = OPERAND_BITS if lifted else formats.activation_bits
    return _Group(
        kind,
        function,
        random.choice([any_size(numbers.SHIFT_BITS), *random.sample(range(24 + formats.spare_bits), 3)]),
        mask,
        Factor(np.array(mantissa), np.array(exponent)),
        any_size(source_bits),
        source=vector(source_bits, chance=0.9),
        swapped=rows > 1 and random.random() < 0.2,
        lifted=lifted,
        sums=vector(sum_bits(LONGEST)),
        scale=vector(OPERAND_BITS, chance=0.7 * (multiplier is None)),
        multiplier=multiplier,
        bias=vector(),
        residual=vector(chance=0.5 * (multiplier is None)),
    )


async def _finish(unit: Ports, design: Design, groups: list[_Group]) -> list[list[int]]:
    cycles = [group.inputs() for group in groups] + [{} for _ in range(VectorStage.latency)]
    for cycle, group in enumerate(groups):
        cycles[cycle + VectorStage.sums_late]["sums"] = group.sums
    trace = (await unit.play(cycles))[VectorStage.latency :]
    for group, outputs in zip(groups, trace, strict=True):
        expected = group.expected(design)
        assert {port: getattr(outputs, port) for port in expected} == expected, group
    return [outputs.results for outputs in trace]


@cocotb.test()
async def vector_stage_finishes_any_operation(dut: Any) -> None:
    unit, design = await start(dut, "vector_stage")
    await _finish(unit, design, [_draw(design) for _ in range(600)])


@cocotb.test()
async def vector_stage_sees_an_overflow_in_any_bit_at_any_shift(dut: Any) -> None:
    """Random sums overflow in many bits at once, and so hide a bit that the check has missed."""
    unit, design = await start(dut, "vector_stage")
    formats = design.model.formats
    bits = sum_bits(LONGEST) + formats.product_guard
    groups = [
        _Group(shift=shift, sums=np.full(design.geometry.rows, 1 << bit - formats.product_guard))
        for shift in range(bits - formats.narrow_bits)
        for bit in range(shift + formats.narrow_bits - 2, bits - 1)
    ]
    await _finish(unit, design, groups)


@cocotb.test()
async def vector_stage_penalises_bans_and_cuts(dut: Any) -> None:
    unit, design = await start(dut, "vector_stage")
    rows = design.geometry.rows
    for _ in range(30):
        logits, bans = (np.array([any_size(bits) for _ in range(rows)]) for bits in (12, OPERAND_BITS))
        seen, occasion = random.getrandbits(rows), random.randrange(numbers.OCCASIONS)
        if_negative, if_positive = numbers.penalty_scales(random.randrange(2049, 1 << 15))
        cutoff = max(logits.max() - random.choice(logits) - random.getrandbits(1), 0)
        unit.held["shaping"] = {"seen": seen, "if_negative": if_negative, "if_positive": if_positive}
        unit.held["shaping"] |= {"occasion": occasion, "cutting": 1, "cutoff": cutoff}

        is_seen = seen >> np.arange(rows) & 1
        scale = np.where(is_seen, np.where(logits < 0, if_negative, if_positive), numbers.NO_PENALTY)
        penalised = _Group(shift=VECTOR_GUARD - 1, source=logits, scale=scale)
        centred = _Group(source=logits, offset=logits.max())
        for group, option, scales, dropped in (
            (penalised, "penalised", bans, bans >> occasion & 1),
            (centred, "cut", None, logits.max() - logits > cutoff),
        ):
            inputs = group.inputs()
            inputs["scales"] = scales
            inputs["options"][option] = True
            *_, outputs = await unit.play([inputs], VectorStage.latency)
            assert outputs.results == replace(group, dropped=dropped).expected(design)["results"]


@cocotb.test()
async def vector_stage_rounds_halves_up_and_saturates(dut: Any) -> None:
    unit, design = await start(dut, "vector_stage")
    rows, (least, most) = design.geometry.rows, extremes(design.model.formats.activation_bits)

    def scaled(x: int, scale: float = 1, shift: int = 0, kind: Kind = Kind.OWN) -> _Group:
        scales = np.full(rows, round(scale * numbers.UNIT_SCALE))
        return _Group(kind, shift=VECTOR_GUARD + shift, source=np.full(rows, x), scale=scales)

    halves = {1: 1, -1: 0, 3: 2, -3: -1}
    cases = [
        *((scaled(x, shift=1), y) for x, y in halves.items()),
        *((scaled(x, scale=0.5), y) for x, y in halves.items()),
        *((scaled(x, kind=Kind.CACHED), y) for x, y in {127: 127, 128: 127, -128: -128, -129: -128}.items()),
        *((scaled(x, shift=-1, kind=Kind.NARROW), y) for x, y in {16384: 32767, -16385: -32768}.items()),
        (scaled(least), least),
        (scaled(least, scale=-1), most),
        (scaled(least, scale=-2, shift=-VECTOR_GUARD), most),
    ]
    assert await _finish(unit, design, [group for group, _ in cases]) == [[y] * rows for _, y in cases]
