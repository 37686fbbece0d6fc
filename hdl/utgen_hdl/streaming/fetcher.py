"""Keeps the rings filled.

for each ring:  scout -> gatherer --+-> bursts
                                    +-> orders -> unpacker <- beats
"""

from dataclasses import dataclass

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.compiler.design import Design
from utgen_hdl.control.commands import Commands
from utgen_hdl.isa.addresses import Port
from utgen_hdl.layouts import counter, flags
from utgen_hdl.memory.queue import Queue
from utgen_hdl.memory_port import OUTSTANDING
from utgen_hdl.pipeline import broadcast, flow, handshake, register
from utgen_hdl.ports import Ports
from utgen_hdl.streaming.gatherer import Gatherer
from utgen_hdl.streaming.master import burst_layout
from utgen_hdl.streaming.ring import Ring
from utgen_hdl.streaming.scout import Scout
from utgen_hdl.streaming.unpacker import Unpacker


@dataclass(frozen=True)
class _Feeder:
    scout: Scout
    gatherer: Gatherer
    ring: Ring
    word_bytes: int


class Fetcher(wiring.Component):
    """Reads all that the instructions after a `jump` will, in order, as far ahead as the rings have room.

    The `load` ports fill the rings' RAMs. `addresses` says where each word that was taken lies, as late after
    the beat as the instruction decoder says everything else.
    """

    jump: Ports
    bearings: data.View
    active: Signal
    takes: data.View
    stocked: data.View
    addresses: data.View
    bursts: Ports
    beats: Ports
    load_enable: Signal
    load_address: Signal
    load_data: Signal

    def __init__(self, design: Design, commands: Commands, bearings: data.ArrayLayout) -> None:
        assert design.window is not None
        window, self._port = design.window, design.window.port
        self.latency = design.timing.address
        self._feeders: dict[Port, _Feeder] = {}
        for port, memory in design.rings.items():
            size, depth = design.word_bytes[memory], design.ram_depths[memory]
            self._feeders[port] = _Feeder(
                Scout(port, commands, bearings, window.bytes // size, design.model.sharers),
                Gatherer(window.bytes // size, self._port.run_words(size, depth)),
                Ring(depth, design.timing.command),
                size,
            )
        feeders = self._feeders.values()
        longest = 1 << max(len(each.gatherer.runs.payload.more) for each in feeders)
        self._unpacker = Unpacker([8 * each.word_bytes for each in feeders], self._port.bus_bits, longest)
        addresses = {str(port): each.ring.oldest.shape() for port, each in self._feeders.items()}
        super().__init__(
            {
                "jump": In(flow(counter(len(commands.program)))),
                "bearings": In(bearings),
                "active": In(commands.slots.count),
                "takes": In(flags(design.rings)),
                "stocked": Out(flags(design.rings)),
                "addresses": Out(data.StructLayout(addresses)),
                "bursts": Out(handshake(burst_layout(window))),
                "beats": In(handshake(self._port.bus_bits)),
                "load_enable": Out(len(design.rings)),
                "load_address": Out(max(shape.width for shape in addresses.values())),
                "load_data": Out(len(self._unpacker.word)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.unpacker = unpacker = self._unpacker
        m.submodules.orders = orders = Queue(unpacker.orders.payload.shape(), OUTSTANDING)
        wiring.connect(m, orders.leaving, unpacker.orders)
        wiring.connect(m, wiring.flipped(self.beats), unpacker.beats)
        m.d.comb += [self.load_enable.eq(unpacker.fill), self.load_data.eq(unpacker.word)]
        for index, (port, feeder) in enumerate(self._feeders.items()):
            self._feed(m, port, feeder, unpacker.fill[index])
        self._choose(m, orders.entering)
        return m

    def _feed(self, m: Module, port: Port, feeder: _Feeder, fill: Value) -> None:
        scout, gatherer, ring = feeder.scout, feeder.gatherer, feeder.ring
        for name, unit in {"scout": scout, "gatherer": gatherer, "ring": ring}.items():
            m.submodules[f"{port}_{name}"] = unit
        broadcast(m, self.jump, scout.jump)
        m.d.comb += [
            scout.bearings.eq(self.bearings),
            scout.active.eq(self.active),
            scout.addresses.ready.eq(gatherer.addresses.ready & ring.has_room),
            gatherer.addresses.valid.eq(scout.addresses.valid & ring.has_room),
            gatherer.addresses.payload.eq(scout.addresses.payload),
            gatherer.flush.eq(scout.done),
            ring.reserve.eq(scout.addresses.valid & scout.addresses.ready),
            ring.fill.eq(fill),
            ring.take.eq(self.takes[port]),
            self.stocked[port].eq(ring.stocked),
            self.addresses[port].eq(register(m, ring.oldest, f"{port}_address", self.latency)),
        ]
        with m.If(fill):
            m.d.comb += self.load_address.eq(ring.newest)

    def _choose(self, m: Module, orders: Ports) -> None:
        """Tiles go last. The other rings ask seldom, and no tile can be used without them."""
        bursts, bus = self.bursts, self._port.bus_bytes
        turn = ~bursts.valid & orders.ready
        with m.If(bursts.ready):
            m.d.sync += bursts.valid.eq(0)
        for index, feeder in reversed(list(enumerate(self._feeders.values()))):
            runs, run = feeder.gatherer.runs, feeder.gatherer.runs.payload
            if feeder.word_bytes >= bus:
                levels, skip = exact_log2(feeder.word_bytes // bus), Const(0, 1)
                first, more = run.first.shift_left(levels), Cat(Const((1 << levels) - 1, levels), run.more)
            else:
                levels = exact_log2(bus // feeder.word_bytes)
                skip = run.first[:levels]
                first, more = run.first[levels:], (skip + run.more)[levels:]
            m.d.comb += runs.ready.eq(turn)
            with m.If(turn & runs.valid):
                m.d.sync += [bursts.valid.eq(1), bursts.payload.first.eq(first), bursts.payload.more.eq(more)]
                m.d.comb += [orders.valid.eq(1), orders.payload.ring.eq(index)]
                m.d.comb += [orders.payload.skip.eq(skip), orders.payload.more.eq(run.more)]
            turn &= ~runs.valid
