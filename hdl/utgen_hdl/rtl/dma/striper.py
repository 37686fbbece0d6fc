"""Reads through several ports as through one that is as wide as all of them.

            +-> port 0 -+
bursts -----+    ...    +--> rotator --> banks --> wide beats, in order
            +-> port N -+
"""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.memory_port import OUTSTANDING, STRIPED_BEATS, Window
from utgen_hdl.rtl.dma.coalescer import run_layout
from utgen_hdl.rtl.dma.fifo_pointers import FifoPointers
from utgen_hdl.rtl.dma.master import Transfers, transfer_signature
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.fifo import Fifo
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.pipeline import Stream, record, register, valid_after

_PLACE_BITS = exact_log2(STRIPED_BEATS)


class Striper(wiring.Component):
    """Gives each burst of the `engine` to one of the `masters`, and puts their answers back in order.

    A burst is asked for only when the banks have room for it, so no port ever waits for another, and ports
    that share one path to memory cannot lock each other out. All writes go through port 0, which keeps
    them in order.

    A wide beat is one beat from each bank. The ports take turns at the banks, each a bank ahead of the last,
    so one that has a beat in every cycle is never held up.
    """

    engine: Transfers
    masters: list[Transfers]

    def __init__(self, window: Window) -> None:
        port = self._port = window.port
        self._levels = exact_log2(port.ports)
        self._longest = port.longest_burst // port.ports
        self._piece = data.StructLayout({"valid": 1, "place": _PLACE_BITS, "beat": port.bus_bits})
        self.latency = self._turns = (self._levels + 1) // 2
        super().__init__(
            {
                "engine": In(transfer_signature(window, port.ports)),
                "masters": Out(transfer_signature(window)).array(port.ports),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ports, engine, first = range(self._port.ports), self.engine, self.masters[0]
        wiring.connect(m, wiring.flipped(engine.write_bursts), wiring.flipped(first.write_bursts))
        wiring.connect(m, wiring.flipped(engine.write_beats), wiring.flipped(first.write_beats))
        m.d.comb += [
            engine.unanswered.eq(first.unanswered),
            first.wrong_image.eq(engine.wrong_image),
            first.misfit.eq(engine.misfit),
        ]

        claims = [Fifo(run_layout(STRIPED_BEATS, self._longest), 2 * OUTSTANDING) for _ in ports]
        stocks = [FifoPointers(STRIPED_BEATS, held=1) for _ in ports]
        turn = data.StructLayout({"port": self._levels, "more": counter(self._longest)})
        m.submodules.turns = turns = Fifo(turn, self._port.outstanding_reads)
        pieces = []
        for port in ports:
            m.submodules[f"claims_{port}"], m.submodules[f"stock_{port}"] = claims[port], stocks[port]
            piece, ends_beat = self._receive(m, port, claims[port].r_stream)
            m.d.comb += stocks[port].fill.eq(valid_after(m, ends_beat, f"landed_{port}", self._turns + 1))
            pieces.append(piece)
        oldest = Signal(_PLACE_BITS + 1)
        self._ask(m, oldest, [fifo.w_stream for fifo in claims], turns.w_stream)
        self._give(m, oldest, self._rotate(m, pieces), stocks, turns.r_stream)
        return m

    def _ask(
        self, m: Module, oldest: Signal, claims: list[Stream[data.View]], turns: Stream[data.View]
    ) -> None:
        """Each port has its own stretches of the banks' places, so that all get as many beats."""
        bursts, levels = self.engine.read_bursts, self._levels
        newest = Signal.like(oldest, name="newest")
        burst = record(bursts.payload.shape(), "burst")
        place = Signal(_PLACE_BITS, reset_less=True)
        asking = Signal(self._port.ports)
        owner = newest[exact_log2(self._longest) :][:levels]
        has_room = valid_after(m, (newest - oldest)[: len(oldest)] < STRIPED_BEATS - self._longest, "room")
        m.d.comb += [
            bursts.ready.eq(~asking.any() & has_room & turns.ready),
            turns.valid.eq(bursts.valid & bursts.ready),
            turns.payload.port.eq(owner),
            turns.payload.more.eq(bursts.payload.more),
        ]
        for port, (master, claim) in enumerate(zip(self.masters, claims, strict=True)):
            m.d.comb += [
                master.read_bursts.valid.eq(asking[port]),
                master.read_bursts.payload.first.eq(burst.first.shift_left(levels)),
                master.read_bursts.payload.more.eq(Cat(Const(-1, levels), burst.more)),
                claim.valid.eq(asking[port] & master.read_bursts.ready),  # The master allows fewer than fit.
                claim.payload.first.eq(place),
                claim.payload.more.eq(burst.more),
            ]
            with m.If(master.read_bursts.ready):
                m.d.sync += asking[port].eq(0)
        with m.If(turns.valid):
            m.d.sync += [
                burst.eq(bursts.payload),
                place.eq(newest),
                asking.eq(1 << owner),
                newest.eq(newest + bursts.payload.more + 1),
            ]

    def _receive(self, m: Module, port: int, claims: Stream[data.View]) -> tuple[data.View, Value]:
        """Gives the port's beat with its place, and whether it is the last part of a wide one."""
        beats = self.masters[port].read_beats
        part = Signal(self._levels, name=f"part_{port}")
        lag = Signal(self._levels, init=port, name=f"lag_{port}")  # of `part` behind the bank of its turn
        done = Signal.like(claims.payload.more, name=f"done_{port}")
        taking = beats.valid & beats.ready
        ends_beat = taking & part.all()
        m.d.comb += [
            beats.ready.eq(claims.valid & (lag == 0)),
            claims.ready.eq(ends_beat & (done == claims.payload.more)),
        ]
        m.d.sync += [part.eq(part + taking), lag.eq(lag + ~taking)]
        with m.If(ends_beat):
            m.d.sync += done.eq(Mux(claims.ready, 0, done + 1))
        piece = data.View(self._piece, Signal(self._piece.size, name=f"piece_{port}"))
        m.d.comb += [
            piece.valid.eq(taking),
            piece.place.eq(claims.payload.first + done),
            piece.beat.eq(beats.payload),
        ]
        return piece, ends_beat

    def _rotate(self, m: Module, pieces: list[data.View]) -> list[data.View]:
        """Port `p` comes out at bank `p + phase`. Each stage chooses among four, as one LUT can."""
        phase = Signal(self._levels)
        m.d.sync += phase.eq(phase + 1)
        for stage in range(self._turns):
            digit = register(m, phase, f"phase_{stage}", stage)[2 * stage :][:2]
            turned = [record(self._piece, f"turned_{stage}_{bank}") for bank in range(len(pieces))]
            for bank, piece in enumerate(turned):
                choices = Cat(pieces[bank - steps * 4**stage] for steps in range(1 << len(digit)))
                m.d.sync += piece.eq(choices.word_select(digit, self._piece.size))
            pieces = turned
        return pieces

    def _give(
        self,
        m: Module,
        oldest: Signal,
        pieces: list[data.View],
        stocks: list[FifoPointers],
        turns: Stream[data.View],
    ) -> None:
        beats, turn = self.engine.read_beats, turns.payload
        given = Signal.like(turn.more, name="given")
        popping = Signal()
        is_there = Cat(stock.stocked for stock in stocks).bit_select(turn.port, 1)
        next_oldest = Mux(popping, oldest + 1, oldest)
        m.d.comb += [
            popping.eq(turns.valid & is_there & (~beats.valid | beats.ready)),
            turns.ready.eq(popping & (given == turn.more)),
            *(stock.take.eq(popping & (turn.port == port)) for port, stock in enumerate(stocks)),
        ]
        m.d.sync += [oldest.eq(next_oldest), beats.valid.eq(popping | (beats.valid & ~beats.ready))]
        banks = [Ram(self._port.bus_bits, STRIPED_BEATS) for _ in pieces]
        for index, (bank, piece) in enumerate(zip(banks, pieces, strict=True)):
            m.submodules[f"bank_{index}"] = bank
            m.d.comb += [
                bank.write_enable.eq(piece.valid),
                bank.write_address.eq(piece.place),
                bank.write_data.eq(piece.beat),
                bank.read_address.eq(next_oldest),
            ]
        with m.If(popping):
            m.d.sync += [
                given.eq(Mux(turns.ready, 0, given + 1)),
                beats.payload.eq(Cat(bank.read_data for bank in banks)),
            ]
