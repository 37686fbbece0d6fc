"""The norm unit, and the choice of which finding an instruction uses."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.isa.codes import Scalar
from utgen_hdl.isa.timing import VECTOR_STAGE_LATENCY
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.norm_unit import NormUnit
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.layouts import EXPONENT, FACTOR, counter, result, scalar
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, register
from utgen_hdl.rtl.slots import slot_port


class Statistics(wiring.Component):
    """`scalar` is the offset and the factor of that `kind` in the same cycle.

    It is for the `head` and the `slot` of the cycle before. The norm's are found here, and the other inputs
    bring those of other units. `epsilon` and `keeps_mean` come with `kind`, for a norm that is to measure the
    group's result.
    """

    latency = 0

    result: Stream[data.View]
    kind: Signal
    head: Signal
    slot: Signal
    epsilon: Signal
    keeps_mean: Signal
    step_weight: Signal
    inverse_temperature: data.View
    maximum: Signal
    penalising: Signal
    reciprocal: data.View
    peak_reciprocal: data.View
    exponent: Signal  # the last that was watched
    scalar: data.View

    def __init__(self, commands: Commands) -> None:
        self._config = config = commands.config
        self._program = commands.program
        rows, heads, bits = config.geometry.rows, commands.program.heads, config.formats.activation_bits
        self._norm_unit = NormUnit(
            rows,
            heads,
            bits,
            config.moments,
            commands.traits.centring,
            config.slots,
            by_head=config.head_norm,
        )
        members = {
            "result": In(flow(result(rows, heads, bits, config.slots))),
            "kind": In(Scalar),
            "head": In(counter(heads)),
            **slot_port(config.slots),
            "epsilon": In(numbers.EPSILON_BITS),
            "step_weight": In(PROBABILITY_BITS),
            "inverse_temperature": In(FACTOR),
            "maximum": In(signed(bits)),
            "penalising": In(1),
            "reciprocal": In(FACTOR),
            "scalar": Out(scalar(bits)),
        }
        if self._program.has("keeps_mean"):
            members["keeps_mean"] = In(1)
        if config.formats.dynamic:
            members |= {"peak_reciprocal": In(FACTOR), "exponent": In(EXPONENT)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._measure(m)
        self._choose(m)
        return m

    def _measure(self, m: Module) -> None:
        m.submodules.norm_unit = norm = self._norm_unit
        broadcast(m, self.result, norm.group)
        m.d.comb += norm.head.eq(self.head)
        exponent_cycles = 0
        if self._config.slots.several:
            m.d.comb += norm.slot.eq(self.slot)
            exponent_cycles = 1  # In the next cycle, another slot may be asking.
        epsilon = register(m, self.epsilon, "fetched_epsilon")
        if self._config.formats.dynamic:  # It is added to squares that have dropped those bits.
            epsilon >>= register(m, self.exponent, "fetched_exponent", exponent_cycles).shift_left(1)
        m.d.comb += norm.epsilon.eq(register(m, epsilon, "late_epsilon", VECTOR_STAGE_LATENCY - 1))
        if self._program.has("keeps_mean"):
            m.d.comb += norm.keeps_mean.eq(
                register(m, self.keeps_mean, "late_keeps_mean", VECTOR_STAGE_LATENCY)
            )

    def _choose(self, m: Module) -> None:
        offset, factor, norm = self.scalar.offset, self.scalar.factor, self._norm_unit.scalar
        step_weight = self.step_weight.shift_left(numbers.MANTISSA_FRACTION - numbers.PROBABILITY_FRACTION)
        choices = {
            Scalar.NORM: [offset.eq(norm.offset), factor.eq(norm.factor)],
            Scalar.ROOT: [factor.eq(norm.factor)],
            Scalar.STEP_WEIGHT: [factor.mantissa.eq(step_weight)],
            Scalar.MAXIMUM: [offset.eq(self.maximum)],
            Scalar.CUTOFF: [offset.eq(self.maximum)],
            Scalar.PENALTY: [offset.eq(Mux(self.penalising, self.maximum, 0))],
            Scalar.RECIPROCAL: [factor.eq(self.reciprocal)],
            Scalar.TEMPERATURE: [offset.eq(self.maximum), factor.eq(self.inverse_temperature)],
        }
        if self._config.formats.dynamic:
            choices |= {
                Scalar.NARROW: [factor.exponent.eq(self.exponent)],
                Scalar.RESTORE: [factor.exponent.eq(self._config.formats.spare_bits - self.exponent)],
                Scalar.PEAK: [factor.eq(self.peak_reciprocal)],
            }
        m.d.comb += factor.mantissa.eq(int(numbers.ONE.mantissa))
        with m.Switch(self.kind):
            for kind, choice in choices.items():
                if self._program.uses("scalar", kind):
                    with m.Case(kind):
                        m.d.comb += choice
