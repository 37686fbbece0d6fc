"""The parts of the engine, wired together. With external memory, a streamer stands beside the datapath.

request -> controller -> datapath -> selector -> reply
               ^            |           |
               +------------+-----------+
"""

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import TILE_PORTS, Port
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.datapath import Datapath
from utgen_hdl.rtl.control.controller import Controller
from utgen_hdl.rtl.dma.master import Transfers, transfer_signature
from utgen_hdl.rtl.dma.spooler import Spooler
from utgen_hdl.rtl.dma.streamer import Streamer
from utgen_hdl.rtl.drafting.ledger import Ledger
from utgen_hdl.rtl.pipeline import Stream, broadcast, handshake, register
from utgen_hdl.rtl.ports import (
    DRAFT_EVENTS,
    SETTINGS,
    LoadPort,
    Refusal,
    load_signature,
    request_layout,
    saturation_count,
)
from utgen_hdl.rtl.sampling.selector import Selector
from utgen_hdl.rtl.slots import slot_of


class Engine(wiring.Component):
    """From a request's ids to its reply's tokens.

    `settings` are latched with a request's first beat. `hold` keeps a request from beginning. `busy` lasts
    from the cycle after a first beat until no reply is owed. The signals named `trace` say
    which instruction of the listing each result comes from, and at which side, step, layer and position.
    """

    request: Stream[data.View]
    reply: Stream[data.View]
    settings: data.View
    hold: Signal
    busy: Signal
    refusal: Signal
    forget: Signal  # every conversation
    held: Signal
    saturations: Signal
    harmed: Signal
    published: Stream[data.View]
    load: LoadPort
    transfers: Transfers
    starved: Signal
    opening: Signal
    shown: Signal  # the slot whose published vectors are the newest symbol's
    draft_events: data.View

    def __init__(self, config: Config, builtin: bool = True) -> None:
        self._config = config = config.machine
        self._commands = Commands(config)
        self.traits = self._commands.traits
        self._controller = Controller(self._commands)
        self._datapath = Datapath(config, self._commands, builtin)
        self._selector = Selector(config, self._commands.program.heads, self.traits)
        members = {
            "request": In(handshake(request_layout(config.id_bits))),
            "reply": self._selector.signature.members["reply"],
            "settings": In(SETTINGS),
            "hold": In(1),
            "busy": Out(1),
            "refusal": Out(Refusal),
            "forget": In(1),
            "held": self._controller.signature.members["held"],
            "saturations": Out(saturation_count(config)),
            "harmed": Out(1),
            "published": self._datapath.signature.members["published"],
        }
        if config.window:
            members["transfers"] = Out(transfer_signature(config.window, config.window.port.ports))
            members["starved"] = Out(1)
        else:
            members["load"] = In(load_signature(config))
        if config.capacity:
            members["opening"] = Out(32)
        if config.slots.drafts:
            members |= {"shown": Out(range(config.slots.count)), "draft_events": Out(DRAFT_EVENTS)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.controller = self._controller
        m.submodules.datapath = self._datapath
        m.submodules.selector = self._selector
        self._connect_ports(m)
        self._connect_parts(m)
        if self._config.slots.drafts:
            self._draft(m)
        if self._config.host_encoder:
            self._store_elements(m)
        if self._config.window:
            self._stream(m)
        else:
            wiring.connect(m, wiring.flipped(self.load), self._datapath.load)
        if program := self._commands.ram:
            m.d.comb += self.opening.eq(Mux(program.loaded, self.traits.opening, 0))
        self._trace(m)
        return m

    def _connect_ports(self, m: Module) -> None:
        controller, datapath = self._controller, self._datapath
        if not self._config.bands:
            wiring.connect(m, wiring.flipped(self.request), controller.request)
        wiring.connect(m, self._selector.reply, wiring.flipped(self.reply))
        broadcast(m, datapath.published, self.published)
        m.d.comb += [
            controller.settings.eq(self.settings),
            controller.hold.eq(self.hold),
            self.busy.eq(controller.busy),
            self.refusal.eq(controller.refusal),
            controller.forget.eq(self.forget | (self._commands.ram.replaced if self._commands.ram else 0)),
            self.held.eq(controller.held),
            self.saturations.eq(datapath.saturations),
            self.harmed.eq(datapath.harmed),
        ]

    def _connect_parts(self, m: Module) -> None:
        controller, datapath, selector = self._controller, self._datapath, self._selector
        for asking, answering in zip(controller.selections, selector.selections, strict=True):
            wiring.connect(m, asking, answering)
        wiring.connect(m, controller.shaper, selector.shaper)
        broadcast(m, controller.arrived, selector.arrived)
        broadcast(m, datapath.coming, selector.coming)
        broadcast(m, controller.group, datapath.group)
        broadcast(m, datapath.result, selector.result)
        m.d.comb += [
            datapath.tile.eq(controller.tile),
            datapath.step_weights.eq(controller.step_weights),
            datapath.inverse_temperatures.eq(selector.inverse_temperatures),
            datapath.shaping.eq(selector.shaping),
            selector.powers.eq(datapath.powers),
        ]
        result = datapath.result.payload
        halts = datapath.result.valid & result.tag.watch.halt
        for slot, logit in enumerate(controller.halting_logits):
            m.d.comb += [
                logit.valid.eq(halts & (slot_of(self._config.slots, result.tag) == slot)),
                logit.payload.eq(result.values[0]),
            ]

    def _draft(self, m: Module) -> None:
        controller, datapath, config = self._controller, self._datapath, self._config
        result = datapath.result.payload
        m.submodules.ledger = ledger = Ledger(
            config.slots.count, config.geometry.rows, saturation_count(config)
        )
        wiring.connect(m, controller.ranking, self._selector.ranking)
        m.d.comb += [
            controller.follower.valid.eq(datapath.result.valid & result.tag.watch.follower),
            controller.follower.payload.eq(result.values[0].as_unsigned()),
            ledger.saturated.eq(datapath.saturations),
            ledger.harmful.eq(datapath.harmed),
            ledger.tentative.eq(register(m, datapath.result.valid & result.tag.tentative, "was_tentative")),
            ledger.slot.eq(register(m, result.tag.slot, "saturating_slot")),
            ledger.admitting.eq(controller.admitting),
            ledger.confirmed.eq(controller.confirmed),
            self.saturations.eq(ledger.saturations),
            self.harmed.eq(ledger.harmed),
            self.shown.eq(controller.shown),
            self.draft_events.eq(controller.draft_events),
        ]

    def _stream(self, m: Module) -> None:
        datapath = self._datapath
        m.submodules.streamer = streamer = Streamer(self._commands, datapath.stored.payload.shape())
        wiring.connect(m, self._controller.prefetch, streamer.prefetch)
        wiring.connect(m, streamer.load, datapath.load)
        wiring.connect(m, streamer.transfers, wiring.flipped(self.transfers))
        broadcast(m, datapath.stored, streamer.results)
        m.d.comb += [streamer.wrong_image.eq(datapath.wrong_image), self.starved.eq(streamer.starved)]
        for port in self._config.rings:
            reads = datapath.tile if port in TILE_PORTS else datapath.group.payload.reads
            m.d.comb += reads[port].eq(streamer.addresses[port])
        if self._config.bands:
            self._spool(m, streamer)

    def _spool(self, m: Module, streamer: Streamer) -> None:
        """No instruction stores anything meanwhile, so frames go the way of results."""
        m.submodules.spooler = spooler = Spooler(self._config, self.traits)
        reply, program, result = self.reply, self._commands.ram, streamer.results.payload
        wiring.connect(m, wiring.flipped(self.request), spooler.request)
        wiring.connect(m, spooler.received, self._controller.request)
        m.d.comb += [
            spooler.replied.eq(reply.valid & reply.ready & reply.payload.last),
            spooler.known.eq(program.known if program else 1),
            spooler.has_room.eq(streamer.prefetch.supply.stocked.store),
            spooler.storing.eq(streamer.prefetch.storing),
            self._selector.language.eq(spooler.language),
        ]
        with m.If(spooler.flush):
            m.d.comb += streamer.prefetch.flush.eq(1)
        with m.If(spooler.groups.valid):
            group = spooler.groups.payload
            m.d.comb += [streamer.prefetch.supply.takes.store.eq(1), streamer.results.valid.eq(1)]
            m.d.comb += [
                result.to_cache.eq(0),
                result.has_scale.eq(0),
                result.write.address.eq(group.address),
            ]
            m.d.comb += [
                wide.eq(value) for wide, value in zip(result.write.values, group["values"], strict=True)
            ]

    def _store_elements(self, m: Module) -> None:
        """The encoder's output goes where the program's first product reads it."""
        received, stored = self._controller.element, self._datapath.element
        first = next(work for work in self._config.work if work.feed.is_product)
        m.d.comb += [
            stored.valid.eq(received.valid),
            stored.payload.word.eq(first.addresses[Port.OPERAND].base + received.payload.word),
            stored.payload.column.eq(received.payload.column),
            stored.payload.value.eq(received.payload.value),
            stored.payload.exponent.eq(received.payload.exponent),
        ]

    def _trace(self, m: Module) -> None:
        """For benches and waveforms. Nothing in the core reads these signals."""
        result, origin = self._datapath.result, self._datapath.origin
        traced = {name: origin[name] for name, _ in origin.shape()}
        traced |= {"valid": result.valid, "values": result.payload.values.as_value()}
        if self._config.slots.requests > 1:
            traced["replying"] = self._selector.replying
        for name, value in traced.items():
            m.d.comb += Signal(len(value), name=f"trace_{name}").eq(value)
