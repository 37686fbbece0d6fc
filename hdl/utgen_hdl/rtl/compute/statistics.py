"""The units that watch results go by, and the choice of which finding an instruction uses."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Scalar
from utgen_hdl.rtl.compute.attention_engine import AttentionEngine
from utgen_hdl.rtl.compute.norm_unit import NormUnit
from utgen_hdl.rtl.compute.peak_unit import PeakUnit
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_hdl.rtl.layouts import EXPONENT, FACTOR, counter, enumerated, result, scalar
from utgen_hdl.rtl.pipeline import broadcast, flow, register
from utgen_hdl.rtl.ports import Ports
from utgen_hdl.rtl.slots import (
    slot_port,
)


class Statistics(wiring.Component):
    """`scalar` is the offset and the factor of that `kind` for `head` and `slot`, in the same cycle.

    `epsilon` comes with them too, for a norm that is to measure the group's result. With dynamic numbers,
    `exponent` is the last that was watched, and `peak` is the scale of `head`.
    """

    latency = 0

    result: Ports
    kind: Signal
    head: Signal
    epsilon: Signal
    step_weight: Signal
    inverse_temperature: Ports
    exponent: Signal
    scalar: Ports
    peak: Signal

    def __init__(self, config: Config, heads: int) -> None:
        rows, bits = config.geometry.rows, config.formats.activation_bits
        self._kinds, self._spare_bits = (
            {work.scalar for work in config.work},
            config.formats.spare_bits,
        )
        self._slots = slots = config.slots
        self._norm_unit = NormUnit(rows, heads, bits, config.moments, slots, by_head=config.head_norm)
        self._attention_engine = AttentionEngine(
            rows, heads, bits, max(config.max_length, config.vocabulary), slots
        )
        self._peak_unit = PeakUnit(rows, heads, bits, slots) if config.formats.dynamic else None
        super().__init__(
            {
                "result": In(flow(result(rows, heads, bits, slots))),
                "kind": In(enumerated(Scalar)),
                "head": In(counter(heads)),
                **slot_port(slots),
                "epsilon": In(numbers.EPSILON_BITS),
                "step_weight": In(PROBABILITY_BITS),
                "inverse_temperature": In(FACTOR),
                "scalar": Out(scalar(bits)),
                **({"exponent": In(EXPONENT), "peak": Out(numbers.OPERAND_BITS)} if self._peak_unit else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        norm, attention, peak = self._norm_unit, self._attention_engine, self._peak_unit
        for name, unit in {"norm_unit": norm, "attention_engine": attention, "peak_unit": peak}.items():
            if unit is not None:
                m.submodules[name] = unit
                broadcast(m, self.result, unit.group)
                m.d.comb += [
                    getattr(unit, port).eq(getattr(self, port)) for port in ("head", *slot_port(self._slots))
                ]

        offset, factor, epsilon = (
            self.scalar.offset,
            self.scalar.factor,
            register(m, self.epsilon, "fetched_epsilon"),
        )
        step_weight = self.step_weight.shift_left(numbers.MANTISSA_FRACTION - numbers.PROBABILITY_FRACTION)
        choices = {
            Scalar.NORM: [offset.eq(norm.scalar.offset), factor.eq(norm.scalar.factor)],
            Scalar.ROOT: [factor.eq(norm.scalar.factor)],
            Scalar.STEP_WEIGHT: [factor.mantissa.eq(step_weight)],
            Scalar.MAXIMUM: [offset.eq(attention.maximum)],
            Scalar.RECIPROCAL: [factor.eq(attention.reciprocal)],
            Scalar.TEMPERATURE: [offset.eq(attention.maximum), factor.eq(self.inverse_temperature)],
        }
        if peak is not None:
            choices |= {
                Scalar.NARROW: [factor.exponent.eq(self.exponent)],
                Scalar.RESTORE: [factor.exponent.eq(self._spare_bits - self.exponent)],
                Scalar.PEAK: [factor.eq(peak.reciprocal)],
            }
            # It is added to squares that have dropped those bits. By now, another slot may be asking.
            epsilon >>= register(m, self.exponent, "fetched_exponent", int(self._slots.several)).shift_left(1)
            m.d.comb += self.peak.eq(peak.scale)
        m.d.comb += norm.epsilon.eq(register(m, epsilon, "late_epsilon", VectorStage.latency - 1))
        m.d.comb += factor.mantissa.eq(int(numbers.ONE.mantissa))
        with m.Switch(self.kind):
            for kind in sorted(self._kinds - {Scalar.ONE}):
                with m.Case(kind):
                    m.d.comb += choices[kind]
        return m
