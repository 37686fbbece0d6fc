"""A tied embedding: a token's row of the output matrix, read from the tiles that the logits use."""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.rtl.layouts import counter, elements, tile
from utgen_hdl.rtl.pipeline import register


class RowPicker(wiring.Component):
    """`picked` is the group in `bank` of `row` of the weights.

    In the same cycle as that, `row_scales` has that row's element of `scales` in every place.
    """

    weights: data.View
    row: Signal
    bank: Signal
    scales: data.View
    picked: data.View
    row_scales: data.View

    def __init__(self, geometry: Geometry, latency: int) -> None:
        """It takes at least 3 cycles."""
        self.latency = latency
        super().__init__(
            {
                "weights": In(tile(geometry)),
                "row": In(counter(geometry.rows)),
                "bank": In(counter(geometry.banks)),
                "scales": In(elements(geometry.rows)),
                "picked": Out(elements(geometry.rows, WEIGHT_BITS)),
                "row_scales": Out(elements(geometry.rows)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        weights = register(m, self.weights, "fetched_weights")
        row = register(m, self.row, "fetched_row")
        whole = register(m, weights[row].as_value(), "whole_row")
        group = whole.word_select(register(m, self.bank, "chosen_bank", 2), len(self.picked.as_value()))
        scale = self.scales[register(m, row, "scaled_row", self.latency - 1)]
        m.d.comb += [
            self.picked.eq(register(m, group, "group", self.latency - 2)),
            self.row_scales.eq(scale.replicate(len(self.scales))),
        ]
        return m
