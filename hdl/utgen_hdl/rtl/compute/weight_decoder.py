"""From a row of a tile as it is stored to the bytes that the lanes multiply."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import WEIGHT_BITS
from utgen_golden.numbers.codes import BLOCK, BLOCK_FRACTION, CODE_BITS, CODEBOOK
from utgen_hdl.isa.timing import EXPANDER_LATENCY
from utgen_hdl.rtl.layouts import elements
from utgen_hdl.rtl.pipeline import look_up, register, round_shift

_SIGNED_CODEBOOK = [*CODEBOOK, *-CODEBOOK]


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

    Otherwise the bytes pass, as if by a scale of 1. The products are sums of shifts, and take no DSP.
    """

    latency = EXPANDER_LATENCY

    def elaborate(self, platform: object) -> Module:
        m = Module()
        unity = (1 << BLOCK_FRACTION) - 1
        fractions = [
            register(m, Mux(self.coded, scale[:BLOCK_FRACTION], unity), f"fraction_{block}")
            for block, scale in enumerate(self.scales)
        ]
        for column, byte in enumerate(self.packed):
            block = column // BLOCK
            sign = self.scales[block][BLOCK_FRACTION]
            code = Cat(Mux(self.half, byte[CODE_BITS:], byte[:CODE_BITS]), sign)
            level = look_up(m, code, _SIGNED_CODEBOOK, signed(WEIGHT_BITS), f"level_{column}")
            value = register(m, Mux(self.coded, level, byte), f"value_{column}")
            terms = [Mux(fractions[block][bit], value, 0).shift_left(bit) for bit in range(BLOCK_FRACTION)]
            low = register(m, value + terms[0] + terms[1], f"low_{column}")
            high = register(m, terms[2] + terms[3] + terms[4], f"high_{column}")
            rounded = round_shift(low + high, BLOCK_FRACTION)[:WEIGHT_BITS]
            m.d.comb += self.weights[column].eq(register(m, rounded, f"weight_{column}"))
        return m
