"""The twin of `integer.finish`, for a group of rows each cycle."""

from collections.abc import Collection

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.numbers import Formats
from utgen_hdl.isa.timing import SUMS_LATE, VECTOR_STAGE_LATENCY
from utgen_hdl.rtl.compute.tables import ActivationTable, Exponential
from utgen_hdl.rtl.layouts import OPTIONS, elements, flags, scalar, shaping
from utgen_hdl.rtl.memory.ram import WritePort
from utgen_hdl.rtl.pipeline import exceeds, funnel, limit, register, round_shift, saturate


class VectorStage(wiring.Component):
    """Narrows sums or a vector, scales them, adds a bias and a residual, applies a function and saturates.

    `sums` comes 2 cycles after the other inputs. `saturated` has a bit for each result. So has `harmed`,
    which excuses a K or V of less than twice its range. `powers` has an exponential's results with more
    fraction bits. All are zero outside `mask`. A register's name ends in `at` and the cycle in which it holds
    its value.
    """

    latency = VECTOR_STAGE_LATENCY
    sums_late = SUMS_LATE

    options: data.View
    mask: Signal
    shift: Signal
    scalar: data.View
    shaping: data.View
    source: data.View
    scales: data.View
    biases: data.View
    residual: data.View
    sums: data.View
    results: data.View
    saturated: Signal
    harmed: Signal
    powers: data.View

    def __init__(
        self,
        rows: int,
        formats: Formats,
        *,
        sum_bits: int,
        draw_bits: int,
        options: Collection[str] = OPTIONS,
        gate: numbers.Gate | WritePort | None = None,
        bans: bool = True,
    ) -> None:
        """Only the `options` that a program uses are built."""
        self._bans = bans
        self._formats = formats
        self._draw_bits = draw_bits
        self._used = options
        self._gate = gate if "gate" in options else None
        group = elements(rows, formats.activation_bits)
        super().__init__(
            {
                "options": In(flags(options)),
                "mask": In(rows),
                "shift": In(signed(numbers.SHIFT_BITS)),
                "scalar": In(scalar(formats.activation_bits)),
                "shaping": In(shaping(rows)),
                "scales": In(elements(rows)),
                "source": In(group),
                "biases": In(group),
                "residual": In(group),
                "sums": In(elements(rows, sum_bits)),
                "results": Out(group),
                "saturated": Out(rows),
                "harmed": Out(rows),
                "powers": Out(data.ArrayLayout(draw_bits + 1, rows)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._options = [self.options]  # by cycle
        for cycle in range(1, self.latency):
            self._options.append(register(m, self._options[-1], f"options_at_{cycle}"))
        source = register(m, self.source, "source_at_1")
        scales = register(m, self.scales, "scales_at_1")
        biases = register(m, self.biases, "biases_at_1")
        residual = register(m, self.residual, "residual_at_1")
        found = register(m, self.scalar, "scalar_at_1")
        amount, above = self._shift(m, register(m, self.shift, "shift_at_1") + found.factor.exponent)
        mantissa = register(m, found.factor.mantissa, "mantissa_at_2")
        mask = register(m, self.mask, "mask_at_6", 6)
        self._shaping = register(m, self.shaping, "shaping_at_1")  # It comes from afar.
        seen = register(m, self._shaping.seen, "seen_at_2")

        for row in range(len(mask)):
            element = self._when(1, "swapped", source[(row ^ 1) % len(mask)], source[row])
            centred = self._centre(m, row, element - found.offset)
            x, overflowed = self._narrow(m, row, centred, amount, above, self._is_banned(m, row, scales[row]))
            scale = self._when(
                1, "multiplied", residual[row][: numbers.OPERAND_BITS].as_signed(), numbers.UNIT_SCALE
            )
            scale = self._when(1, "scale", scales[row], scale)
            scale = self._when(1, "penalised", Const(0), scale)
            gain = self._gain(m, row, scale, mantissa, self._penalty(m, row, seen[row], centred))
            total = self._rescale(m, row, x, gain, self._addend(m, row, biases[row], residual[row]))
            total = self._exponentiate(m, row, x, total, mask[row])
            self._saturate(m, row, total, self._look_up(m, row, x), overflowed, mask[row])
        return m

    def _when(self, cycle: int, option: str, then: Value, otherwise: Value | int = 0) -> Value:
        """`then`, if the group that is in that cycle has the option."""
        if option not in self._used:
            return Value.cast(otherwise)
        return Mux(self._options[cycle][option], then, otherwise)

    def _centre(self, m: Module, row: int, centred: Value) -> Value:
        lifted = centred[: numbers.OPERAND_BITS + 1].as_signed().shift_left(self._formats.spare_bits)
        return register(
            m, self._when(1, "source", self._when(1, "lifted", lifted, centred)), f"centred_{row}_at_2"
        )

    def _penalty(self, m: Module, row: int, seen: Value, logit: Value) -> Value:
        """The whole gain, in cycle 3. The logit's sign comes too late for the multiplier, so it goes past."""
        shaping = self._shaping
        gain = Mux(seen, Mux(logit[-1], shaping.if_negative, shaping.if_positive), numbers.NO_PENALTY)
        return register(m, self._when(2, "penalised", gain), f"penalty_{row}_at_3")

    def _is_banned(self, m: Module, row: int, bans: Value) -> Value:
        """In cycle 2."""
        if not self._bans:
            return Const(0, 1)
        is_banned = self._when(1, "scale", bans.as_unsigned().bit_select(self._shaping.occasion, 1))
        return register(m, self._when(1, "penalised", is_banned), f"banned_{row}_at_2")

    def _shift(self, m: Module, shift: Value) -> tuple[Value, Value]:
        """Its amount, and the bits that it leaves above a narrow value. Sharing these shortens shifters."""
        formats = self._formats
        wide_bits = max(
            len(self.sums[0]) + formats.product_guard, formats.activation_bits + 1 + numbers.VECTOR_GUARD
        )
        amount = register(m, Mux(shift[-1], 0, Mux(shift[6:].any(), 63, shift[:6])), "amount_at_2")
        places = range(wide_bits - formats.narrow_bits + 1)
        above = register(m, Cat(exceeds(Const(bit + 1), shift) for bit in places), "above_at_2")
        return amount, above.shift_left(formats.narrow_bits - 1)

    def _narrow(
        self, m: Module, row: int, centred: Value, amount: Value, above: Value, is_banned: Value
    ) -> tuple[Value, Value]:
        """An element that is dropped overflows downward, and so becomes the least that there is."""
        formats, bits = self._formats, self._formats.narrow_bits
        wide = self._when(
            2,
            "product",
            self.sums[row].shift_left(formats.product_guard),
            centred.shift_left(numbers.VECTOR_GUARD),
        )
        shifted = register(m, funnel(wide.shift_left(1), amount, bits), f"shifted_{row}_at_3")
        is_cut = self._shaping.cutting & (centred + self._shaping.cutoff)[-1]
        dropped = is_banned | self._when(2, "cut", is_cut)
        negative = register(m, wide[-1] | is_banned, f"negative_{row}_at_3")
        lost = register(m, ((wide ^ wide[-1].as_signed()) & above).any() | dropped, f"lost_{row}_at_3")
        rounded = round_shift(Cat(shifted, negative).as_signed(), 1)
        overflows = lost | (~negative & rounded[bits - 1])
        x = Mux(overflows, limit(negative, bits), rounded[:bits].as_signed())
        return register(m, x, f"narrow_{row}_at_4"), register(m, overflows, f"overflowed_{row}_at_6", 3)

    @staticmethod
    def _gain(m: Module, row: int, scale: Value, mantissa: Value, penalty: Value) -> Value:
        """Scale times mantissa is worked out beside the data, so the data meets one multiplier."""
        product = register(m, register(m, scale, f"scale_{row}_at_2") * mantissa, f"fine_gain_{row}_at_3")
        halves = product.shift_right(numbers.MANTISSA_FRACTION - 1) + Cat(Const(1, 1), penalty)
        rounded = halves[1 : numbers.OPERAND_BITS + 1].as_signed()
        return register(m, rounded, f"gain_{row}_at_4")

    def _addend(self, m: Module, row: int, bias: Value, residual: Value) -> Value:
        bias = register(m, self._when(1, "bias", bias), f"bias_{row}_at_2")
        residual = register(m, self._when(1, "residual", residual), f"residual_{row}_at_2")
        return register(m, bias + residual, f"addend_{row}_at_5", 3)

    def _rescale(self, m: Module, row: int, x: Value, gain: Value, addend: Value) -> Value:
        spare = self._formats.spare_bits
        product = register(m, x[spare:].as_signed() * gain, f"product_{row}_at_5")
        if spare:  # One DSP is too narrow for all of it.
            product = product.shift_left(spare) + register(m, x[:spare] * gain, f"low_product_{row}_at_5")
        # The half for rounding rides in below the addend, which saves an adder.
        halves = product.shift_right(numbers.SCALE_FRACTION - 1) + Cat(Const(1, 1), addend).as_signed()
        return halves.shift_right(1)

    def _exponentiate(self, m: Module, row: int, x: Value, total: Value, is_real: Value) -> Value:
        """A power takes the place of the total."""
        m.submodules[f"exponential_{row}"] = exponential = Exponential(len(x), self._draw_bits)
        power = register(m, exponential.fine, f"power_{row}_at_6")
        m.d.comb += [
            exponential.x.eq(x),
            self.powers[row].eq(register(m, Mux(is_real, power, 0), f"power_{row}_at_7")),
        ]
        return register(m, self._when(5, "exponential", exponential.y, total), f"total_{row}_at_6")

    def _look_up(self, m: Module, row: int, x: Value) -> Value:
        """The gate, in cycle 6. It fits any result, so it goes past the saturation."""
        if self._gate is None:
            return Const(0)
        m.submodules[f"activation_table_{row}"] = table = ActivationTable(self._gate, len(x))
        m.d.comb += table.x.eq(x)
        return table.y

    def _saturate(
        self, m: Module, row: int, total: Value, gate: Value, overflowed: Value, is_real: Value
    ) -> None:
        value, past = saturate(total, self._formats.activation_bits)
        for option, bits in (("operand", numbers.OPERAND_BITS), ("byte", numbers.WEIGHT_BITS)):
            narrower, past_that = saturate(total, bits)
            value = self._when(6, option, narrower, value)
            past = self._when(6, option, past_that, past)
        value = self._when(6, "gate", gate, value)
        kept = is_real & ~self._when(6, "relu", total[-1])
        clipped = self._when(6, "counted", (is_real & overflowed) | (kept & past))
        _, past_twice = saturate(total, numbers.WEIGHT_BITS + 1)
        past_twice |= total[: numbers.WEIGHT_BITS] == 0  # One more bit would also hold -256.
        excused = self._when(6, "byte", ~overflowed & ~past_twice)
        m.d.comb += [
            self.results[row].eq(register(m, Mux(kept, value, 0), f"result_{row}_at_7")),
            self.saturated[row].eq(register(m, clipped, f"saturated_{row}_at_7")),
            self.harmed[row].eq(register(m, clipped & ~excused, f"harmed_{row}_at_7")),
        ]
