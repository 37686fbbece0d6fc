"""From requests to the beats of their instructions."""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.rtl.control.intake import Intake
from utgen_hdl.rtl.control.sequencer import Sequencer, stream_signature
from utgen_hdl.rtl.control.slot import OWN_CONDITIONS, Slot
from utgen_hdl.rtl.control.slot_context import pick, slot_contexts_layout
from utgen_hdl.rtl.pipeline import broadcast, flow, register
from utgen_hdl.rtl.ports import Ports
from utgen_hdl.rtl.program_rom import ProgramRom
from utgen_hdl.rtl.sampling.selector import selection_signature
from utgen_hdl.rtl.slots import (
    add_numbered,
    slot_fields,
)

Conditions = dict[Condition, Value]


class Controller(wiring.Component):
    """Takes requests, and runs the program on them: `tile` and `group` tell the datapath what to do.

    The program branches on each slot's halting logits, and on what the selector says of each request. The
    latency is from a request's last beat to the cycle that decides the first instruction.
    """

    latency = Intake.latency

    request: Ports
    settings: Ports
    hold: Signal
    busy: Signal
    refusal: Signal
    element: Ports
    tile: Ports
    group: Ports
    halting_logits: list[Ports]
    step_weights: data.View
    selections: list[Ports]
    stream: Ports

    def __init__(self, config: Config) -> None:
        geometry, slots = config.geometry, config.slots
        program = ProgramRom(config.instructions)
        self._tokens = tokens = max(config.source_vocabulary, config.vocabulary)
        self._config, self._streams = config, config.window is not None
        self._has_encoder = config.encoder is not None
        self._intake = Intake(config)
        self._slots = [Slot(config, program.layers) for _ in range(slots.count)]
        self._sequencer = Sequencer(
            program, geometry, config.max_length, config.group_size, streams=self._streams, slots=slots.count
        )
        # Of the slots that could fill a host's windows, one is `shown`.
        whose = {**slot_fields(slots), "shown": 1} if slots.several else {}
        place = data.StructLayout({**self._slots[0].place.shape().members, **whose})
        window_words = (
            {memory: config.window.bytes // size for memory, size in config.word_bytes.items()}
            if config.window
            else None
        )
        self.commands = Commands(
            program, geometry, config.formats, config.ram_depths, place, window_words, slots
        )
        self.slot_contexts = slot_contexts_layout(place, tokens, slots)
        self._instruction_decoder = InstructionDecoder(
            self.commands, self._sequencer.beat.payload.shape(), tokens
        )
        outward = ("request", "settings", "hold", "busy", "refusal", *["element"] * config.host_encoder)
        super().__init__(
            {
                **{name: self._intake.signature.members[name] for name in outward},
                "tile": Out(self.commands.tile),
                "group": Out(flow(self.commands.group)),
                "halting_logits": In(flow(signed(config.formats.activation_bits))).array(slots.count),
                "step_weights": Out(data.ArrayLayout(PROBABILITY_BITS, slots.count)),
                "selections": Out(selection_signature(config.vocabulary)).array(slots.requests),
                **(
                    {"stream": Out(stream_signature(self.commands, self.slot_contexts))}
                    if self._streams
                    else {}
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.intake, m.submodules.sequencer = self._intake, self._sequencer
        m.submodules.instruction_decoder = self._instruction_decoder
        slot_contexts = data.View(self.slot_contexts, Signal(self.slot_contexts.size, name="slot_contexts"))
        self._receive(m)
        self._fill_slots(m, slot_contexts)
        conditions = [self._conditions(slot) for slot in self._slots]
        self._serve(m, slot_contexts, conditions)
        for port, own in zip(self._sequencer.conditions, conditions, strict=True):
            m.d.comb += port.eq(Cat(own.get(condition, Const(0, 1)) for condition in Condition))
        self._issue(m, slot_contexts)
        return m

    def _receive(self, m: Module) -> None:
        intake = self._intake
        wiring.connect(m, wiring.flipped(self.request), intake.request)
        m.d.comb += [
            intake.settings.eq(self.settings),
            self.busy.eq(intake.busy),
            self.refusal.eq(intake.refusal),
        ]
        if self._config.host_encoder:
            broadcast(m, intake.element, self.element)
        for request, selection in zip(intake.requests, self.selections, strict=True):
            m.d.comb += [
                request.replied.eq(selection.replied),
                request.started.eq(selection.start),
                selection.settings.eq(request.latched),
                selection.refused.eq(request.refused),
            ]

    def _fill_slots(self, m: Module, slot_contexts: data.View) -> None:
        sequencer, requests = self._sequencer, self._intake.requests
        add_numbered(m, "slot", self._slots)
        for index, slot in enumerate(self._slots):
            owner = self._owner(index)
            broadcast(m, self.halting_logits[index], slot.halting_logit)
            m.d.comb += [
                slot.last_layer.eq(sequencer.last_layer),
                slot.length.eq(Array(each.length for each in requests)[owner]),
                slot.settings.eq(Array(each.latched.as_value() for each in requests)[owner]),
                self.step_weights[index].eq(slot.step_weight),
                sequencer.source_keys[index].eq(slot.length),
                sequencer.prefix_keys[index].eq(slot.place.prefix),
                slot_contexts[index].length.eq(slot.length),
                *(slot_contexts[index].place[field].eq(slot.place[field]) for field, _ in slot.place.shape()),
            ]

    def _conditions(self, slot: Slot) -> Conditions:
        """As they are with one slot."""
        selection = self.selections[0]
        return {
            **{each: slot.conditions[each.name.lower()] for each in OWN_CONDITIONS},
            Condition.ALWAYS: Const(1),
            Condition.REQUESTED: self._intake.requests[0].requested,
            Condition.PENDING: Cat(each.pending for each in self.selections).any(),
            Condition.SAMPLING: selection.sampling,
            Condition.LAST: selection.last,
            Condition.STORING: self.stream.storing if self._streams else Const(0),
        }

    def _owner(self, slot: int) -> Value | int:
        return 0

    def _active(self) -> Value | int:
        return 1

    def _serve(self, m: Module, slot_contexts: data.View, conditions: list[Conditions]) -> None:
        """The one slot goes from position to position itself, and a request waits for the program's start."""
        (slot,), (selection,), idle = self._slots, self.selections, self._doing(Action.START)
        m.d.comb += [
            slot.action.eq(self._sequencer.action),
            self._intake.hold.eq(self.hold | ~idle),
            slot_contexts[0].token.eq(register(m, self._symbol(m, 0, slot.place.position), "newest_symbol")),
            selection.start.eq(idle),
            selection.claim.eq(self._doing(Action.CLAIM)),
            selection.steps.eq(slot.place.step),
            selection.final_position.eq(self._is_final(slot)),
        ]

    def _issue(self, m: Module, slot_contexts: data.View) -> None:
        sequencer, decoder = self._sequencer, self._instruction_decoder
        beats, picked, _ = pick(m, sequencer.beat, slot_contexts, self._config.slots)
        broadcast(m, beats, decoder.beat)
        broadcast(m, decoder.group, self.group)
        m.d.comb += [getattr(decoder, name).eq(picked[name]) for name, _ in picked.shape()]
        m.d.comb += self.tile.eq(decoder.tile)
        if self._streams:
            wiring.connect(m, sequencer.supply, wiring.flipped(self.stream.supply))
            m.d.comb += [
                self.stream.slot_contexts.eq(slot_contexts),
                self.stream.active.eq(self._active()),
                self.stream.idle.eq(register(m, ~self.busy, "was_idle")),
                self.stream.flush.eq(self._doing(Action.FLUSH)),
            ]

    def _symbol(self, m: Module, index: int, position: Value) -> Value:
        """The id to embed: one of the request's, the start symbol, or the token that was just selected."""
        request, selected = self._intake.requests[index], self.selections[index].token
        m.d.comb += request.position.eq(position)
        if not self._has_encoder:
            return Mux(register(m, position < request.length, "prompting"), request.symbol, selected)
        start = self._config.start
        return Mux(self._slots[0].place.decoding, Mux(position == 0, start, selected), request.symbol)

    def _is_final(self, slot: Slot) -> Value:
        return slot.place.prefix == self._config.decoder.max_length

    def _doing(self, *actions: Action) -> Value:
        return self._sequencer.action.matches(*map(int, actions))
