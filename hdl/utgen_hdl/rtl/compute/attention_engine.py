"""The attention engine: all that is particular to attention, around the lanes that every product shares.

result -+-> online softmax -> maximum, reciprocal
        +-> peak unit --+---> peak_reciprocal
                        v
write ------------> K/V buffer -> tile, scales
"""

from collections.abc import Mapping

from amaranth import Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.rtl.compute.online_softmax import OnlineSoftmax
from utgen_hdl.rtl.compute.peak_unit import PeakUnit
from utgen_hdl.rtl.layouts import FACTOR, counter, result
from utgen_hdl.rtl.memory.key_value_buffer import ExternalKeyValueBuffer, KeyValueBuffer, OnChipKeyValueBuffer
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow
from utgen_hdl.rtl.slots import slot_port


class AttentionEngine(wiring.Component):
    """Keeps every K and V, gives their tiles to the matrix engine, and finds what each head's softmax needs.

    An attention is three instructions. The lanes multiply Q by the tiles of K, while this unit finds the
    `maximum` of the scores. The vector stage takes that away and raises 2 to each score, while this unit sums
    the powers. The lanes multiply the powers by the tiles of V, and the vector stage scales by the sum's
    `reciprocal`, once. With dynamic numbers, a new K or V goes by twice: first for its peak, and then as
    bytes, by the `peak_reciprocal`.

    Those three follow `head` and `slot` by a cycle. The other ports are the K/V buffer's, whose read takes a
    cycle too. Nothing can be held up.
    """

    latency = KeyValueBuffer.latency

    result: Stream[data.View]
    head: Signal
    slot: Signal
    maximum: Signal
    reciprocal: data.View
    peak_reciprocal: data.View
    write: Stream[data.View]
    read_address: Signal
    read_data: data.View
    scale_write: Stream[data.View]
    scale_address: Signal
    scales: data.View
    stored: Stream[data.View]
    fetched_tile: data.View
    fetched_scales: data.View

    def __init__(self, config: Config, heads: int, wanted: Mapping[str, Signal]) -> None:
        rows, bits = config.geometry.rows, config.formats.activation_bits
        self._config = config
        self._heads = heads
        self._buffer = _key_value_buffer(config, wanted)
        members = {
            "result": In(flow(result(rows, heads, bits, config.slots))),
            "head": In(counter(heads)),
            **slot_port(config.slots),
            "maximum": Out(signed(bits)),
            "reciprocal": Out(FACTOR),
            **self._buffer.signature.members,
        }
        if config.formats.dynamic:
            members["peak_reciprocal"] = Out(FACTOR)
            del members["scale"]  # The peak unit gives it.
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.key_value_buffer = self._buffer
        self._keep_tiles(m)
        self._watch_scores(m)
        if self._config.formats.dynamic:
            self._keep_scales(m)
        return m

    def _keep_tiles(self, m: Module) -> None:
        buffer = self._buffer
        broadcast(m, self.write, buffer.write)
        m.d.comb += [buffer.read_address.eq(self.read_address), self.read_data.eq(buffer.read_data)]
        if isinstance(buffer, ExternalKeyValueBuffer):
            broadcast(m, buffer.stored, self.stored)
            m.d.comb += buffer.fetched_tile.eq(self.fetched_tile)

    def _watch_scores(self, m: Module) -> None:
        config = self._config
        # The softmax over the vocabulary goes the same way, as head 0, which saves a second reciprocal.
        longest = max(config.max_length, config.vocabulary)
        m.submodules.online_softmax = softmax = OnlineSoftmax(
            config.geometry.rows,
            self._heads,
            config.formats.activation_bits,
            longest,
            config.slots,
            config.turns,
        )
        self._ask(m, softmax)
        m.d.comb += [self.maximum.eq(softmax.maximum), self.reciprocal.eq(softmax.reciprocal)]

    def _keep_scales(self, m: Module) -> None:
        config, buffer = self._config, self._buffer
        m.submodules.peak_unit = peak = PeakUnit(
            config.geometry.rows, self._heads, config.formats.activation_bits, config.slots
        )
        self._ask(m, peak)
        broadcast(m, self.scale_write, buffer.scale_write)
        m.d.comb += [
            self.peak_reciprocal.eq(peak.reciprocal),
            buffer.scale.eq(peak.scale),
            buffer.scale_address.eq(self.scale_address),
            self.scales.eq(buffer.scales),
        ]
        if isinstance(buffer, ExternalKeyValueBuffer):
            m.d.comb += buffer.fetched_scales.eq(self.fetched_scales)

    def _ask(self, m: Module, unit: OnlineSoftmax | PeakUnit) -> None:
        broadcast(m, self.result, unit.group)
        m.d.comb += unit.head.eq(self.head)
        if self._config.slots.several:
            m.d.comb += unit.slot.eq(self.slot)


def _key_value_buffer(config: Config, wanted: Mapping[str, Signal]) -> KeyValueBuffer:
    geometry, bits, dynamic = config.geometry, config.formats.activation_bits, config.formats.dynamic
    if config.window is None:
        return OnChipKeyValueBuffer(
            geometry,
            bits,
            tiles=config.ram_depths[Memory.CACHE],
            scale_words=config.ram_depths[Memory.CACHE_SCALES] if dynamic else 0,
            tile_wanted=wanted[Memory.CACHE],
            scales_wanted=wanted[Memory.CACHE_SCALES],
        )
    words = {memory: config.window.bytes // size for memory, size in config.word_bytes.items()}
    return ExternalKeyValueBuffer(
        geometry,
        bits,
        tiles=max(words[Memory.CACHE], words[Memory.SPILLS]),  # A spilled vector is stored in the same form.
        scale_words=words[Memory.CACHE_SCALES] if dynamic else 0,
    )
