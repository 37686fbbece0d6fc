"""The AXI4 master. It is outside the engine, since an abort must not break the bus's rules."""

from collections.abc import Sequence
from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.isa.header import LINE_BYTES, Traits
from utgen_hdl.memory_port import OUTSTANDING, PAGE_BYTES, MemoryPort, Window
from utgen_hdl.rtl.dma.coalescer import run_layout
from utgen_hdl.rtl.pipeline import Stream, handshake
from utgen_hdl.rtl.ports import Fault

PAGE_BITS = exact_log2(PAGE_BYTES)
_INCREMENTING = 0b01
WRITE_GAP = 4  # the most idle cycles between writes that are kept together


class AxiPort(wiring.PureInterface):
    """Those signals of an AXI4 master that this one uses."""

    awaddr: Signal
    awlen: Signal
    awsize: Signal
    awburst: Signal
    awvalid: Signal
    awready: Signal
    wdata: Signal
    wstrb: Signal
    wlast: Signal
    wvalid: Signal
    wready: Signal
    bresp: Signal
    bvalid: Signal
    bready: Signal
    araddr: Signal
    arlen: Signal
    arsize: Signal
    arburst: Signal
    arvalid: Signal
    arready: Signal
    rdata: Signal
    rresp: Signal
    rlast: Signal
    rvalid: Signal
    rready: Signal


class _AddressChannel(NamedTuple):
    name: str
    address: Signal
    length: Signal
    size: Signal
    burst: Signal
    valid: Signal
    ready: Signal


def axi_signature(port: MemoryPort) -> wiring.Signature:
    def address_channel(prefix: str) -> dict[str, wiring.Member]:
        return {
            f"{prefix}id": Out(1),
            f"{prefix}addr": Out(port.address_bits),
            f"{prefix}len": Out(8),
            f"{prefix}size": Out(3),
            f"{prefix}burst": Out(2),
            f"{prefix}lock": Out(1),
            f"{prefix}cache": Out(4),
            f"{prefix}prot": Out(3),
            f"{prefix}qos": Out(4),
            f"{prefix}valid": Out(1),
            f"{prefix}ready": In(1),
        }

    return wiring.Signature(
        {
            **address_channel("aw"),
            "wdata": Out(port.bus_bits),
            "wstrb": Out(port.bus_bytes),
            "wlast": Out(1),
            "wvalid": Out(1),
            "wready": In(1),
            "bid": In(1),
            "bresp": In(2),
            "bvalid": In(1),
            "bready": Out(1),
            **address_channel("ar"),
            "rid": In(1),
            "rdata": In(port.bus_bits),
            "rresp": In(2),
            "rlast": In(1),
            "rvalid": In(1),
            "rready": Out(1),
        }
    )


def _bus_signature(port: MemoryPort) -> wiring.Signature:
    """Without AxCACHE and AxPROT, which are parameters of the top."""
    members = axi_signature(port).members
    return wiring.Signature({name: members[name] for name in members if not name.endswith(("cache", "prot"))})


def burst_layout(window: Window, ports: int = 1) -> data.StructLayout:
    """In beats from the base, each as wide as that many `ports`."""
    return run_layout(window.bytes // window.port.bus_bytes // ports, window.port.longest_burst // ports)


def written_beat(window: Window) -> data.StructLayout:
    return data.StructLayout({"data": window.port.bus_bits, "strobes": window.port.bus_bytes})


class Transfers(wiring.PureInterface):
    """The master, as the engine sees it. A write is `unanswered` from the cycle after its burst is taken."""

    read_bursts: Stream[data.View]
    read_beats: Stream[Signal]
    write_bursts: Stream[data.View]
    write_beats: Stream[data.View]
    unanswered: Signal
    wrong_image: Signal
    probing: Signal
    misfit: Signal


def transfer_signature(window: Window, ports: int = 1) -> wiring.Signature:
    return wiring.Signature(
        {
            "read_bursts": Out(handshake(burst_layout(window, ports))),
            "read_beats": In(handshake(ports * window.port.bus_bits)),
            "write_bursts": Out(handshake(burst_layout(window))),
            "write_beats": Out(handshake(written_beat(window))),
            "unanswered": In(1),
            "wrong_image": Out(1),
            "probing": Out(1),
            "misfit": Out(1),
        }
    )


class MasterControl(wiring.PureInterface):
    """The master, as the host interface sees it. `base_page` is taken while no request is `running`."""

    base_page: Signal
    running: Signal
    stopped: Signal
    quiet: Signal
    fault: enum.EnumView


def control_signature(window: Window) -> wiring.Signature:
    return wiring.Signature(
        {
            "base_page": Out(window.port.address_bits - PAGE_BITS),
            "running": Out(1),
            "stopped": Out(1),
            "quiet": In(1),
            "fault": In(Fault),
        }
    )


def join_controls(m: Module, host: MasterControl, masters: Sequence[MasterControl]) -> None:
    """The host sees the masters as one, with the fault of the first that has any."""
    m.d.comb += host.quiet.eq(Cat(master.quiet for master in masters).all())
    for master in reversed(masters):
        m.d.comb += [
            master.base_page.eq(host.base_page),
            master.running.eq(host.running),
            master.stopped.eq(host.stopped),
        ]
        with m.If(master.fault != Fault.NONE):
            m.d.comb += host.fault.eq(master.fault)


class Master(wiring.Component):
    """Adds the base to each burst, and finishes every burst that it has begun, whatever the engine does.

    After a `fault`, or while the engine is `stopped`, it begins no more: reads are dropped, and writes end
    with no strobes. It is `quiet` when memory owes nothing. A burst that would leave the window, write to the
    image or pass the port's last address is a fault too, and never reaches the bus.
    """

    latency = 2

    transfers: Transfers
    control: MasterControl
    bus: AxiPort

    def __init__(self, window: Window, traits: Traits | None = None) -> None:
        """A general core's `window` is the largest that it takes, and its `traits` have the model's own."""
        self._window, self._traits = window, traits
        self._levels = exact_log2(window.port.bus_bytes)
        self._halted = Signal(name="halted")
        self._found = Signal(Fault, name="found")
        self._awake = Signal(name="awake")  # keeps the readies low in reset
        super().__init__(
            {
                "transfers": In(transfer_signature(window)),
                "control": In(control_signature(window)),
                "bus": Out(_bus_signature(window.port)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus, control, transfers = self.bus, self.control, self.transfers
        base_page = Signal.like(control.base_page, name="base_page")
        sending = Signal()
        with m.If(~control.running & control.quiet):
            m.d.sync += base_page.eq(control.base_page)
        m.d.sync += self._awake.eq(1)
        m.d.comb += self._halted.eq(control.stopped | (control.fault != Fault.NONE))
        m.d.comb += bus.bready.eq(self._awake)

        ar = _AddressChannel("ar", bus.araddr, bus.arlen, bus.arsize, bus.arburst, bus.arvalid, bus.arready)
        aw = _AddressChannel("aw", bus.awaddr, bus.awlen, bus.awsize, bus.awburst, bus.awvalid, bus.awready)
        read_ends = bus.rvalid & bus.rready & bus.rlast
        write_ends = bus.bvalid & bus.bready
        yielding = self._yield_to_writes(m)
        reading, _ = self._address(m, ar, transfers.read_bursts, base_page, yielding, read_ends)
        writing, begins = self._address(m, aw, transfers.write_bursts, base_page, sending, write_ends)
        self._read(m)
        self._write(m, begins, sending)
        m.d.comb += [control.quiet.eq(~reading & ~writing), transfers.unanswered.eq(writing | self._halted)]

        with m.If(write_ends & bus.bresp[1]):
            m.d.comb += self._found.eq(Fault.WRITE)
        with m.If(transfers.wrong_image):
            m.d.comb += self._found.eq(Fault.IMAGE)
        if self._traits is not None:
            with m.If(transfers.misfit):
                m.d.comb += self._found.eq(Fault.MISFIT)
        with m.If(control.stopped):
            m.d.sync += control.fault.eq(Fault.NONE)
        with m.Elif(control.fault == Fault.NONE):
            m.d.sync += control.fault.eq(self._found)
        return m

    def _yield_to_writes(self, m: Module) -> Signal:
        """Whether reads wait. One between a K's short writes would turn a DRAM round, twice."""
        lately = Signal(WRITE_GAP)
        yielding = Signal()
        m.d.sync += [lately.eq(Cat(self.bus.awvalid, lately)), yielding.eq(self.bus.awvalid | lately.any())]
        return yielding

    def _address(
        self,
        m: Module,
        channel: _AddressChannel,
        bursts: Stream[data.View],
        base_page: Signal,
        waiting: Value,
        answered: Value,
    ) -> tuple[Signal, Signal]:
        """Gives whether any burst is on its way, and whether one is put on the bus at this edge."""
        window, levels = self._window, self._levels
        valid, ready = channel.valid, channel.ready
        m.d.comb += [channel.size.eq(levels), channel.burst.eq(_INCREMENTING)]

        first, more = bursts.payload.first, bursts.payload.more
        offset = first.shift_left(levels)
        page = base_page + offset[PAGE_BITS:]
        taken = Signal(name=f"{channel.name}_taken")
        allowed = Signal(name=f"{channel.name}_allowed")
        begins = Signal(name=f"{channel.name}_begins")
        active = Signal(name=f"{channel.name}_active")
        outstanding = Signal(range(OUTSTANDING + 1), name=f"{channel.name}_outstanding")
        inside = self._is_inside(offset, writes=channel.name == "aw")
        in_block = first[: exact_log2(window.port.burst_bytes) - levels]
        within_block = (in_block + more).shift_left(levels) < window.port.burst_bytes
        m.d.comb += [
            bursts.ready.eq(~taken & ~valid & ~waiting & ~self._halted & (outstanding != OUTSTANDING)),
            begins.eq(taken & allowed),
            active.eq(taken | outstanding.any()),
        ]
        m.d.sync += [
            taken.eq(bursts.valid & bursts.ready),
            valid.eq(begins | (valid & ~ready)),
            outstanding.eq(outstanding + begins - answered),
        ]
        with m.If(bursts.valid & bursts.ready):
            m.d.sync += [
                channel.address.eq(Cat(offset[:PAGE_BITS] | Const(0, PAGE_BITS), page)),
                channel.length.eq(more),
            ]
            m.d.sync += allowed.eq(inside & within_block & ~page[len(base_page) :].any())
        with m.If(taken & ~allowed):
            m.d.comb += self._found.eq(Fault.ADDRESS)
        return active, begins

    def _is_inside(self, offset: Value, *, writes: bool) -> Value:
        window, traits = self._window, self._traits
        if traits is None:
            inside, is_past_image = offset < window.bytes, offset >= window.image_bytes
        else:  # The first page can always be read, since its header gives the window.
            page = offset[PAGE_BITS:]
            inside = (page < traits.window_pages) | (page == 0)
            is_past_image = offset[exact_log2(LINE_BYTES) :] >= traits.image_lines
            # A probe comes before any header is known.
            inside, is_past_image = inside | self.transfers.probing, is_past_image | self.transfers.probing
        return inside & is_past_image if writes else inside

    def _read(self, m: Module) -> None:
        bus, beats = self.bus, self.transfers.read_beats
        m.d.comb += bus.rready.eq(self._awake & (~beats.valid | beats.ready | self._halted))
        with m.If(bus.rready):
            m.d.sync += [
                beats.valid.eq(bus.rvalid & ~bus.rresp[1] & ~self._halted),
                beats.payload.eq(bus.rdata),
            ]
            with m.If(bus.rvalid & bus.rresp[1]):
                m.d.comb += self._found.eq(Fault.READ)

    def _write(self, m: Module, begins: Signal, sending: Signal) -> None:
        bus, beats = self.bus, self.transfers.write_beats
        more = Signal.like(bus.awlen, name="more_beats")
        has_way = ~bus.wvalid | bus.wready
        m.d.comb += beats.ready.eq(sending & has_way)
        with m.If(has_way):
            m.d.sync += bus.wvalid.eq(0)
        with m.If(begins):
            m.d.sync += [sending.eq(1), more.eq(bus.awlen)]
        with m.Elif(beats.ready & (beats.valid | self._halted)):
            m.d.sync += [bus.wvalid.eq(1), bus.wlast.eq(more == 0), sending.eq(more != 0), more.eq(more - 1)]
            m.d.sync += Cat(bus.wdata, bus.wstrb).eq(Mux(self._halted, 0, beats.payload))
