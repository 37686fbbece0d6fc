"""From a row of a tile as it is stored to the bytes that the lanes multiply."""

from collections.abc import Sequence
from itertools import product

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.numbers.codes import BLOCK, BLOCK_FRACTION, CODEBOOKS, EVEN_BITS
from utgen_hdl.rtl.layouts import CODE, elements
from utgen_hdl.rtl.pipeline import funnel, look_up, register
from utgen_hdl.rtl.traits import select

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
    code: data.View
    code_bits: Signal
    scales: data.View
    weights: data.View

    def __init__(self, columns: int, blocks: int, widths: Sequence[int] = ()) -> None:
        self._widths = widths
        row = elements(columns, WEIGHT_BITS)
        super().__init__(
            {
                "packed": In(row),
                "code": In(CODE),
                "code_bits": In(range(WEIGHT_BITS)),
                "scales": In(data.ArrayLayout(8, blocks)),
                "weights": Out(row),
            }
        )


class ByteDecoder(WeightDecoder):
    """Eight-bit weights are stored as the lanes take them."""

    latency = 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.weights.eq(self.packed)
        return m


class CodeDecoder(WeightDecoder):
    """Weights of fewer bits: the twin of `Codebook.expanded`. `code_bits` chooses among the `widths`.

    A lane's codes lie end to end in its bytes, lowest bits first. Bytes that are not coded pass, as if by a
    scale of 1. A product takes no DSP: it is the sum of three multiples, one a cycle, each of which settles
    low bits that are then dropped. To negate is only to invert here: the ones that this leaves out are the
    same for a whole block, and join the half for rounding in one `addend`.
    """

    def __init__(self, columns: int, blocks: int, widths: Sequence[int]) -> None:
        super().__init__(columns, blocks, widths)
        self._aligning = int(any(WEIGHT_BITS % bits for bits in widths))  # the cycles that takes
        self.latency = self._aligning + 1 + _PLACES

    def elaborate(self, platform: object) -> Module:
        m = Module()
        coded = register(m, self.code.used, "aligned_coded", self._aligning)
        scales = register(m, self.scales, "aligned_scales", self._aligning)
        blocks = [self._factor(m, block, coded, scale) for block, scale in enumerate(scales)]
        for column, byte in enumerate(self.packed):
            digits, total = blocks[column // BLOCK]
            aligned = register(m, self._align(m, column, byte), f"aligned_{column}", self._aligning)
            sign = scales[column // BLOCK][BLOCK_FRACTION].as_signed()
            value = Mux(coded, self._level(m, column, aligned) ^ sign, aligned.as_signed())
            for place, digit in enumerate(digits):
                value = register(m, value, f"value_{column}_{place}")
                total = total + _multiple(value, digit)
                total = total.shift_right(min(2, BLOCK_FRACTION - 2 * place))
                total = register(m, total[: WEIGHT_BITS + 1].as_signed(), f"total_{column}_{place}")
            m.d.comb += self.weights[column].eq(total)
        return m

    def _align(self, m: Module, column: int, byte: Value) -> Value:
        """The byte, with its top bits replaced by the code that ends in it."""
        widest = max(self._widths)
        before = Signal(widest - 1, name=f"before_{column}", reset_less=True)
        if self._aligning:
            with m.If(self.code.ends_byte):
                m.d.sync += before.eq(byte[-len(before) :])
        code = funnel(Cat(before, byte), ~self.code.bits_above, widest)
        return Cat(byte[:-widest], code[:widest])

    def _level(self, m: Module, column: int, aligned: Value) -> Value:
        def of_width(bits: int) -> Value:
            code = aligned[-bits:]
            if bits == EVEN_BITS:
                return Cat(Const(2, 2), code[:-1], ~code[-1]).as_signed()
            return look_up(m, code, CODEBOOKS[bits].levels, signed(WEIGHT_BITS), f"level_{column}_of_{bits}")

        return select(self.code_bits, self._widths, of_width)

    def _factor(self, m: Module, block: int, coded: Value, scale: Value) -> tuple[list[Signal], Value]:
        """Its digits, each a cycle after the one before, and with the first the addend."""
        scale = Mux(coded, scale[: BLOCK_FRACTION + 1], len(_FACTORS) - 1)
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
