"""Where requests come in, and stay until they are answered."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from utgen_hdl.config import Config
from utgen_hdl.rtl.control.receiver import Receiver, Vectors
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import broadcast
from utgen_hdl.rtl.ports import Ports
from utgen_hdl.rtl.slots import add_numbered

_OWN = ("started", "replied", "position", "latched", "requested", "refused", "length", "symbol")


class Intake(wiring.Component):
    """A receiver for each of the `requests` that can be open. They take turns; the last was `newest`."""

    latency = Receiver.latency

    request: Ports
    settings: Ports
    hold: Signal
    busy: Signal
    refusal: Signal
    element: Ports
    requests: list[Ports]
    newest: Signal

    def __init__(self, config: Config) -> None:
        count = config.slots.requests
        vectors = (
            Vectors(config.width, config.geometry.columns, config.formats) if config.host_encoder else None
        )
        self._receivers = [
            Receiver(config.request_length, config.source_vocabulary, config.id_bits, vectors)
            for _ in range(count)
        ]
        members = self._receivers[0].signature.members
        super().__init__(
            {
                **{name: member for name, member in members.items() if name not in _OWN},
                "requests": Out(wiring.Signature({name: members[name] for name in _OWN})).array(count),
                "newest": Out(counter(count)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        receivers, first = self._receivers, self._receivers[0]
        add_numbered(m, "receiver", receivers)
        for receiver, request in zip(receivers, self.requests, strict=True):
            for port in _OWN:
                inner, outer = getattr(receiver, port), getattr(request, port)
                enters = receiver.signature.members[port].flow is wiring.In
                m.d.comb += inner.eq(outer) if enters else outer.eq(inner)
            m.d.comb += [receiver.settings.eq(self.settings), receiver.hold.eq(self.hold)]
        m.d.comb += self.busy.eq(Cat(each.busy for each in receivers).any())
        if "element" in self.signature.members:
            broadcast(m, first.element, self.element)
        if len(receivers) == 1:
            wiring.connect(m, wiring.flipped(self.request), first.request)
            m.d.comb += self.refusal.eq(first.refusal)
        else:
            self._take_turns(m)
        return m

    def _take_turns(self, m: Module) -> None:
        request, turn = self.request, Signal.like(self.newest, name="turn")
        m.d.comb += request.ready.eq(Array(each.request.ready for each in self._receivers)[turn])
        for index, receiver in enumerate(self._receivers):
            m.d.comb += [
                receiver.request.valid.eq(request.valid & (turn == index)),
                receiver.request.payload.eq(request.payload),
            ]
            with m.If(receiver.refused):
                m.d.sync += self.refusal.eq(receiver.refusal)
        with m.If(request.valid & request.ready & request.payload.last):
            m.d.sync += [self.newest.eq(turn), turn.eq(Mux(turn == len(self._receivers) - 1, 0, turn + 1))]
