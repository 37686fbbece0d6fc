"""The two RAMs that a host can read: the latest reply, and the newest symbol's vectors."""

from itertools import accumulate, product

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Region
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, flow
from utgen_hdl.rtl.ports import published_layout, reply_layout
from utgen_hdl.rtl.slots import for_each


class ReplyWindow(wiring.Component):
    """Keeps the beat that is on offer as token number `count`, in a ring.

    `token` follows `index` by 2 cycles, and is 0 from `count` on, where the RAM holds older replies.
    """

    latency = 2

    offered: Signal
    beat: data.View
    count: Signal
    index: Signal
    token: data.View

    def __init__(self, config: Config) -> None:
        self._depth = config.reply_ring
        self._layout = data.StructLayout(
            {
                "token": range(config.vocabulary),
                "probability": 16,
                "steps": range(config.decoder.max_steps + 1),
            }
        )
        super().__init__(
            {
                "offered": In(1),
                "beat": In(reply_layout(config.id_bits)),
                "count": In(range(config.decoder.max_length + 1)),
                "index": In(range(max(2, self._depth))),
                "token": Out(self._layout),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self._layout, self._depth)
        kept = self._layout(ram.write_data)
        m.d.comb += [
            ram.write_enable.eq(self.offered),
            ram.write_address.eq(self.count),
            kept.token.eq(self.beat.token),
            kept.probability.eq(self.beat.probability),
            kept.steps.eq(self.beat.steps),
            ram.read_address.eq(self.index),
        ]
        delivered = Signal()
        m.d.sync += [
            delivered.eq(self.index < self.count),
            self.token.eq(Mux(delivered, ram.read_data, 0)),
        ]
        return m


class VectorWindow(wiring.Component):
    """Keeps what the engine last published of each region.

    `element` follows `region` and `index` by 4 cycles. It is 0 unless `readable`, which must be low from
    before the engine publishes until every region is whole. With drafts, the newest symbol is not known until
    its token is chosen. So each slot has a bank, of which one is `shown`.
    """

    latency = 4

    published: Stream[data.View]
    shown: Signal
    readable: Signal
    region: enum.EnumView
    index: Signal
    element: Signal

    def __init__(self, config: Config) -> None:
        self._rows = config.geometry.rows
        self._word = data.ArrayLayout(signed(config.formats.activation_bits), config.geometry.rows)
        words = [ceiling(length, config.geometry.rows) for length in config.regions.values()]
        self._bases = dict(zip(config.regions, accumulate(words, initial=0), strict=False))
        self._bank, self._banks = sum(words), config.vector_banks
        self._depth = self._banks * self._bank
        super().__init__(
            {
                "published": In(flow(published_layout(config))),
                **({"shown": In(range(self._banks))} if self._banks > 1 else {}),
                "readable": In(1),
                "region": In(Region),
                "index": In(range(max(2, *config.regions.values()))),
                "element": Out(self._word.elem_shape),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self._word, self._depth, wanted=self.readable, single_port=True)
        self._write(m, ram)
        self._read(m, ram)
        return m

    def _base(self, m: Module, region: enum.EnumView, bank: Value, name: str) -> Signal:
        base = Signal(range(self._depth), name=name)
        with m.Switch(Cat(region, bank)):
            for (known, address), number in product(self._bases.items(), range(self._banks)):
                with m.Case(number << len(region.as_value()) | known.value):
                    m.d.comb += base.eq(number * self._bank + address)
        return base

    def _write(self, m: Module, ram: Ram) -> None:
        beat = self.published.payload
        kept = self.published.valid
        if Region.DISTRIBUTION not in self._bases:
            kept &= beat.region != Region.DISTRIBUTION
        bank = beat.slot if self._banks > 1 else Const(0, 0)
        base = self._base(m, beat.region, bank, "write_base")
        address = Signal.like(ram.write_address, reset_less=True)
        values = Signal(ram.width, reset_less=True)
        writing = Signal()
        m.d.sync += [writing.eq(kept), values.eq(beat["values"])]
        with m.If(kept):
            latest = for_each(len(address), self._banks, "latest")[bank] if self._banks > 1 else address
            m.d.sync += [each.eq(Mux(beat.first, base, latest + 1)) for each in (address, latest)]
        m.d.comb += [ram.write_enable.eq(writing), ram.write_address.eq(address), ram.write_data.eq(values)]

    def _read(self, m: Module, ram: Ram) -> None:
        lane_bits = self._rows.bit_length() - 1
        address = Signal.like(ram.read_address, reset_less=True)
        word = Signal(self._word, reset_less=True)
        lane = Signal(max(1, lane_bits), reset_less=True)  # Verilog has no empty vectors.
        was_readable = Signal(3)
        bank = self.shown if self._banks > 1 else Const(0, 0)
        m.d.comb += ram.read_address.eq(address)
        m.d.sync += [
            address.eq(self._base(m, self.region, bank, "read_base") + self.index[lane_bits:]),
            lane.eq(self.index[:lane_bits]),
            word.eq(ram.read_data),
            was_readable.eq(Cat(self.readable, was_readable)),
            self.element.eq(Mux(was_readable.all(), Array(word)[lane], 0)),
        ]
