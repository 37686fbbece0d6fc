"""What sampling needs besides the distribution: random draws, and the temperature as a factor."""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.rtl.compute.tables import leading_one
from utgen_hdl.rtl.layouts import FACTOR
from utgen_hdl.rtl.pipeline import register


class Sampler(wiring.Component):
    """After `draw`, `random` becomes the top of `numbers.next_random`, long before any powers come.

    `sampling` and `factor` follow the setting within 2 cycles. A greedy request's factor is 1.
    """

    latency = 1 + numbers.RANDOM_ROUNDS

    seed: Signal
    inverse_temperature: Signal
    start: Signal
    draw: Signal
    sampling: Signal
    factor: data.View
    random: Signal

    def __init__(self, draw_bits: int) -> None:
        super().__init__(
            {
                "seed": In(numbers.RANDOM_BITS),
                "inverse_temperature": In(16),
                "start": In(1),
                "draw": In(1),
                "sampling": Out(1),
                "factor": Out(FACTOR),
                "random": Out(draw_bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_greedy = ~self.inverse_temperature.any()
        inverse = self.inverse_temperature | is_greedy.shift_left(numbers.TEMPERATURE_FRACTION)
        exponent = register(m, ~leading_one(inverse), "exponent")
        mantissa = Mux(self.sampling, (self.inverse_temperature << exponent)[:16], 1 << 15)
        m.d.comb += [
            self.sampling.eq(register(m, ~is_greedy, "is_sampling")),
            self.factor.exponent.eq(exponent),
            self.factor.mantissa.eq(register(m, mantissa, "mantissa")),
        ]

        state = Signal(numbers.RANDOM_BITS, reset_less=True)
        rounds = Signal(range(numbers.RANDOM_ROUNDS + 1))
        first, second, third = numbers.RANDOM_SHIFTS
        mixed = (state ^ state.shift_left(first))[: len(state)]
        mixed = mixed ^ mixed.shift_right(second)
        mixed = (mixed ^ mixed.shift_left(third))[: len(state)]
        with m.If(self.start):
            m.d.sync += [state.eq(self.seed), rounds.eq(0)]
        with m.Elif(self.draw):
            m.d.sync += rounds.eq(numbers.RANDOM_ROUNDS)
        with m.Elif(rounds.any()):
            m.d.sync += [state.eq(mixed + numbers.RANDOM_INCREMENT), rounds.eq(rounds - 1)]
        m.d.comb += self.random.eq(state[-len(self.random) :])
        return m
