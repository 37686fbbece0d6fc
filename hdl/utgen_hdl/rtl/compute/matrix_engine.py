"""The lanes: a dot product for each row, of a tile of weights, K or V with a word of activations."""

from collections.abc import Sequence

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Formats
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.geometry import Geometry, sum_bits
from utgen_hdl.isa.timing import matrix_latency
from utgen_hdl.rtl.compute.sum_store import SumStore
from utgen_hdl.rtl.compute.weight_decoder import ByteDecoder, CodeDecoder
from utgen_hdl.rtl.layouts import CODE, EXPONENT, block_scales, counter, elements, tile
from utgen_hdl.rtl.pipeline import funnel, register, round_shift, saturate, tree
from utgen_hdl.rtl.slots import running_register, update_running


class MatrixEngine(wiring.Component):
    """Takes a tile and a word every cycle, and adds each row's products to its sum.

    `first` starts new sums. Columns outside `mask` count as zero on both sides, so memory that was never
    written does no harm. With dynamic numbers, each operand first drops `exponent` bits. Each row of the
    tile goes through a weight decoder.
    """

    first: Signal
    slot: Signal  # whose sums, where slots take turns at each tile
    sums_address: Signal  # or which of those that are kept
    cached: Signal  # multiply by `cache` and not by `weights`
    mask: Signal
    weights: data.View
    cache: data.View
    operands: data.View
    exponent: Signal
    code: data.View
    code_bits: Signal
    block_scales: data.View
    sums: data.View

    def __init__(
        self,
        geometry: Geometry,
        formats: Formats,
        longest: int,
        slots: Slots = ONE_SLOT,
        kept_sums: int = 0,
        code_widths: Sequence[int] = (),
    ) -> None:
        self._kept_sums = kept_sums
        self._geometry = geometry
        self._formats = formats
        self._slots = slots
        decoder = CodeDecoder if formats.has_codes else ByteDecoder
        self._decoders = [
            decoder(geometry.columns, geometry.tile_blocks, code_widths) for _ in range(geometry.rows)
        ]
        self.latency = matrix_latency(geometry, formats)
        # From the fetched words, less a cycle each for those, the products, the tree's levels and the sums.
        # RAMs and DSPs lie far apart: one register stands between them, and the last is the DSP's own.
        self._to_multipliers = self.latency - 3 - ceil_log2(geometry.columns)
        members = {
            "first": In(1),
            "cached": In(1),
            "mask": In(geometry.columns),
            "weights": In(tile(geometry)),
            "cache": In(tile(geometry)),
            "operands": In(elements(geometry.columns, formats.activation_bits)),
            "sums": Out(elements(geometry.rows, sum_bits(longest))),
        }
        if kept_sums:
            members["sums_address"] = In(counter(kept_sums))
        elif slots.interleaved:
            members["slot"] = In(range(slots.count))
        if formats.dynamic:
            members["exponent"] = In(EXPONENT)
        if formats.has_codes:
            members |= {
                "code": In(CODE),
                "code_bits": In(range(WEIGHT_BITS)),
                "block_scales": In(block_scales(geometry)),
            }
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Every RAM's output goes straight to a register.
        mask = register(m, self.mask, "fetched_mask")
        vector = self._prepare_operands(m, mask)
        rows = self._decode(m, self._choose_tile(m))
        self._accumulate(m, self._prepare_weights(m, rows, mask), vector)
        return m

    def _prepare_operands(self, m: Module, mask: Signal) -> list[Signal]:
        operands = register(m, self.operands, "fetched_operands")
        cycles = self._to_multipliers
        if self._formats.dynamic:
            vector, cycles = self._narrow(m, operands, mask), cycles - 1
        else:
            vector = [Mux(mask[column], operand, 0) for column, operand in enumerate(operands)]
        return [register(m, operand, f"operand_{column}", cycles) for column, operand in enumerate(vector)]

    def _narrow(self, m: Module, operands: data.View, mask: Signal) -> list[Value]:
        exponent = register(m, self.exponent, "fetched_exponent")
        narrowed = []
        for column, operand in enumerate(operands):
            # Only the greatest exponent has the top bit.
            doubled, bits = operand.shift_left(1), OPERAND_BITS + 1
            shifted = Mux(exponent[-1], doubled[-bits:].as_signed(), funnel(doubled, exponent[:-1], bits))
            halves = register(m, Mux(mask[column], shifted, 0), f"halves_{column}")
            value, _ = saturate(round_shift(halves, 1), OPERAND_BITS)
            narrowed.append(value)
        return narrowed

    def _choose_tile(self, m: Module) -> list[Value]:
        """Its rows."""
        weights = register(m, self.weights, "fetched_weights")
        cache = register(m, self.cache, "fetched_cache")
        cached = register(m, self.cached, "fetched_cached")
        return [Mux(cached, cache[row], weights[row]) for row in range(self._geometry.rows)]

    def _decode(self, m: Module, rows: list[Value]) -> list[data.View]:
        decoders = self._decoders
        for row, decoder in enumerate(decoders):
            m.submodules[f"weight_decoder_{row}"] = decoder
            m.d.comb += decoder.packed.eq(rows[row])
        if self._formats.has_codes:
            code = register(m, self.code, "fetched_code")
            scales = register(m, self.block_scales, "fetched_block_scales")
            for row, decoder in enumerate(decoders):
                m.d.comb += [
                    decoder.code.eq(code),
                    decoder.code_bits.eq(self.code_bits),
                    decoder.scales.eq(scales[row]),
                ]
        return [decoder.weights for decoder in decoders]

    def _prepare_weights(self, m: Module, rows: list[data.View], mask: Signal) -> list[list[Signal]]:
        """The mask comes just before a register, whose reset can apply it."""
        decoding = self._decoders[0].latency
        late_mask = register(m, mask, "decoded_mask", decoding)
        cycles = self._to_multipliers - decoding
        return [
            [
                register(m, Mux(late_mask[column], weight, 0), f"weight_{row}_{column}", cycles)
                for column, weight in enumerate(weights)
            ]
            for row, weights in enumerate(rows)
        ]

    def _accumulate(self, m: Module, rows: list[list[Signal]], vector: list[Signal]) -> None:
        first = register(m, self.first, "starting", self.latency - 1)
        partials = []
        for row, weights in enumerate(rows):
            products = [
                register(m, weights[column] * operand, f"product_{row}_{column}")
                for column, operand in enumerate(vector)
            ]
            partials.append(tree(m, products, f"partial_{row}"))
        (self._add_to_store if self._kept_sums else self._add_to_registers)(m, first, partials)

    def _add_to_registers(self, m: Module, first: Value, partials: list[Value]) -> None:
        slot = register(m, self.slot, "summing_slot", self.latency - 1) if self._slots.interleaved else 0
        for row, partial in enumerate(partials):
            total = Signal(self.sums[row].shape(), name=f"sum_{row}", reset_less=True)
            so_far = running_register(self._slots, total, slot)
            update_running(self._slots, m, total, so_far, Mux(first, 0, so_far) + partial)
            m.d.comb += self.sums[row].eq(total)

    def _add_to_store(self, m: Module, first: Value, partials: list[Value]) -> None:
        m.submodules.sum_store = store = SumStore(self.sums.shape(), self._kept_sums)
        early = self.latency - 1 - store.latency
        m.d.comb += [
            store.address.eq(register(m, self.sums_address, "coming_address", early)),
            store.adding.eq(register(m, self.mask[0], "adding", early)),
            self.sums.eq(store.latest),
        ]
        for row, partial in enumerate(partials):
            m.d.comb += store.updated[row].eq(Mux(first, 0, store.so_far[row]) + partial)
