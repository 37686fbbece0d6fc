"""Stores K, V and spilled vectors, in bursts where they lie together.

results -> queue -> spread into beats -> merge -+-> coalescer -> bursts
                                                +-> queue ----> beats
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.memory_port import STORED_RESULTS
from utgen_hdl.rtl.dma.coalescer import Coalescer
from utgen_hdl.rtl.dma.master import burst_layout, written_beat
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.key_value_buffer import chosen_lanes, spread
from utgen_hdl.rtl.memory.queue import Queue
from utgen_hdl.rtl.pipeline import flow, handshake, record
from utgen_hdl.rtl.ports import Ports


class Writer(wiring.Component):
    """Each result is `promised` when its beat is issued, which needs `has_room`.

    It is `storing` from then until memory has answered. A burst waits for more to fill it, until a `flush`.
    Strobes leave the rest of a tile as it is, so K and V lie as the lanes read them.
    """

    promised: Signal
    has_room: Signal
    results: Ports
    flush: Signal
    unanswered: Signal
    storing: Signal
    bursts: Ports
    beats: Ports

    def __init__(self, config: Config, result: data.StructLayout) -> None:
        assert config.window is not None
        window, port = config.window, config.window.port
        self._geometry, self._word_bytes, self._bus = config.geometry, config.word_bytes, port.bus_bytes
        self._has_scales, longest = config.formats.dynamic, port.longest_burst
        self._results, self._beats = (
            Queue(result, STORED_RESULTS),
            Queue(written_beat(window), max(2 * longest, 8)),
        )
        self._coalescer = Coalescer(window.bytes // port.bus_bytes, longest)
        super().__init__(
            {
                **dict.fromkeys(("promised", "flush", "unanswered"), In(1)),
                **dict.fromkeys(("has_room", "storing"), Out(1)),
                "results": In(flow(result)),
                "bursts": Out(handshake(burst_layout(window))),
                "beats": Out(handshake(written_beat(window))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.results, m.submodules.beats = results, beats = self._results, self._beats
        m.submodules.coalescer = coalescer = self._coalescer
        m.d.comb += [
            results.entering.valid.eq(self.results.valid),
            results.entering.payload.eq(self.results.payload),
        ]
        wiring.connect(m, beats.leaving, wiring.flipped(self.beats))
        wiring.connect(m, coalescer.runs, wiring.flipped(self.bursts))

        layout = data.StructLayout(
            {"address": len(coalescer.addresses.payload), "beat": beats.leaving.payload.shape()}
        )
        fresh = handshake(layout).create(path=("fresh",))
        self._spread(m, results.leaving, fresh)
        owed = Signal(range(STORED_RESULTS))
        flushing = Signal()
        holding = self._merge(m, fresh, flushing)
        upstream = self.promised | owed.any() | fresh.valid
        m.d.comb += coalescer.flush.eq(flushing & ~holding)
        m.d.sync += [
            owed.eq(owed + self.promised - (results.leaving.valid & results.leaving.ready)),
            self.has_room.eq(owed < STORED_RESULTS - 3),
            flushing.eq(self.flush & ~upstream),
            self.storing.eq(upstream | holding | ~coalescer.empty | self.unanswered),
        ]
        return m

    def _spread(self, m: Module, results: Ports, fresh: Ports) -> None:
        """A result is a word of the spills or a tile. A scale follows the last tile of its head."""
        result, geometry = results.payload, self._geometry
        part, scaling, ends_word = (
            Signal(counter(max(self._word_bytes.values()) // self._bus)),
            Signal(),
            Signal(),
        )
        moving = ~fresh.valid | fresh.ready
        wanted = Signal()  # A beat with no strobes is left out.

        def give(memory: Memory, address: Value, word: Value, strobes: Value) -> None:
            size, bus, beat = self._word_bytes[memory], self._bus, fresh.payload.beat
            word, strobes = _padded(word, 8 * size), _padded(strobes, size)
            levels = abs(exact_log2(size) - exact_log2(bus))
            if size >= bus:
                index = part[:levels]
                address, word = Cat(index, address), word.word_select(index, 8 * bus) if levels else word
                strobes, last = (
                    strobes.word_select(index, bus) if levels else strobes,
                    part == size // bus - 1,
                )
            else:
                strobes = Cat(Mux(address[:levels] == each, strobes, 0) for each in range(bus // size))
                address, word, last = address[levels:], word.replicate(bus // size), Const(1)
            m.d.comb += [ends_word.eq(last), wanted.eq(strobes.any())]
            with m.If(moving):
                m.d.sync += [fresh.payload.address.eq(address), beat.data.eq(word), beat.strobes.eq(strobes)]

        with m.If(scaling):
            if self._has_scales:
                strobes = Cat(
                    (result.row == row).replicate(OPERAND_BITS // 8) for row in range(geometry.rows)
                )
                give(
                    Memory.CACHE_SCALES, result.scale_address, result.scale.replicate(geometry.rows), strobes
                )
        with m.Elif(result.to_cache):
            rows, columns = chosen_lanes(geometry, result)
            tile = spread(geometry, [value[:8] for value in result["values"]], result.is_value)
            give(Memory.CACHE, result.address, tile, Cat(row & column for row in rows for column in columns))
        with m.Else():
            values = result["values"].as_value()
            give(Memory.SPILLS, result.address, values, Const(-1, len(values) // 8))

        scale_follows = result.has_scale & ~scaling if self._has_scales else Const(0, 1)
        m.d.comb += results.ready.eq(moving & results.valid & ends_word & ~scale_follows)
        with m.If(moving):
            m.d.sync += fresh.valid.eq(results.valid & wanted)
        with m.If(moving & results.valid):
            m.d.sync += part.eq(Mux(ends_word, 0, part + 1))
            with m.If(ends_word):
                m.d.sync += scaling.eq(scale_follows)

    def _merge(self, m: Module, fresh: Ports, flushing: Signal) -> Signal:
        """Words that are narrower than the bus share a beat. Gives whether one is held for that."""
        addresses, beats = self._coalescer.addresses, self._beats.entering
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
