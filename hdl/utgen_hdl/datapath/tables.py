"""The table functions of `utgen_golden.numbers`, as logic."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.datapath.layouts import FACTOR
from utgen_hdl.pipeline import look_up, register, round_shift
from utgen_hdl.ports import ACTIVATION

PROBABILITY_BITS = numbers.PROBABILITY_FRACTION + 1


def leading_one(value: Any) -> Value:
    """The place of the highest bit that is set, found by halves."""
    if len(value) <= 1:
        return Const(0, 0)
    half = 1 << (len(value) - 1).bit_length() - 1
    high, low = value[half:], value[:half]
    within = Mux(high.any(), leading_one(high), leading_one(low))
    return Cat(within[: half.bit_length() - 1], high.any())


class Exponential(wiring.Component):
    """`numbers.exponential`. The result is there a cycle later, and should go straight to a register."""

    x: Any
    y: Any

    def __init__(self) -> None:
        super().__init__({"x": In(signed(numbers.MULTIPLIER_BITS)), "y": Out(PROBABILITY_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fraction, halvings = self.x[: numbers.LOGIT_FRACTION], -self.x.shift_right(numbers.LOGIT_FRACTION)
        entry = look_up(m, fraction, list(numbers.EXPONENTIAL_TABLE), PROBABILITY_BITS, "entry")
        amount = register(m, Mux(halvings[5:].any(), 31, halvings[:5]), "amount")
        m.d.comb += self.y.eq(round_shift(register(m, entry, "power"), amount))
        return m


class Sigmoid(wiring.Component):
    """`numbers.sigmoid`, `SIGMOID_LATENCY` cycles later."""

    x: Any
    y: Any

    def __init__(self) -> None:
        super().__init__({"x": In(ACTIVATION), "y": Out(PROBABILITY_BITS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        last = len(numbers.SIGMOID_TABLE) - 1
        rounded = round_shift(register(m, abs(self.x), "magnitude"), numbers.SIGMOID_DROP)
        index = register(m, Mux(rounded > last, last, rounded)[: last.bit_length()], "index")
        entry = look_up(m, index, list(numbers.SIGMOID_TABLE), PROBABILITY_BITS, "entry")
        upper = register(m, entry, "upper", 2)  # The table may become a block RAM, which is slow to read.
        negative = register(m, self.x[-1], "negative", 4)
        m.d.comb += self.y.eq(
            register(m, Mux(negative, numbers.CERTAIN - upper, upper)[:PROBABILITY_BITS], "p")
        )
        return m


class Inverse(wiring.Component):
    """`function`, the reciprocal or the inverse root, of an unsigned `x`, 3 cycles later. 0 counts as 1."""

    x: Any
    y: Any

    def __init__(self, function: numbers.Inverse, bits: int) -> None:
        self._function = function
        super().__init__({"x": In(bits), "y": Out(FACTOR)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        function, octave_bits = self._function, self._function.degree - 1
        leading = register(m, leading_one(self.x), "leading")
        fraction = (register(m, self.x, "value").shift_left(function.fraction_bits) >> leading)[
            : function.fraction_bits
        ]
        index = register(m, Cat(fraction, leading[:octave_bits]), "index")
        entry = look_up(m, index, list(function.table), numbers.MANTISSA_FRACTION, "entry")
        m.d.comb += [
            self.y.mantissa.eq(register(m, entry, "mantissa")),
            self.y.exponent.eq(register(m, leading[octave_bits:], "exponent", 2)),
        ]
        return m
