"""The parts of the engine, wired together. With external memory, a streamer stands beside the datapath.

request -> controller -> datapath -> selector -> reply
               ^            |           |
               +------------+-----------+
"""

from amaranth import Module, Signal
from amaranth.lib import wiring

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.rtl.compute.datapath import Datapath
from utgen_hdl.rtl.control.controller import Controller
from utgen_hdl.rtl.control.sharing import SharingController
from utgen_hdl.rtl.dma.master import transfer_signature
from utgen_hdl.rtl.dma.streamer import Streamer
from utgen_hdl.rtl.pipeline import broadcast
from utgen_hdl.rtl.ports import LoadPort, Ports
from utgen_hdl.rtl.sampling.selector import Selector
from utgen_hdl.rtl.slots import (
    slot_of,
)

_CONTROLLER_PORTS = ("settings", "hold", "busy", "refusal")


class Engine(wiring.Component):
    """From a request's ids to its reply's tokens.

    `settings` are latched with a request's first beat. `hold` keeps a request from beginning. `busy` lasts
    from the cycle after a first beat until no reply is owed. The signals named `trace` say
    which instruction of the listing each result comes from, and at which side, step, layer and position.
    """

    request: Ports
    reply: Ports
    settings: Ports
    hold: Signal
    busy: Signal
    refusal: Signal
    saturations: Signal
    harmed: Signal
    published: Ports
    load: LoadPort
    transfers: Ports

    def __init__(self, config: Config, builtin: bool = True) -> None:
        self._config = config
        self._controller = (SharingController if config.slots.several else Controller)(config)
        self._datapath = Datapath(config, self._controller.commands, builtin)
        self._selector = Selector(config, self._controller.commands.program.heads)
        self._outward = ("saturations", "harmed")
        super().__init__(
            {
                **{
                    name: self._controller.signature.members[name] for name in ("request", *_CONTROLLER_PORTS)
                },
                "reply": self._selector.signature.members["reply"],
                **{name: self._datapath.signature.members[name] for name in ("published", *self._outward)},
                **(
                    {"transfers": wiring.Out(transfer_signature(config.window))}
                    if config.window
                    else {"load": self._datapath.signature.members["load"]}
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.controller = controller = self._controller
        m.submodules.datapath = datapath = self._datapath
        m.submodules.selector = selector = self._selector
        wiring.connect(m, wiring.flipped(self.request), controller.request)
        wiring.connect(m, selector.reply, wiring.flipped(self.reply))
        self._pass_on(m, controller, _CONTROLLER_PORTS)
        self._pass_on(m, datapath, self._outward)
        broadcast(m, datapath.published, self.published)

        result = datapath.result
        for asking, answering in zip(controller.selections, selector.selections, strict=True):
            wiring.connect(m, asking, answering)
        broadcast(m, controller.group, datapath.group)
        broadcast(m, result, selector.result)
        m.d.comb += [
            datapath.tile.eq(controller.tile),
            datapath.step_weights.eq(controller.step_weights),
            datapath.inverse_temperatures.eq(selector.inverse_temperatures),
            selector.powers.eq(datapath.powers),
        ]
        for slot, logit in enumerate(controller.halting_logits):
            tag = result.payload.tag
            m.d.comb += [
                logit.valid.eq(result.valid & tag.watch.halt & (slot_of(self._config.slots, tag) == slot)),
                logit.payload.eq(result.payload.values[0]),
            ]
        if self._config.host_encoder:
            self._store_elements(m, controller.element, datapath.element)
        if self._config.window:
            self._stream(m)
        else:
            wiring.connect(m, wiring.flipped(self.load), datapath.load)
        self._trace(m, result, datapath.origin)
        return m

    def _pass_on(self, m: Module, part: wiring.Component, names: tuple[str, ...]) -> None:
        for name in names:
            outer, inner = getattr(self, name), getattr(part, name)
            m.d.comb += inner.eq(outer) if self.signature.members[name].flow is wiring.In else outer.eq(inner)

    def _stream(self, m: Module) -> None:
        controller, datapath = self._controller, self._datapath
        m.submodules.streamer = streamer = Streamer(
            self._config, controller.commands, controller.slot_contexts, datapath.stored.payload.shape()
        )
        wiring.connect(m, controller.stream, streamer.stream)
        wiring.connect(m, streamer.transfers, wiring.flipped(self.transfers))
        broadcast(m, datapath.stored, streamer.results)
        m.d.comb += [
            datapath.load.enable.eq(streamer.load_enable),
            datapath.load.address.eq(streamer.load_address),
            datapath.load.data.eq(streamer.load_data),
            streamer.wrong_image.eq(datapath.wrong_image),
        ]
        for port in self._config.rings:
            reads = datapath.tile if port in TILE_PORTS else datapath.group.payload.reads
            m.d.comb += getattr(reads, port).eq(streamer.addresses[port])

    def _store_elements(self, m: Module, received: Ports, stored: Ports) -> None:
        """The encoder's output goes where the program's first product reads it."""
        first = next(each for each in self._config.work if each.feed.is_product)
        base = first.addresses[Port.OPERAND].base
        m.d.comb += [
            stored.valid.eq(received.valid),
            stored.payload.word.eq(base + received.payload.word),
            *(stored.payload[name].eq(received.payload[name]) for name in ("column", "value", "exponent")),
        ]

    def _trace(self, m: Module, result: Ports, origin: Ports) -> None:
        """For benches and waveforms. Nothing in the core reads these signals."""
        values = {"valid": result.valid, "values": result.payload.values.as_value()}
        values |= {"replying": self._selector.replying} if self._config.slots.requests > 1 else {}
        for name, value in (values | {name: getattr(origin, name) for name, _ in origin.shape()}).items():
            m.d.comb += Signal(len(value), name=f"trace_{name}").eq(value)
