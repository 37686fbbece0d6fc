"""The top of a core: the engine and its registers, behind AXI ports."""

from types import SimpleNamespace
from typing import Literal

from amaranth import Cat, ClockDomain, DomainRenamer, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import NARROW_IDS, Config
from utgen_hdl.memory_port import MemoryPort, Window
from utgen_hdl.rtl.dma.master import Master, axi_signature, join_controls
from utgen_hdl.rtl.dma.prober import Prober
from utgen_hdl.rtl.dma.striper import Striper
from utgen_hdl.rtl.engine import Engine
from utgen_hdl.rtl.host.axi_lite import AXI_LITE, AxiLitePort
from utgen_hdl.rtl.host.interface import HostInterface
from utgen_hdl.rtl.ports import AxiStream, Parameter
from utgen_hdl.rtl.slots import add_numbered

Reset = Literal["high", "low"]
RESET_PORTS: dict[Reset, str] = {"high": "rst", "low": "rst_n"}

_PROT, _CACHE = 0b010, 0b0011
_HANDSHAKE = {"tvalid": Out(1), "tready": In(1), "tlast": Out(1)}


def memory_parameters(port: MemoryPort) -> tuple[Parameter, ...]:
    """Linux on a Zynq UltraScale+ lives in the non-secure world, and gives a device uncached memory."""

    def outputs(signal: str) -> tuple[str, ...]:
        return tuple(f"{name}_{channel}{signal}" for name in port.names for channel in ("aw", "ar"))

    prot = "Every burst's AxPROT. The default is unprivileged, non-secure data"
    cache = "Every burst's AxCACHE. The default is normal, bufferable and not cached"
    return (
        Parameter("AXI_PROT", 3, _PROT, outputs("prot"), prot),
        Parameter("AXI_CACHE", 4, _CACHE, outputs("cache"), cache),
    )


def bus_ports(id_bits: int = NARROW_IDS) -> wiring.Signature:
    """The ports that the cores of every release have."""
    request = wiring.Signature({"tdata": Out(id_bits), **_HANDSHAKE})
    reply = wiring.Signature({"tdata": Out(2 * id_bits), "tuser": Out(8), **_HANDSHAKE})
    return wiring.Signature({"s_axis": In(request), "m_axis": Out(reply), "s_axil": In(AXI_LITE)})


def core_ports(id_bits: int, reset: Reset, port: MemoryPort | None = None) -> wiring.Signature:
    memory = dict.fromkeys(port.names, Out(axi_signature(port))) if port else {}
    return wiring.Signature(
        {"clk": In(1), RESET_PORTS[reset]: In(1), **bus_ports(id_bits).members, "irq": Out(1), **memory}
    )


class Core(wiring.Component):
    """A Universal Transformer: a request's ids go in on `s_axis`, and its tokens come out on `m_axis`.

    `s_axil` leads to the registers, which can carry requests and replies too. A request's cycles depend on
    its lengths and step counts; DATASHEET.md gives them, with the ports and the registers.
    """

    clk: Signal
    rst: Signal
    rst_n: Signal
    s_axis: AxiStream
    m_axis: AxiStream
    s_axil: AxiLitePort
    irq: Signal

    def __init__(self, config: Config, builtin: bool = True, reset: Reset = "high") -> None:
        self._config = config = config.machine
        self._builtin = builtin
        self._reset = reset
        super().__init__(core_ports(config.id_bits, reset, config.window.port if config.window else None))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        engine = Engine(self._config, self._builtin)
        m.submodules.engine = DomainRenamer("abortable")(engine)
        m.submodules.host = host = HostInterface(self._config, self._builtin)
        self._add_domain(m, "sync", self.rst if self._reset == "high" else ~self.rst_n)
        self._add_domain(m, "abortable", host.stopped)
        _connect_part(m, host.engine, engine)
        wiring.connect(m, wiring.flipped(self.s_axil), host.bus)
        if self._config.window is not None:
            self._join_memory(m, self._config.window, engine, host)
        self._join_streams(m, host)
        m.d.comb += self.irq.eq(host.irq)
        return m

    def _add_domain(self, m: Module, name: str, reset: Value) -> None:
        domain = ClockDomain(name, local=True)
        m.domains += domain
        m.d.comb += [domain.clk.eq(self.clk), domain.rst.eq(reset)]

    def _join_streams(self, m: Module, host: HostInterface) -> None:
        request, reply = host.request, host.reply
        m.d.comb += [
            request.valid.eq(self.s_axis.tvalid),
            request.payload.data.eq(self.s_axis.tdata),
            request.payload.last.eq(self.s_axis.tlast),
            self.s_axis.tready.eq(request.ready),
            self.m_axis.tvalid.eq(reply.valid),
            self.m_axis.tdata.eq(Cat(reply.payload.token, reply.payload.probability)),
            self.m_axis.tuser.eq(reply.payload.steps),
            self.m_axis.tlast.eq(reply.payload.last),
            reply.ready.eq(self.m_axis.tready),
        ]

    def _join_memory(self, m: Module, window: Window, engine: Engine, host: HostInterface) -> None:
        """engine -> striper, with several ports -> prober, on the first -> a master for each"""
        buses, transfers = [getattr(self, name) for name in window.port.names], [engine.transfers]
        if len(buses) > 1:
            striper = Striper(window)
            m.submodules.striper = DomainRenamer("abortable")(striper)
            wiring.connect(m, engine.transfers, striper.engine)
            transfers = striper.masters
        prober = Prober(window)
        m.submodules.prober = DomainRenamer("abortable")(prober)
        wiring.connect(m, transfers[0], prober.engine)
        wiring.connect(m, host.probe, prober.control)

        masters = [Master(window, engine.traits if self._config.capacity else None) for _ in buses]
        add_numbered(m, "master", masters)
        for bus, master, source in zip(buses, masters, [prober.master, *transfers[1:]], strict=True):
            wiring.connect(m, source, master.transfers)
            _connect_part(m, master.bus, bus)
            m.d.comb += [prot.eq(_PROT) for prot in (bus.awprot, bus.arprot)]
            m.d.comb += [cache.eq(_CACHE) for cache in (bus.awcache, bus.arcache)]
        join_controls(m, host.memory, [master.control for master in masters])


def _connect_part(m: Module, part: wiring.PureInterface, whole: object) -> None:
    """Join `part` to those ports of `whole` that have the same names."""
    signature = part.signature  # type: ignore[attr-defined]
    shared = {name: getattr(whole, name) for name in signature.members}
    wiring.connect(m, part, SimpleNamespace(signature=signature.flip(), **shared))
