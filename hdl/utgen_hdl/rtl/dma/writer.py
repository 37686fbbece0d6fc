"""Stores K, V and spilled vectors, in bursts where they lie together.

results -> FIFO --> spread into beats -> merge -+-> coalescer -> bursts
                                                +-> FIFO -----> beats
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.memory_port import STORED_RESULTS
from utgen_hdl.rtl.dma.coalescer import Coalescer
from utgen_hdl.rtl.dma.master import burst_layout, written_beat
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.memory.key_value_buffer import chosen_lanes, spread
from utgen_hdl.rtl.pipeline import Stream, flow, handshake, record


class _Beat(NamedTuple):
    address: Value
    data: Value
    strobes: Value
    ends_word: Value


class Writer(wiring.Component):
    """Each result is `promised` when its beat is issued, which needs `has_room`.

    It is `storing` from then until memory has answered. A burst waits for more to fill it, until a `flush`.
    Strobes leave the rest of a tile as it is, so K and V lie as the lanes read them.
    """

    promised: Signal
    has_room: Signal
    results: Stream[data.View]
    flush: Signal
    unanswered: Signal
    storing: Signal
    bursts: Stream[data.View]
    beats: Stream[data.View]

    def __init__(self, config: Config, result: data.StructLayout) -> None:
        assert config.window is not None
        window, port = config.window, config.window.port
        self._config = config
        self._bus = port.bus_bytes
        self._results = Fifo(result, STORED_RESULTS)
        self._beats = Fifo(written_beat(window), max(2 * port.longest_burst, 8))
        self._coalescer = Coalescer(window.bytes // port.bus_bytes, port.longest_burst)
        super().__init__(
            {
                "promised": In(1),
                "flush": In(1),
                "unanswered": In(1),
                "has_room": Out(1),
                "storing": Out(1),
                "results": In(flow(result)),
                "bursts": Out(handshake(burst_layout(window))),
                "beats": Out(handshake(written_beat(window))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.results = results = self._results
        m.submodules.beats = beats = self._beats
        m.submodules.coalescer = coalescer = self._coalescer
        m.d.comb += [
            results.w_stream.valid.eq(self.results.valid),
            results.w_stream.payload.eq(self.results.payload),
        ]
        wiring.connect(m, beats.r_stream, wiring.flipped(self.beats))
        wiring.connect(m, coalescer.runs, wiring.flipped(self.bursts))

        layout = data.StructLayout(
            {"address": len(coalescer.addresses.payload), "beat": beats.r_stream.payload.shape()}
        )
        fresh = handshake(layout).create(path=("fresh",))
        self._spread(m, results.r_stream, fresh)
        owed = Signal(range(STORED_RESULTS))
        flushing = Signal()
        holding = self._merge(m, fresh, flushing)
        upstream = self.promised | owed.any() | fresh.valid
        m.d.comb += coalescer.flush.eq(flushing & ~holding)
        m.d.sync += [
            owed.eq(owed + self.promised - (results.r_stream.valid & results.r_stream.ready)),
            self.has_room.eq(owed < STORED_RESULTS - 3),
            flushing.eq(self.flush & ~upstream),
            self.storing.eq(upstream | holding | ~coalescer.empty | self.unanswered),
        ]
        return m

    def _spread(self, m: Module, results: Stream[data.View], fresh: Stream[data.View]) -> None:
        """A result is a word of the spills or a tile. A scale follows the last tile of its head."""
        config, result, write = self._config, results.payload, results.payload.write
        part = Signal(counter(max(config.word_bytes.values()) // self._bus))  # of a word of several beats
        scaling = Signal()
        ends_word = Signal()
        wanted = Signal()  # A beat with no strobes is left out.
        moving = ~fresh.valid | fresh.ready

        def give(memory: Memory, address: Value, word: Value, strobes: Value) -> None:
            beat = self._beat_of(config.word_bytes[memory], part, address, word, strobes)
            m.d.comb += [ends_word.eq(beat.ends_word), wanted.eq(beat.strobes.any())]
            with m.If(moving):
                m.d.sync += [
                    fresh.payload.address.eq(beat.address),
                    fresh.payload.beat.data.eq(beat.data),
                    fresh.payload.beat.strobes.eq(beat.strobes),
                ]

        with m.If(scaling):
            if config.formats.dynamic:
                count = config.geometry.rows
                strobes = Cat((write.row == row).replicate(OPERAND_BITS // 8) for row in range(count))
                give(Memory.CACHE_SCALES, result.scale_address, result.scale.replicate(count), strobes)
        with m.Elif(result.to_cache):
            rows, columns = chosen_lanes(config.geometry, write)
            tile = spread(config.geometry, [value[:WEIGHT_BITS] for value in write.values], write.is_value)
            give(Memory.CACHE, write.address, tile, Cat(row & column for row in rows for column in columns))
        with m.Else():
            values = write.values.as_value()
            give(Memory.SPILLS, write.address, values, Const(-1, len(values) // 8))

        scale_follows = result.has_scale & ~scaling if config.formats.dynamic else Const(0, 1)
        m.d.comb += results.ready.eq(moving & results.valid & ends_word & ~scale_follows)
        with m.If(moving):
            m.d.sync += fresh.valid.eq(results.valid & wanted)
        with m.If(moving & results.valid):
            m.d.sync += part.eq(Mux(ends_word, 0, part + 1))
            with m.If(ends_word):
                m.d.sync += scaling.eq(scale_follows)

    def _beat_of(self, size: int, part: Signal, address: Value, word: Value, strobes: Value) -> _Beat:
        """That `part` of a word of `size` bytes, or the beat that holds a word that is narrower."""
        bus = self._bus
        word = _padded(word, 8 * size)
        strobes = _padded(strobes, size)
        if size == bus:
            return _Beat(address, word, strobes, part == 0)
        if size > bus:
            index = part[: exact_log2(size // bus)]
            piece = word.word_select(index, 8 * bus)
            strobes = strobes.word_select(index, bus)
            return _Beat(Cat(index, address), piece, strobes, part == size // bus - 1)
        levels = exact_log2(bus // size)
        strobes = Cat(Mux(address[:levels] == place, strobes, 0) for place in range(bus // size))
        return _Beat(address[levels:], word.replicate(bus // size), strobes, Const(1))

    def _merge(self, m: Module, fresh: Stream[data.View], flushing: Signal) -> Signal:
        """Words that are narrower than the bus share a beat. Gives whether one is held for that."""
        addresses, beats = self._coalescer.addresses, self._beats.w_stream
        held = record(fresh.payload.shape(), "held")
        holding = Signal()
        joins = Signal()
        has_way = addresses.ready & beats.ready
        leaving = holding & has_way & Mux(fresh.valid, ~joins, flushing)
        m.d.comb += [
            fresh.ready.eq(has_way),
            addresses.valid.eq(leaving),
            addresses.payload.eq(held.address),
            beats.valid.eq(leaving),
            beats.payload.eq(held.beat),
        ]
        with m.If(holding & fresh.valid):
            m.d.comb += joins.eq(fresh.payload.address == held.address)
        with m.If(fresh.valid & has_way):
            beat = fresh.payload.beat
            m.d.sync += [holding.eq(1), held.address.eq(fresh.payload.address)]
            m.d.sync += held.beat.strobes.eq(beat.strobes | Mux(joins, held.beat.strobes, 0))
            for byte in range(self._bus):
                with m.If(beat.strobes[byte] | ~joins):
                    m.d.sync += held.beat.data.word_select(byte, 8).eq(beat.data.word_select(byte, 8))
        with m.Elif(leaving):
            m.d.sync += holding.eq(0)
        return holding


def _padded(value: Value, bits: int) -> Value:
    return Cat(value, Const(0, bits - len(value)))
