"""The AXI4-Lite slave, which turns transfers into accesses that stand still for a fixed time."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.host.registers import ADDRESS_BITS

OKAY, SLVERR = 0b00, 0b10

# Cycles from a new address to the one in which its answer is taken.
WRITE_LATENCY = 4
READ_LATENCY = 6


class AxiLitePort(wiring.PureInterface):
    """Those signals of AXI4-Lite that the slave uses."""

    awaddr: Signal
    awvalid: Signal
    awready: Signal
    wdata: Signal
    wstrb: Signal
    wvalid: Signal
    wready: Signal
    bresp: Signal
    bvalid: Signal
    bready: Signal
    araddr: Signal
    arvalid: Signal
    arready: Signal
    rdata: Signal
    rresp: Signal
    rvalid: Signal
    rready: Signal


AXI_LITE = wiring.Signature(
    {
        "awaddr": Out(ADDRESS_BITS),
        "awprot": Out(3),
        "awvalid": Out(1),
        "awready": In(1),
        "wdata": Out(32),
        "wstrb": Out(4),
        "wvalid": Out(1),
        "wready": In(1),
        "bresp": In(2),
        "bvalid": In(1),
        "bready": Out(1),
        "araddr": Out(ADDRESS_BITS),
        "arprot": Out(3),
        "arvalid": Out(1),
        "arready": In(1),
        "rdata": In(32),
        "rresp": In(2),
        "rvalid": In(1),
        "rready": Out(1),
    }
)


class WriteAccess(wiring.PureInterface):
    """A write is `pending` until it is answered: at its `commit`, unless it is `stalled`."""

    pending: Signal
    commit: Signal
    address: Signal  # in words
    data: Signal
    strobes: Signal
    accepted: Signal
    stalled: Signal


class ReadAccess(wiring.PureInterface):
    address: Signal  # in words
    data: Signal
    mapped: Signal


WRITE = wiring.Signature(
    {
        "pending": Out(1),
        "commit": Out(1),
        "address": Out(ADDRESS_BITS - 2),
        "data": Out(32),
        "strobes": Out(4),
        "accepted": In(1),
        "stalled": In(1),
    }
)
READ = wiring.Signature({"address": Out(ADDRESS_BITS - 2), "data": In(32), "mapped": In(1)})


class AxiLiteSlave(wiring.Component):
    """One write and one read at a time, each independent of the other. Every output is a register.

    Since an access stands still until its answer is taken, whatever answers it can be a free-running
    pipeline with no valid bits. `rvalid` rises 7 edges after a read's address is taken, and `bvalid` 5 after
    a write's address and data, unless the write is stalled.
    """

    bus: AxiLitePort
    write: WriteAccess
    read: ReadAccess

    def __init__(self) -> None:
        super().__init__({"bus": In(AXI_LITE), "write": Out(WRITE), "read": Out(READ)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._write_channels(m)
        self._read_channels(m)
        return m

    def _write_channels(self, m: Module) -> None:
        bus, write = self.bus, self.write
        finished = bus.bvalid & bus.bready
        has_address = _take(m, "aw", bus.awvalid, bus.awready, [(write.address, bus.awaddr[2:])], finished)
        payload = [(write.data, bus.wdata), (write.strobes, bus.wstrb)]
        has_data = _take(m, "w", bus.wvalid, bus.wready, payload, finished)

        m.d.comb += write.pending.eq(has_address & has_data & ~bus.bvalid)
        m.d.comb += write.commit.eq(_after(m, "write", write.pending, WRITE_LATENCY))
        with m.If(write.commit):
            m.d.sync += bus.bresp.eq(Mux(write.accepted, OKAY, SLVERR))
        waiting = Signal()
        with m.If(write.commit | waiting):
            m.d.sync += [bus.bvalid.eq(~write.stalled), waiting.eq(write.stalled)]
        with m.If(finished):
            m.d.sync += bus.bvalid.eq(0)

    def _read_channels(self, m: Module) -> None:
        bus, read = self.bus, self.read
        finished = bus.rvalid & bus.rready
        has_address = _take(m, "ar", bus.arvalid, bus.arready, [(read.address, bus.araddr[2:])], finished)

        with m.If(_after(m, "read", has_address, READ_LATENCY)):
            m.d.sync += [
                bus.rvalid.eq(1),
                bus.rdata.eq(read.data),
                bus.rresp.eq(Mux(read.mapped, OKAY, SLVERR)),
            ]
        with m.If(finished):
            m.d.sync += bus.rvalid.eq(0)


def _take(
    m: Module,
    channel: str,
    valid: Signal,
    ready: Signal,
    payload: Sequence[tuple[Signal, Value]],
    finished: Value,
) -> Signal:
    """Keep one beat of a channel until the transfer is `finished`. Gives whether there is one."""
    full = Signal(name=f"{channel}_full")
    taken = valid & ready
    with m.If(taken):
        m.d.sync += [kept.eq(offered) for kept, offered in payload]
    stays_full = taken | (full & ~finished)
    m.d.sync += [full.eq(stays_full), ready.eq(~stays_full)]
    return full


def _after(m: Module, name: str, level: Signal, cycles: int) -> Signal:
    """A pulse, `cycles` after `level` rises."""
    before = Signal(name=f"{name}_was_pending")
    age = Signal(cycles, name=f"{name}_age")
    m.d.sync += [before.eq(level), age.eq(Cat(level & ~before, age))]
    return age[-1]
