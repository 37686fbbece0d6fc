"""From a row of a tile as it is stored to the bytes that the lanes multiply."""

from itertools import product

from amaranth import Array, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.numbers.codes import BLOCK, BLOCK_FRACTION, CODE_BITS, CODEBOOK
from utgen_hdl.rtl.layouts import elements
from utgen_hdl.rtl.pipeline import look_up, register

_HALF = 1 << BLOCK_FRACTION - 1
_PLACES = 3
_DIGITS = (0, 1, 2, -1)  # by their codes. Each bit of a multiple is then one LUT.
# For each factor from 1, the codes of its digits in base 4.
_FACTORS = [
    next(
        codes
        for codes in product(range(4), repeat=_PLACES)
        if sum(_DIGITS[code] << 2 * place for place, code in enumerate(codes)) == factor
    )
    for factor in range(1, (1 << BLOCK_FRACTION) + 1)
]


class WeightDecoder(wiring.Component):
    """The ports of either decoder. It takes a `packed` row every cycle, whose `blocks` each have a scale."""

    latency: int

    packed: data.View
    coded: Signal
    half: Signal
    scales: data.View
    weights: data.View

    def __init__(self, columns: int, blocks: int) -> None:
        row = elements(columns, WEIGHT_BITS)
        scales = data.ArrayLayout(8, blocks)
        super().__init__(
            {"packed": In(row), "coded": In(1), "half": In(1), "scales": In(scales), "weights": Out(row)}
        )


class ByteDecoder(WeightDecoder):
    """Eight-bit weights are stored as the lanes take them."""

    latency = 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.weights.eq(self.packed)
        return m


class CodeDecoder(WeightDecoder):
    """Four-bit weights: the twin of `codes.EXPANDED`. In a `coded` row, one `half` of each byte is a code.

    Otherwise the bytes pass, as if by a scale of 1. A product takes no DSP: it is the sum of three
    multiples, one a cycle, each of which settles low bits that are then dropped. To negate is only to invert
    here: the ones that this leaves out are the same for a whole block, and join the half for rounding in one
    `addend`.
    """

    latency = 1 + _PLACES

    def elaborate(self, platform: object) -> Module:
        m = Module()
        blocks = [self._factor(m, block) for block in range(len(self.scales))]
        for column, byte in enumerate(self.packed):
            digits, total = blocks[column // BLOCK]
            value = self._look_up(m, column, byte)
            for place, digit in enumerate(digits):
                value = register(m, value, f"value_{column}_{place}")
                total = total + _multiple(value, digit)
                total = total.shift_right(min(2, BLOCK_FRACTION - 2 * place))
                total = register(m, total[: WEIGHT_BITS + 1].as_signed(), f"total_{column}_{place}")
            m.d.comb += self.weights[column].eq(total)
        return m

    def _look_up(self, m: Module, column: int, byte: Value) -> Value:
        """A code's level with its scale's sign, or else the byte."""
        code = Mux(self.half & self.coded, byte[CODE_BITS:], byte[:CODE_BITS])
        level = look_up(m, code, list(CODEBOOK), signed(WEIGHT_BITS), f"level_{column}")
        sign = self.scales[column // BLOCK][BLOCK_FRACTION].as_signed()
        return Mux(self.coded, level ^ sign, Cat(code, byte[CODE_BITS:]).as_signed())

    def _factor(self, m: Module, block: int) -> tuple[list[Signal], Value]:
        """Its digits, each a cycle after the one before, and with the first the addend."""
        scale = Mux(self.coded, self.scales[block][: BLOCK_FRACTION + 1], len(_FACTORS) - 1)
        digits = [
            look_up(
                m, scale[:BLOCK_FRACTION], [codes[place] for codes in _FACTORS], 2, f"digit_{block}_{place}"
            )
            for place in range(_PLACES)
        ]
        addends = [
            _HALF
            + negative * factor
            + sum(1 << 2 * place for place, code in enumerate(codes) if _DIGITS[code] < 0)
            for negative in (0, 1)
            for factor, codes in enumerate(_FACTORS, start=1)
        ]
        addend = look_up(m, scale, addends, BLOCK_FRACTION + 1, f"coming_addend_{block}")
        late = [
            register(m, digit, f"late_digit_{block}_{place}", 1 + place) for place, digit in enumerate(digits)
        ]
        return late, register(m, addend, f"addend_{block}")


def _multiple(value: Value, digit: Value) -> Value:
    return Value.cast(Array([0, value, value.shift_left(1), ~value])[digit])
