"""The lanes: a dot product for each row, of a tile of weights, K or V with a word of activations."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Formats
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.timing import matrix_latency
from utgen_hdl.rtl.compute.expander import Expander
from utgen_hdl.rtl.layouts import EXPONENT, elements, tile
from utgen_hdl.rtl.pipeline import register, round_shift, saturate, tree
from utgen_hdl.rtl.slots import (
    running_register,
    slot_port,
    update_running,
)


def sum_bits(longest: int) -> int:
    """Enough for a dot product of `longest` terms, whatever their values."""
    return WEIGHT_BITS + OPERAND_BITS + ceil_log2(longest)


class MatrixEngine(wiring.Component):
    """Takes a tile and a word every cycle, and adds each row's products to its sum.

    `first` starts new sums. Columns outside `mask` count as zero on both sides, so memory that was never
    written does no harm. With dynamic numbers, each operand first drops `exponent` bits. With
    four-bit weights, an expander takes each row of the tile.
    """

    first: Signal
    slot: Signal  # whose sums, where slots take turns at each tile
    cached: Signal  # multiply by `cache` and not by `weights`
    mask: Signal
    weights: data.View
    cache: data.View
    operands: data.View
    exponent: Signal
    coded: Signal
    half: Signal
    block_scales: data.View
    sums: data.View

    def __init__(self, geometry: Geometry, formats: Formats, longest: int, slots: Slots = ONE_SLOT) -> None:
        self._slots = slots
        self._columns, self._dynamic = range(geometry.columns), formats.dynamic
        self._blocks = geometry.tile_blocks * formats.has_codes
        self.latency = matrix_latency(geometry, formats)
        scales = data.ArrayLayout(data.ArrayLayout(8, geometry.tile_blocks), geometry.rows)
        coding = {"coded": In(1), "half": In(1), "block_scales": In(scales)}
        super().__init__(
            {
                "first": In(1),
                **(slot_port(slots) if slots.interleaved else {}),
                "cached": In(1),
                "mask": In(geometry.columns),
                "weights": In(tile(geometry)),
                "cache": In(tile(geometry)),
                "operands": In(elements(geometry.columns, formats.activation_bits)),
                **({"exponent": In(EXPONENT)} if formats.dynamic else {}),
                **(coding if formats.has_codes else {}),
                "sums": Out(elements(geometry.rows, sum_bits(longest))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Every RAM's output goes straight to a register.
        weights = register(m, self.weights, "fetched_weights")
        cache = register(m, self.cache, "fetched_cache")
        operands = register(m, self.operands, "fetched_operands")
        mask = register(m, self.mask, "fetched_mask")
        cached = register(m, self.cached, "fetched_cached")

        vector = [Mux(mask[column], operands[column], 0) for column in self._columns]
        vector = self._narrow(m, vector) if self._dynamic else vector
        # RAMs and DSPs lie far apart: one register stands between them, and the second is the DSP's own.
        late = 2 + bool(self._blocks) * Expander.latency
        vector = [register(m, operand, f"operand_{column}", late) for column, operand in enumerate(vector)]
        first = register(m, self.first, "starting", self.latency - 1)
        slot = register(m, self.slot, "summing_slot", self.latency - 1) if self._slots.interleaved else 0
        # The weights' own padding is zero, or meets an operand that is.
        rows = [
            [
                Mux(cached, Mux(mask[column], cache[row][column], 0), weights[row][column])
                for column in self._columns
            ]
            for row in range(len(self.sums))
        ]
        for row, chosen in enumerate(self._expand(m, rows) if self._blocks else rows):
            products = []
            for column in self._columns:
                weight = register(m, chosen[column], f"weight_{row}_{column}", 2 + self._dynamic)
                products.append(register(m, weight * vector[column], f"product_{row}_{column}"))
            total = Signal(self.sums[row].shape(), name=f"sum_{row}", reset_less=True)
            so_far = running_register(self._slots, total, slot)
            update_running(
                self._slots, m, total, so_far, Mux(first, 0, so_far) + tree(m, products, f"partial_{row}")
            )
            m.d.comb += self.sums[row].eq(total)
        return m

    def _expand(self, m: Module, rows: list[list[Value]]) -> list[list[Value]]:
        coded, half, scales = (
            register(m, getattr(self, name), f"fetched_{name}") for name in ("coded", "half", "block_scales")
        )
        expanded = []
        for row, packed in enumerate(rows):
            m.submodules[f"expander_{row}"] = expander = Expander(len(packed), self._blocks)
            m.d.comb += [expander.packed.eq(Cat(packed)), expander.scales.eq(scales[row])]
            m.d.comb += [expander.coded.eq(coded), expander.half.eq(half)]
            expanded.append(list(expander.weights))
        return expanded

    def _narrow(self, m: Module, vector: list[Value]) -> list[Value]:
        exponent = register(m, self.exponent, "fetched_exponent")
        halves = [
            register(
                m, (operand.shift_left(1) >> exponent)[: OPERAND_BITS + 1].as_signed(), f"halves_{column}"
            )
            for column, operand in enumerate(vector)
        ]
        return [saturate(round_shift(each, 1), OPERAND_BITS)[0] for each in halves]
