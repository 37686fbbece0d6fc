"""The top of a core: the engine and its registers, behind AXI ports."""

from typing import Any

from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.compiler.design import Design
from utgen_hdl.engine import Engine
from utgen_hdl.host.axi_lite import AXI_LITE
from utgen_hdl.host.interface import HostInterface
from utgen_hdl.host.profile import Profile

_HANDSHAKE = {"tvalid": Out(1), "tready": In(1), "tlast": Out(1)}
REQUEST_STREAM = wiring.Signature({"tdata": Out(16), **_HANDSHAKE})
REPLY_STREAM = wiring.Signature({"tdata": Out(32), "tuser": Out(8), **_HANDSHAKE})
PORTS = wiring.Signature({"s_axis": In(REQUEST_STREAM), "m_axis": Out(REPLY_STREAM), "s_axil": In(AXI_LITE)})


class Core(wiring.Component):
    """The streams go straight to the engine. Unless `builtin`, requests wait until weights are loaded."""

    s_axis: Any
    m_axis: Any
    s_axil: Any

    def __init__(self, design: Design, builtin: bool = True) -> None:
        self._design = design
        self._builtin = builtin
        super().__init__(PORTS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.engine = engine = Engine(self._design, self._builtin)
        m.submodules.host = host = HostInterface(Profile.of(self._design), self._builtin)
        request, reply = engine.request, engine.reply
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

        wiring.connect(m, wiring.flipped(self.s_axil), host.bus)
        m.d.comb += [
            engine.settings.eq(host.settings),
            engine.hold.eq(host.hold),
            engine.load_enable.eq(host.load.enable),
            engine.load_address.eq(host.load.address),
            engine.load_data.eq(host.load.data),
            host.busy.eq(engine.busy),
            host.refusal.eq(engine.refusal),
            host.saturations.eq(engine.saturations),
            host.publishing.eq(engine.published.valid),
            host.published.eq(engine.published.payload),
            host.reply_valid.eq(reply.valid),
            host.reply_ready.eq(reply.ready),
            host.reply.eq(reply.payload),
        ]
        return m
