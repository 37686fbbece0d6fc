"""The lanes: a dot product for each row, of a tile of weights, K or V with a word of activations."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import ACTIVATION_BITS, WEIGHT_BITS
from utgen_hdl.datapath.layouts import elements, tile
from utgen_hdl.geometry import Geometry
from utgen_hdl.pipeline import register, tree


def sum_bits(longest: int) -> int:
    """Enough for a dot product of `longest` terms, whatever their values."""
    return WEIGHT_BITS + ACTIVATION_BITS + ceil_log2(longest)


class MatrixEngine(wiring.Component):
    """Takes a beat every cycle; `sums` includes it `Timing.matrix_latency` cycles later.

    `first` starts new sums. Columns outside `mask` count as zero on both sides, so memory that was never
    written does no harm.
    """

    first: Signal
    cached: Signal  # multiply by `cache` and not by `weights`
    mask: Signal
    weights: Any
    cache: Any
    operands: Any
    sums: Any

    def __init__(self, geometry: Geometry, longest: int) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "first": In(1),
                "cached": In(1),
                "mask": In(geometry.columns),
                "weights": In(tile(geometry)),
                "cache": In(tile(geometry)),
                "operands": In(elements(geometry.columns)),
                "sums": Out(data.ArrayLayout(signed(sum_bits(longest)), geometry.rows)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        columns = range(self._geometry.columns)

        # Every RAM's output goes straight to a register.
        weights = register(m, self.weights, "fetched_weights")
        cache = register(m, self.cache, "fetched_cache")
        operands = register(m, self.operands, "fetched_operands")
        mask = register(m, self.mask, "fetched_mask")
        cached = register(m, self.cached, "fetched_cached")

        # RAMs and DSPs lie far apart: one register stands between them, and the second is the DSP's own.
        vector = [
            register(m, Mux(mask[column], operands[column], 0), f"operand_{column}", 2) for column in columns
        ]
        first = register(m, self.first, "starting", 4 + ceil_log2(len(columns)))
        for row, output in enumerate(self.sums):
            products = []
            for column in columns:
                # The weights' own padding is zero.
                chosen = Mux(cached, Mux(mask[column], cache[row][column], 0), weights[row][column])
                weight = register(m, chosen, f"weight_{row}_{column}", 2)
                products.append(register(m, weight * vector[column], f"product_{row}_{column}"))
            total = Signal(output.shape(), name=f"sum_{row}", reset_less=True)
            m.d.sync += total.eq(Mux(first, 0, total) + tree(m, products, f"partial_{row}"))
            m.d.comb += output.eq(total)
        return m
