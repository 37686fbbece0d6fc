"""Keeps the rings filled.

for each ring:  address generator -> framer --+-> bursts
                                  +-> orders --+
                                     beats -> unpacker -> rings, checker

Where narrow words would hold the bus up, a diverter leads them to a second unpacker and checker.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.isa import checksum
from utgen_hdl.isa.addresses import RINGS, Port
from utgen_hdl.isa.header import VARIANT_BITS, Trait
from utgen_hdl.memory_port import MemoryPort
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.dma.address_generator import AddressGenerator
from utgen_hdl.rtl.dma.checker import Checker
from utgen_hdl.rtl.dma.diverter import Diverter
from utgen_hdl.rtl.dma.fifo_pointers import FifoPointers
from utgen_hdl.rtl.dma.framer import Checksums, Framer, Role
from utgen_hdl.rtl.dma.master import burst_layout
from utgen_hdl.rtl.dma.unpacker import Unpacker
from utgen_hdl.rtl.layouts import counter, flags
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, handshake, register
from utgen_hdl.rtl.ports import LoadPort, load_signature


@dataclass(frozen=True)
class _Feeder:
    address_generator: AddressGenerator
    framer: Framer
    ring: FifoPointers
    word_bytes: int
    is_narrow: bool


class _Way:
    """From the beats to the rings of some `feeders`, a word a cycle."""

    def __init__(self, feeders: list[_Feeder], rings: int, port: MemoryPort, seed: Trait) -> None:
        longest = 1 << max(len(feeder.framer.runs.payload.more) for feeder in feeders)
        self.sizes = sorted({checksum.BYTES, *(feeder.word_bytes for feeder in feeders)})
        word_bits = [8 * size for size in self.sizes]
        tag = data.StructLayout({"ring": counter(rings), "role": Role})
        self.unpacker = Unpacker(word_bits, 8 * port.read_bytes, longest, tag)
        self.orders = Fifo(self.unpacker.orders.payload.shape(), port.outstanding_reads)
        self.checker = Checker(rings, max(word_bits), seed)


def _checksums(commands: Commands, port: Port) -> Checksums:
    window, traits, place = commands.config.window, commands.traits, list(RINGS).index(port)
    assert window is not None
    if commands.ram:
        variant_bits, end = VARIANT_BITS, window.bytes // checksum.BYTES
    else:
        _, _, variant_bits, end = window.checksums[RINGS[port]]
    return Checksums(traits.checksum_bases[place], traits.checksum_shifts[place], variant_bits, end)


class Fetcher(wiring.Component):
    """Reads all that the instructions after a `jump` will, in order, as far ahead as the rings have room.

    `load` fills the rings' RAMs. `addresses` says where each word that was taken lies, as late after
    the beat as the instruction decoder says everything else.

    A frame's last word is stocked only when its checksum has come. If that is wrong, `damaged` pulses while
    the word is still at the start of the pipeline, and so before any token that depends on the frame. A
    request's first frame is judged by its second, and every token needs several.
    """

    jump: Stream[Signal]
    slot_contexts: data.View
    active: Signal
    takes: data.View
    stocked: data.View
    addresses: data.View
    bursts: Stream[data.View]
    beats: Stream[Signal]
    load: LoadPort
    idle: Signal
    damaged: Signal

    def __init__(self, commands: Commands) -> None:
        config = commands.config
        assert config.window is not None
        window, self._port = config.window, config.window.port
        self.latency = config.timing.address
        self._feeders: dict[Port, _Feeder] = {}
        for port, memory in config.rings.items():
            size, depth = config.word_bytes[memory], config.ram_depths[memory]
            framer = Framer(
                window.bytes // size, self._port.run_words(size, depth), _checksums(commands, port)
            )
            address_generator = AddressGenerator(port, commands, framer.reads.payload.shape())
            ring = FifoPointers(depth, config.timing.command)
            is_narrow = memory in config.narrow_rings
            self._feeders[port] = _Feeder(address_generator, framer, ring, size, is_narrow)
        feeders = self._feeders.values()
        self._ways = [
            _Way(own, len(feeders), self._port, commands.traits.fingerprint)
            for is_narrow in (False, True)
            if (own := [feeder for feeder in feeders if feeder.is_narrow == is_narrow])
        ]
        addresses = {str(port): feeder.ring.oldest.shape() for port, feeder in self._feeders.items()}
        super().__init__(
            {
                "jump": In(flow(counter(len(commands.program)))),
                "slot_contexts": In(commands.contexts),
                "active": In(commands.slots.count),
                "takes": In(flags(config.rings)),
                "stocked": Out(flags(config.rings)),
                "addresses": Out(data.StructLayout(addresses)),
                "bursts": Out(handshake(burst_layout(window, self._port.ports))),
                "beats": In(handshake(8 * self._port.read_bytes)),
                "load": Out(load_signature(config)),
                "idle": In(1),
                "damaged": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for prefix, way in zip(("", "narrow_"), self._ways, strict=False):
            m.submodules[f"{prefix}unpacker"] = way.unpacker
            m.submodules[f"{prefix}orders"] = way.orders
            m.submodules[f"{prefix}checker"] = way.checker
            wiring.connect(m, way.orders.r_stream, way.unpacker.orders)
            m.d.comb += getattr(self.load, f"{prefix}data").eq(way.unpacker.words.payload.data)
            self._check(m, way)
        for index, (port, feeder) in enumerate(self._feeders.items()):
            self._feed(m, index, port, feeder)
        if len(self._ways) == 1:
            wiring.connect(m, wiring.flipped(self.beats), self._ways[0].unpacker.beats)
            self._choose(m, self._ways[0].orders.w_stream.ready)
        else:
            self._divert(m, *self._ways)
        return m

    def _divert(self, m: Module, wide: _Way, narrow: _Way) -> None:
        m.submodules.diverter = diverter = Diverter(self._port)
        wiring.connect(m, wiring.flipped(self.beats), diverter.beats)
        wiring.connect(m, diverter.wide, wide.unpacker.beats)
        wiring.connect(m, diverter.narrow, narrow.unpacker.beats)
        routes, orders = diverter.routes, [way.orders.w_stream for way in self._ways]
        burst = self._choose(m, Cat(stream.ready for stream in (routes, *orders)).all())
        m.d.comb += [
            routes.valid.eq(orders[0].valid | orders[1].valid),
            routes.payload.narrow.eq(orders[1].valid),
            routes.payload.more.eq(burst.more),
        ]

        disagree = Signal()
        digests = wide.checker.digest, narrow.checker.digest
        m.d.sync += disagree.eq(digests[0].valid & digests[1].valid)
        with m.If(digests[0].payload == digests[1].payload):
            m.d.sync += disagree.eq(0)
        with m.If(disagree):
            m.d.comb += self.damaged.eq(1)

    def _feed(self, m: Module, index: int, port: Port, feeder: _Feeder) -> None:
        address_generator, framer, ring = feeder.address_generator, feeder.framer, feeder.ring
        m.submodules[f"{port}_address_generator"] = address_generator
        m.submodules[f"{port}_framer"] = framer
        m.submodules[f"{port}_ring"] = ring
        broadcast(m, self.jump, address_generator.jump)
        words = self._ways[feeder.is_narrow].unpacker.words
        word = words.payload
        arriving = words.valid & (word.tag.ring == index)
        m.d.comb += [
            address_generator.slot_contexts.eq(self.slot_contexts),
            address_generator.active.eq(self.active),
            address_generator.reads.ready.eq(framer.reads.ready & ring.has_room),
            framer.reads.valid.eq(address_generator.reads.valid & ring.has_room),
            framer.reads.payload.eq(address_generator.reads.payload),
            framer.flush.eq(address_generator.done),
            ring.reserve.eq(address_generator.reads.valid & address_generator.reads.ready),
            self.load.enable[index].eq(arriving & (word.tag.role != Role.CHECKSUM)),
            ring.fill.eq(arriving & ~(word.last & (word.tag.role == Role.LAST))),
            ring.take.eq(self.takes[port]),
            self.stocked[port].eq(ring.stocked),
            self.addresses[port].eq(register(m, ring.oldest, f"{port}_address", self.latency)),
        ]
        with m.If(word.tag.ring == index):
            m.d.comb += (self.load.narrow_address if feeder.is_narrow else self.load.address).eq(ring.newest)

    def _choose(self, m: Module, has_room: Value) -> data.View:
        """Gives the burst that is chosen in this cycle, if any."""
        bursts, bus = self.bursts, self._port.read_bytes
        chosen = Signal.like(bursts.payload, name="chosen")
        turn = ~bursts.valid & has_room
        with m.If(bursts.ready):
            m.d.sync += bursts.valid.eq(0)
        for ring, role, runs, word_bytes, way in self._askers():
            orders = way.orders.w_stream
            run, order = runs.payload, orders.payload
            if word_bytes >= bus:
                levels, skip = exact_log2(word_bytes // bus), Const(0, 1)
                first, more = run.first.shift_left(levels), Cat(Const((1 << levels) - 1, levels), run.more)
            else:
                levels = exact_log2(bus // word_bytes)
                skip = run.first[:levels]
                first, more = run.first[levels:], (skip + run.more)[levels:]
            m.d.comb += runs.ready.eq(turn)
            with m.If(turn & runs.valid):
                m.d.sync += bursts.valid.eq(1)
                m.d.comb += [chosen.first.eq(first), chosen.more.eq(more)]
                m.d.comb += [orders.valid.eq(1), order.size.eq(way.sizes.index(word_bytes))]
                m.d.comb += [
                    order.skip.eq(skip.shift_left(exact_log2(word_bytes // way.sizes[0]))),
                    order.more.eq(run.more),
                ]
                m.d.comb += [order.tag.ring.eq(ring), order.tag.role.eq(role)]
            turn &= ~runs.valid
        with m.If(~bursts.valid):
            m.d.sync += bursts.payload.eq(chosen)
        return chosen

    def _askers(self) -> Iterator[tuple[int, Role | Signal, Stream[data.View], int, _Way]]:
        """Tiles go last. The other rings ask seldom, and no tile can be used without them."""
        for ring, feeder in reversed(list(enumerate(self._feeders.values()))):
            way = self._ways[feeder.is_narrow]
            yield ring, feeder.framer.role, feeder.framer.runs, feeder.word_bytes, way
            yield ring, Role.CHECKSUM, feeder.framer.checksums, checksum.BYTES, way

    def _check(self, m: Module, way: _Way) -> None:
        checker, words, word = way.checker, way.unpacker.words, way.unpacker.words.payload
        m.d.comb += [
            checker.words.valid.eq(words.valid & (word.tag.role != Role.NONE)),
            checker.words.payload.data.eq(word.data),
            checker.words.payload.fifo.eq(word.tag.ring),
            checker.words.payload.is_checksum.eq(word.tag.role == Role.CHECKSUM),
            checker.idle.eq(self.idle),
        ]
        with m.If(checker.damaged):
            m.d.comb += self.damaged.eq(1)
