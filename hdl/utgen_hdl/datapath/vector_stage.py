"""`Operation.finish` for a group of rows each cycle: narrow, scale, add bias and residual, ReLU, saturate."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.compiler.timing import VECTOR_LATENCY
from utgen_hdl.datapath.layouts import OPTIONS, SCALAR, elements
from utgen_hdl.datapath.tables import Exponential
from utgen_hdl.pipeline import limit, register, round_shift, saturate


class VectorStage(wiring.Component):
    """`results` come 7 cycles after the inputs, of which `sums` alone comes 2 cycles late.

    `saturated` has a bit for each result. Both are zero outside `mask`. A register's name ends in `at` and
    the cycle in which it holds its value.
    """

    options: Any
    mask: Signal
    shift: Signal
    scalar: Any
    source: Any
    scales: Any
    biases: Any
    residual: Any
    sums: Any
    results: Any
    saturated: Any

    def __init__(self, rows: int, sum_bits: int) -> None:
        super().__init__(
            {
                "options": In(OPTIONS),
                "mask": In(rows),
                "shift": In(signed(numbers.SHIFT_BITS)),
                "scalar": In(SCALAR),
                **dict.fromkeys(("source", "scales", "biases", "residual"), In(elements(rows))),
                "sums": In(data.ArrayLayout(signed(sum_bits), rows)),
                "results": Out(elements(rows)),
                "saturated": Out(rows),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        options = [self.options]  # by cycle
        for cycle in range(1, VECTOR_LATENCY):
            options.append(register(m, options[-1], f"options_at_{cycle}"))
        source, scales, biases, residual = (
            register(m, getattr(self, name), f"{name}_at_1")
            for name in ("source", "scales", "biases", "residual")
        )
        scalar = register(m, self.scalar, "scalar_at_1")
        shift = register(m, self.shift, "shift_at_1") + scalar.factor.exponent
        amount = register(m, Mux(shift < 0, 0, Mux(shift > 63, 63, shift))[:6], "amount_at_2")
        kept_bits = numbers.MULTIPLIER_BITS + 1  # One more than a multiplier takes, for the rounding.
        wide_bits = max(
            len(self.sums[0]) + numbers.PRODUCT_GUARD, numbers.ACTIVATION_BITS + 1 + numbers.PASS_GUARD
        )
        # The bits that the shift leaves above those. All rows share this, and it shortens their shifters.
        above = register(m, Cat(shift <= bit for bit in range(wide_bits - kept_bits + 2)), "above_at_2")
        above = above.shift_left(kept_bits - 2)
        mantissa = register(m, scalar.factor.mantissa, "mantissa_at_2")
        mask = register(m, self.mask, "mask_at_6", 6)

        def narrow(row: int) -> tuple[Any, Any]:
            centred = register(
                m, Mux(options[1].source, source[row] - scalar.offset, 0), f"centred_{row}_at_2"
            )
            wide = Mux(
                options[2].product,
                self.sums[row].shift_left(numbers.PRODUCT_GUARD),
                centred.shift_left(numbers.PASS_GUARD),
            )
            shifted = register(m, (wide.shift_left(1) >> amount)[: kept_bits - 1], f"shifted_{row}_at_3")
            negative = register(m, wide[-1], f"negative_{row}_at_3")
            lost = register(m, ((wide ^ wide[-1].as_signed()) & above).any(), f"lost_{row}_at_3")
            rounded = round_shift(Cat(shifted, negative).as_signed(), 1)
            overflows = lost | (~negative & rounded[numbers.MULTIPLIER_BITS - 1])
            x = Mux(overflows, limit(negative, numbers.MULTIPLIER_BITS), rounded[: kept_bits - 1].as_signed())
            return register(m, x, f"narrow_{row}_at_4"), register(m, overflows, f"overflowed_{row}_at_6", 3)

        def gain(row: int) -> Any:
            """Scale times mantissa is worked out beside the data, so the data meets one multiplier."""
            scale = register(m, Mux(options[1].scale, scales[row], numbers.UNIT_SCALE), f"scale_{row}_at_2")
            product = register(m, scale * mantissa, f"fine_gain_{row}_at_3")
            rounded = round_shift(product, numbers.MANTISSA_FRACTION)[: numbers.ACTIVATION_BITS].as_signed()
            return register(m, rounded, f"gain_{row}_at_4")

        def addend(row: int) -> Any:
            bias = register(m, Mux(options[1].bias, biases[row], 0), f"bias_{row}_at_2")
            carried = register(m, Mux(options[1].residual, residual[row], 0), f"residual_{row}_at_2")
            return register(m, bias + carried, f"addend_{row}_at_5", 3)

        def total(row: int, x: Any) -> Any:
            m.submodules[f"exponential_{row}"] = exponential = Exponential()
            m.d.comb += exponential.x.eq(x)
            product = register(m, x * gain(row), f"product_{row}_at_5")
            # The half for rounding rides in below the addend, which saves an adder.
            halves = (
                product.shift_right(numbers.SCALE_FRACTION - 1) + Cat(Const(1, 1), addend(row)).as_signed()
            )
            return register(
                m, Mux(options[5].exponential, exponential.y, halves.shift_right(1)), f"total_{row}_at_6"
            )

        def finish(row: int, value: Any, overflowed: Any) -> None:
            word, past_word = saturate(value, numbers.ACTIVATION_BITS)
            byte, past_byte = saturate(value, numbers.WEIGHT_BITS)
            kept = mask[row] & ~(options[6].relu & value[-1])
            result = Mux(kept, Mux(options[6].cached, byte, word), 0)
            clipped = (mask[row] & overflowed) | (kept & Mux(options[6].cached, past_byte, past_word))
            m.d.comb += [
                self.results[row].eq(register(m, result, f"result_{row}_at_7")),
                self.saturated[row].eq(register(m, options[6].counted & clipped, f"saturated_{row}_at_7")),
            ]

        for row in range(len(self.results)):
            x, overflowed = narrow(row)
            finish(row, total(row, x), overflowed)
        return m
