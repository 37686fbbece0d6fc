"""Where requests come in, and stay until they are answered."""

from amaranth import Array, Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.rtl.control.receiver import LoadedModel, Receiver, Vectors
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, broadcast
from utgen_hdl.rtl.ports import SETTINGS, Refusal
from utgen_hdl.rtl.slots import add_numbered


class Held(wiring.PureInterface):
    """A request that has come in. These are its receiver's ports of the same names."""

    started: Signal
    replied: Signal
    position: Signal
    latched: data.View
    requested: Signal
    refused: Signal
    length: Signal
    symbol: Signal


class Intake(wiring.Component):
    """A receiver for each of the `requests` that can be open. They take turns; the last was `newest`."""

    latency = Receiver.latency

    request: Stream[data.View]
    settings: data.View
    hold: Signal
    busy: Signal
    refusal: Signal
    element: Stream[data.View]
    requests: list[Held]
    newest: Signal

    def __init__(self, config: Config, model: LoadedModel | None = None) -> None:
        count = config.slots.requests
        self._vectors = (
            Vectors(config.width, config.geometry.columns, config.formats) if config.host_encoder else None
        )
        self._receivers = [
            Receiver(config.request_length, config.source_vocabulary, config.id_bits, self._vectors, model)
            for _ in range(count)
        ]
        ports = self._receivers[0].signature.members
        members = {
            "request": ports["request"],
            "settings": In(SETTINGS),
            "hold": In(1),
            "busy": Out(1),
            "refusal": Out(Refusal),
            "requests": Out(wiring.Signature({name: ports[name] for name in Held.__annotations__})).array(
                count
            ),
            "newest": Out(counter(count)),
        }
        if self._vectors:
            members["element"] = ports["element"]
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        add_numbered(m, "receiver", self._receivers)
        for receiver, held in zip(self._receivers, self.requests, strict=True):
            m.d.comb += [
                receiver.settings.eq(self.settings),
                receiver.hold.eq(self.hold),
                receiver.started.eq(held.started),
                receiver.replied.eq(held.replied),
                receiver.position.eq(held.position),
                held.latched.eq(receiver.latched),
                held.requested.eq(receiver.requested),
                held.refused.eq(receiver.refused),
                held.length.eq(receiver.length),
                held.symbol.eq(receiver.symbol),
            ]
        m.d.comb += self.busy.eq(Cat(receiver.busy for receiver in self._receivers).any())
        first, *others = self._receivers
        if self._vectors:
            broadcast(m, first.element, self.element)
        if others:
            self._take_turns(m)
        else:
            wiring.connect(m, wiring.flipped(self.request), first.request)
            m.d.comb += self.refusal.eq(first.refusal)
        return m

    def _take_turns(self, m: Module) -> None:
        request, turn = self.request, Signal.like(self.newest, name="turn")
        m.d.comb += request.ready.eq(Array(receiver.request.ready for receiver in self._receivers)[turn])
        for index, receiver in enumerate(self._receivers):
            m.d.comb += [
                receiver.request.valid.eq(request.valid & (turn == index)),
                receiver.request.payload.eq(request.payload),
            ]
            with m.If(receiver.refused):
                m.d.sync += self.refusal.eq(receiver.refusal)
        with m.If(request.valid & request.ready & request.payload.last):
            m.d.sync += [self.newest.eq(turn), turn.eq(Mux(turn == len(self._receivers) - 1, 0, turn + 1))]
