"""Where requests come in, and stay until they are answered."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.header import Traits
from utgen_hdl.rtl.control.receiver import Receiver
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow
from utgen_hdl.rtl.ports import SETTINGS, Refusal
from utgen_hdl.rtl.slots import add_numbered


class Received(wiring.PureInterface):
    """A request that has come in. These are its receiver's ports of the same names."""

    started: Signal
    replied: Signal
    position: Signal
    held: Signal
    token: Stream[Signal]
    guess: Stream[Signal]
    latched: data.View
    busy: Signal
    storing: Signal
    requested: Signal
    refused: Signal
    length: Signal
    count: Signal
    symbol: Signal


class Intake(wiring.Component):
    """A receiver for each of the `requests` that can be open, each with its own room for K and V.

    The settings choose which takes a request, and that waits while it is busy. The last that has `arrived`
    is `newest`. `held` is of the conversation that the settings would continue.
    """

    latency = Receiver.latency

    request: Stream[data.View]
    settings: data.View
    hold: Signal
    forget: Signal
    busy: Signal
    refusal: Signal
    held: Signal
    element: Stream[data.View]
    requests: list[Received]
    arrived: Stream[Signal]
    newest: Signal

    def __init__(self, config: Config, traits: Traits, known: Signal | None = None) -> None:
        count = config.slots.requests
        self._host_encoder = config.host_encoder
        self._receivers = [Receiver(config, traits, known) for _ in range(count)]
        ports = self._receivers[0].signature.members
        received = wiring.Signature({name: ports[name] for name in Received.__annotations__})
        members = {
            "request": ports["request"],
            "settings": In(SETTINGS),
            "hold": In(1),
            "forget": In(1),
            "busy": Out(1),
            "refusal": Out(Refusal),
            "held": ports["held"].flip(),
            "requests": Out(received).array(count),
            "arrived": Out(flow(counter(count))),
            "newest": Out(counter(count)),
        }
        if config.host_encoder:
            members["element"] = ports["element"]
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        add_numbered(m, "receiver", self._receivers)
        for receiver, received in zip(self._receivers, self.requests, strict=True):
            broadcast(m, received.token, receiver.token)
            broadcast(m, received.guess, receiver.guess)
            m.d.comb += [receiver.settings.eq(self.settings), receiver.hold.eq(self.hold)]
            for name in ("started", "replied", "position", "held"):
                m.d.comb += getattr(receiver, name).eq(getattr(received, name))
            for name in ("latched", "busy", "storing", "requested", "refused", "length", "count", "symbol"):
                m.d.comb += getattr(received, name).eq(getattr(receiver, name))
        m.d.comb += [
            self.busy.eq(Cat(receiver.busy for receiver in self._receivers).any()),
            self.arrived.valid.eq(self.request.valid & self.request.ready & self.request.payload.last),
        ]
        first, *others = self._receivers
        if self._host_encoder:
            broadcast(m, first.element, self.element)
        continued: Value | int = 0
        if others:
            continued = self._share_out(m)
        else:
            wiring.connect(m, wiring.flipped(self.request), first.request)
            m.d.comb += self.refusal.eq(first.refusal)
        held = Array(received.held for received in self.requests)[continued]
        m.d.sync += self.held.eq(Mux(self.settings.conversation > len(self._receivers), 0, held))
        return m

    def _share_out(self, m: Module) -> Value:
        """Gives the receiver of the conversation that the settings would continue."""
        request, settings, count = self.request, self.settings, len(self._receivers)
        in_turn, target, taking = (
            Signal.like(self.newest, name=name) for name in ("in_turn", "target", "taking")
        )
        latest = Signal.like(self.newest, name="latest", reset_less=True)  # It outlasts an abort.
        is_named = settings.conversation.any() & (settings.conversation <= count)
        continued = Mux(is_named, (settings.conversation - 1)[: len(latest)], latest)
        within_packet = Signal()
        m.d.comb += [
            target.eq(Mux(within_packet, taking, Mux(is_named | settings.keep.any(), continued, in_turn))),
            request.ready.eq(Array(receiver.request.ready for receiver in self._receivers)[target]),
            self.arrived.payload.eq(target),
        ]
        for index, receiver in enumerate(self._receivers):
            m.d.comb += [
                receiver.request.valid.eq(request.valid & (target == index)),
                receiver.request.payload.eq(request.payload),
            ]
            with m.If(receiver.refused):
                m.d.sync += self.refusal.eq(receiver.refusal)
        with m.If(self.forget & ~self.busy):
            m.d.sync += latest.eq(0)
        with m.If(request.valid & request.ready):
            m.d.sync += [within_packet.eq(~request.payload.last), taking.eq(target)]
        with m.If(self.arrived.valid):
            m.d.sync += [self.newest.eq(target), in_turn.eq(Mux(target == count - 1, 0, target + 1))]
        for index, receiver in enumerate(self._receivers):
            with m.If(receiver.storing):
                m.d.sync += latest.eq(index)
        return continued
