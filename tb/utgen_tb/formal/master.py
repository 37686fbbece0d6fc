"""The rules of AXI4 and of the window, on the master that drives the port to external memory."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.header import LINE_BYTES
from utgen_hdl.memory_port import OUTSTANDING, PAGE_BYTES, Window
from utgen_hdl.rtl.dma.master import PAGE_BITS, Master
from utgen_hdl.rtl.pipeline import register
from utgen_hdl.rtl.ports import Fault
from utgen_hdl.rtl.traits import trait_registers
from utgen_tb.formal.harness import Harness, Method

_INCREMENTING = 0b01


class _MasterHarness(Harness):
    @staticmethod
    def applies(design: Design) -> bool:
        return design.window is not None

    @property
    def window(self) -> Window:
        assert self.design.window is not None
        return self.design.window

    def wrap_master(self) -> None:
        """A general core's header may give any window that the core takes."""
        window, traits = self.window, None
        self.bytes: Value | int = window.bytes
        self.image_bytes: Value | int = window.image_bytes
        if self.design.capacity:
            config = self.design.config.machine
            window, widest = config.window or window, trait_registers(config)
            pages = self.constant(Value.cast(widest.window_pages).shape(), "window_pages")
            lines = self.constant(Value.cast(widest.image_lines).shape(), "image_lines")
            traits = widest._replace(window_pages=pages, image_lines=lines)
            self.bytes, self.image_bytes = pages * PAGE_BYTES, lines * LINE_BYTES
            self.assume(1, (pages > 0) & (self.bytes <= window.bytes))
        master = self.wrap("master", Master(window, traits))
        self.bus, self.control, self.transfers = master.bus, master.control, master.transfers

    def pins(self, channel: str, *names: str) -> list[Any]:
        return [getattr(self.bus, channel + name) for name in names]

    def passes(self, channel: str) -> Value:
        return Cat(self.pins(channel, "valid", "ready")).all()


class MasterHandshakes(_MasterHarness):
    name = "AXI4 handshakes"
    claim = (
        "Each address and written beat stands unchanged until it is taken. A write has as many beats as its "
        "length says, with wlast on the last, and at most 16 bursts are owed each way. An error becomes a "
        "fault, and its data never reach the engine. Once stopped or faulted, the master takes no burst, "
        "ends its writes without strobes and never holds memory up. It is quiet only when memory owes "
        "nothing, and then soon. The valids and readies are low in reset."
    )
    assumptions = ("Memory answers only bursts that it has taken whole, and is reset with the core.",)
    method = Method.INDUCTION

    depth = 8

    def monitor(self, m: Module) -> None:
        self.wrap_master()
        bus, control = self.bus, self.control
        halted = control.stopped | (control.fault != Fault.NONE)
        read_begins, write_begins, beat_begins = (
            self._stands("ar", "addr", "len"),
            self._stands("aw", "addr", "len"),
            self._stands("w", "data", "strb", "last"),
        )
        unsent = self._follow_beats(m, write_begins)
        reads = self._owed(m, "ar", self.passes("r") & bus.rlast)
        writes = self._owed(m, "aw", self.passes("b"))
        self.assume(bus.rvalid, reads.any())
        self.assume(bus.bvalid, writes.any() & (writes + (bus.awvalid & ~write_begins) > unsent))
        self.rule("unsent_is_unanswered", 1, unsent + write_begins <= writes + bus.awvalid)

        offering = bus.arvalid | bus.awvalid | bus.wvalid
        settled = ~offering & (reads == 0) & (writes == 0)
        self.rule("quiet_when_nothing_is_owed", control.quiet, settled & (unsent == 0))
        self.rule("quiet_in_the_end", settled & self.before(halted), control.quiet)
        self.rule("writes_are_unanswered", bus.awvalid | writes.any(), self.transfers.unanswered)
        self.rule(
            "quiet_in_reset", register(m, self.reset, "was_reset"), ~offering & ~bus.rready & ~bus.bready
        )
        self.rule("halted_begins_nothing", self.before(halted, Master.latency), ~read_begins & ~write_begins)
        self.rule("halted_writes_nothing", self.before(halted) & beat_begins, bus.wstrb == 0)
        self.rule("halted_takes_answers", halted & ~settled, bus.rready & bus.bready)
        self.rule("halted_ends_its_writes", self.before(halted) & unsent.any(), bus.wvalid)
        self._faults()

        self.cover("two_reads_owed", reads == 2)
        self.cover("beats_before_their_address", bus.awvalid & self.before(self.passes("w") & bus.wlast))
        self.cover("address_before_the_last_beat", unsent == 2)
        self.cover("halted_inside_a_write", self.before(halted) & beat_begins & bus.wlast)
        self.cover("drained", halted & control.quiet & self.before(writes.any()))

    def _stands(self, channel: str, *payload: str) -> Value:
        """Gives whether the channel offers something new."""
        valid, ready = self.pins(channel, "valid", "ready")
        stalled = self.before(valid & ~ready)
        self.rule(f"{channel}_stands", stalled, valid & self.steady(Cat(self.pins(channel, *payload))))
        return valid & ~stalled

    def _owed(self, m: Module, channel: str, answered: Value) -> Signal:
        """The bursts that memory has taken and not answered."""
        owed, (valid,) = Signal(range(OUTSTANDING + 2), name=f"{channel}_owed"), self.pins(channel, "valid")
        m.d.sync += owed.eq(owed + self.passes(channel) - answered)
        self.rule(f"{channel}_owes_few", 1, owed + valid <= OUTSTANDING)
        self.rule(f"{channel}_is_counted", 1, owed + valid == self.inside(f"{channel}_outstanding"))
        return owed

    def _follow_beats(self, m: Module, begins: Value) -> Signal:
        """Gives how many writes were offered before this cycle, and still lack their last beat."""
        bus, ends = self.bus, self.passes("w") & self.bus.wlast
        unsent = Signal(range(3), name="unsent")
        more, next_length = (Signal.like(bus.awlen, name=name) for name in ("more", "next_length"))
        m.d.sync += unsent.eq(unsent + begins - ends)
        with m.If(self.passes("w")):
            m.d.sync += more.eq(Mux(bus.wlast, next_length, more - 1))
        with m.If(begins & (unsent == ends)):
            m.d.sync += more.eq(bus.awlen)
        with m.Elif(begins):
            m.d.sync += next_length.eq(bus.awlen)
        self.rule("two_writes_at_most", begins, unsent < 2)
        self.rule("beat_has_a_burst", bus.wvalid, unsent.any())
        self.rule("last_beat_is_marked", bus.wvalid, bus.wlast == (more == 0))

        sending, ending = self.inside("sending"), bus.wvalid & bus.wlast
        to_send = Mux(begins, bus.awlen, Mux(ending, next_length, more - bus.wvalid))
        self.rule("writes_are_counted", 1, sending + ending == unsent + begins)
        self.rule("beats_are_counted", sending, self.inside("more_beats") == to_send)
        return unsent

    def _faults(self) -> None:
        bus, control, beats = self.bus, self.control, self.transfers.read_beats
        read_fails, write_fails = self.passes("r") & bus.rresp[1], self.passes("b") & bus.bresp[1]
        faulted = control.fault != Fault.NONE
        found = read_fails | write_fails | self.transfers.wrong_image
        self.rule("error_is_a_fault", self.before(found & ~control.stopped), faulted)
        self.rule("fault_stands", self.before(faulted & ~control.stopped), self.steady(control.fault))
        self.rule("failed_read_is_dropped", self.before(read_fails), ~beats.valid)
        self.cover("read_fails", control.fault == Fault.READ)
        self.cover("write_fails", control.fault == Fault.WRITE)


class MasterBursts(_MasterHarness):
    name = "AXI4 bursts"
    claim = (
        "Whatever the engine offers, and for any base, each burst is of whole, aligned, incrementing beats, "
        "is no longer than burst_beats, crosses no 4 KB and lies in the window, and no write touches the "
        "image. A burst that is withheld becomes a fault. The base changes only between requests."
    )
    assumptions = ("In a general core the window is its header's, and the host is not probing.",)
    method = Method.INDUCTION

    depth = 5

    def monitor(self, m: Module) -> None:
        self.wrap_master()
        control = self.control
        if self.design.capacity:
            self.assume(1, ~self.transfers.probing)
        page = Signal.like(control.base_page, name="page")
        with m.If(~control.running & control.quiet):
            m.d.sync += page.eq(control.base_page)
        self.rule("base_is_held", 1, self.inside("base_page") == page)
        self._bursts(m, "ar", self.transfers.read_bursts, page, 0)
        self._bursts(m, "aw", self.transfers.write_bursts, page, self.image_bytes)
        self.cover("burst_is_withheld", control.fault == Fault.ADDRESS)

    def _bursts(self, m: Module, channel: str, offered: Any, page: Signal, lowest: Value | int) -> None:
        """`lowest` is the first byte of the window that the channel may touch."""
        port, control, taken = self.window.port, self.control, offered.valid & offered.ready
        valid, address, length, size, kind = self.pins(channel, "valid", "addr", "len", "size", "burst")
        own_page = Signal.like(page, name=f"{channel}_page")
        with m.If(taken):
            m.d.sync += own_page.eq(page)
        start, count = address - own_page.shift_left(PAGE_BITS), (length + 1) * port.bus_bytes
        whole = (kind == _INCREMENTING) & (1 << size == port.bus_bytes) & (address % port.bus_bytes == 0)
        self.rule(f"{channel}_has_whole_beats", valid, whole)
        self.rule(f"{channel}_is_short", valid, length < port.burst_beats)
        self.rule(f"{channel}_keeps_to_a_page", valid, address[:PAGE_BITS] + count <= PAGE_BYTES)
        self.rule(f"{channel}_begins_inside", valid, start >= lowest)
        self.rule(f"{channel}_ends_inside", valid, start + count <= self.bytes)
        excused = (control.fault != Fault.NONE) | self.before(control.stopped)
        self.rule(f"{channel}_is_never_lost", self.before(taken, Master.latency), valid | excused)

        self.cover(f"{channel}_first_byte", valid & (start == lowest) & own_page.any())
        self.cover(f"{channel}_last_address", valid & (address + count == 1 << port.address_bits))
        if isinstance(lowest, Value) or lowest + port.burst_bytes <= self.window.bytes:
            self.cover(f"{channel}_longest", valid & (count == port.burst_bytes))
