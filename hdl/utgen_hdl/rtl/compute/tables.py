"""The table functions of `utgen_golden.numbers`, as logic."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_golden import numbers
from utgen_hdl.isa.header import TABLE_WORDS
from utgen_hdl.isa.timing import INVERSE_LATENCY, SIGMOID_LATENCY
from utgen_hdl.rtl.layouts import FACTOR
from utgen_hdl.rtl.memory.ram import Ram, WritePort
from utgen_hdl.rtl.pipeline import look_up, register, round_shift

PROBABILITY_BITS = numbers.PROBABILITY_FRACTION + 1


def leading_one(value: Value) -> Value:
    """The place of the highest bit that is set, found by halves."""
    if len(value) <= 1:
        return Const(0, 0)
    half = 1 << (len(value) - 1).bit_length() - 1
    high, low = value[half:], value[:half]
    within = Mux(high.any(), leading_one(high), leading_one(low))
    return Cat(within[: half.bit_length() - 1], high.any())


class Exponential(wiring.Component):
    """`y` is `numbers.exponential`, and `fine` the same power with more fraction bits, for a draw.

    Both should go straight to a register.
    """

    latency = 1

    x: Signal
    y: Signal
    fine: Signal

    def __init__(self, bits: int, fraction_bits: int) -> None:
        super().__init__({"x": In(signed(bits)), "y": Out(PROBABILITY_BITS), "fine": Out(fraction_bits + 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        fraction = self.x[: numbers.LOGIT_FRACTION]
        whole = self.x.shift_right(numbers.LOGIT_FRACTION)
        is_far = whole[-1] & ~(whole[5:].all() & whole[:5].any())
        entry = look_up(m, fraction, list(numbers.EXPONENTIAL_TABLE), PROBABILITY_BITS, "entry")
        amount = register(m, Mux(is_far, 31, (-whole[:5])[:5]), "amount")
        finer = len(self.fine) - PROBABILITY_BITS
        m.d.comb += [
            self.fine.eq(register(m, entry, "power").shift_left(finer) >> amount),
            self.y.eq(round_shift(self.fine, finer)),
        ]
        return m


class ActivationTable(wiring.Component):
    """What a smooth activation multiplies its input by. The result should go straight to a register.

    A general core's is a RAM, and is given the port that fills it in the place of a function.
    """

    latency = 2

    x: Signal
    y: Signal

    def __init__(self, function: numbers.Gate | WritePort, bits: int) -> None:
        self._function = function
        super().__init__({"x": In(signed(bits)), "y": Out(numbers.SCALE_FRACTION + 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, negative = exact_log2(TABLE_WORDS), self.x[-1]
        magnitude = (
            self.x[:bits] ^ negative.replicate(bits)
        ) + negative  # if the higher bits are all the sign
        high = self.x[bits:]
        index = Mux((high.any() & ~high.all()) | magnitude[bits], TABLE_WORDS - 1, magnitude[:bits])
        if isinstance(self._function, WritePort):
            m.submodules.table = ram = Ram(len(self.y), TABLE_WORDS)
            self._function.join(m, ram)
            m.d.comb += ram.read_address.eq(index)
            upper = ram.read_data
        else:
            upper = look_up(m, register(m, index, "index"), list(self._function.table), len(self.y), "entry")
        upper = register(m, upper, "upper")  # The table may become a block RAM, which is slow to read.
        negative = register(m, negative, "negative", self.latency)
        m.d.comb += self.y.eq(Mux(negative, numbers.UNIT_SCALE - upper, upper))
        return m


class Sigmoid(wiring.Component):
    """`numbers.sigmoid`."""

    latency = SIGMOID_LATENCY

    x: Signal
    y: Signal

    def __init__(self, bits: int) -> None:
        super().__init__({"x": In(signed(bits)), "y": Out(PROBABILITY_BITS)})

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
    """`function`, the reciprocal or the inverse root, of an unsigned `x`. 0 counts as 1."""

    latency = INVERSE_LATENCY

    x: Signal
    y: data.View

    def __init__(self, function: numbers.Inverse, bits: int) -> None:
        self._function = function
        super().__init__({"x": In(bits), "y": Out(FACTOR)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        function = self._function
        octave_bits = function.degree - 1
        leading = register(m, leading_one(self.x), "leading")
        normalised = register(m, self.x, "value").shift_left(function.fraction_bits) >> leading
        index = register(m, Cat(normalised[: function.fraction_bits], leading[:octave_bits]), "index")
        entry = look_up(m, index, list(function.table), numbers.MANTISSA_FRACTION, "entry")
        m.d.comb += [
            self.y.mantissa.eq(register(m, entry, "mantissa")),
            self.y.exponent.eq(register(m, leading[octave_bits:], "exponent", 2)),
        ]
        return m
