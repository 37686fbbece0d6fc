"""From requests to the beats of their instructions.

intake -> dispatcher -> slots -> sequencer -> instruction decoder
"""

from amaranth import Array, Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.halting_unit import HaltingUnit
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.control import features
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_hdl.rtl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.rtl.control.intake import Intake
from utgen_hdl.rtl.control.loops import Loops
from utgen_hdl.rtl.control.sequencer import Sequencer
from utgen_hdl.rtl.control.supply import Prefetch, prefetch_signature
from utgen_hdl.rtl.drafting import speculator
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, lowest, one_hot_mux, record, register
from utgen_hdl.rtl.ports import SETTINGS, Refusal
from utgen_hdl.rtl.sampling.selector import Selection, selection_signature
from utgen_hdl.rtl.sampling.shaper import Shaping, shaping_signature
from utgen_hdl.rtl.sampling.softmax_argmax_unit import Ranking
from utgen_hdl.rtl.slot_context import pick
from utgen_hdl.rtl.slots import add_numbered
from utgen_hdl.rtl.traits import choose, most


class Controller(wiring.Component):
    """Takes requests, and runs the program on them: `tile` and `group` tell the datapath what to do.

    A slot is a set of loops and a halting unit. The program branches on each slot's halting logits, and on
    what the selector says of each request. The latency is from a request's last beat to the cycle that
    decides the first instruction.
    """

    latency = Intake.latency

    request: Stream[data.View]
    settings: data.View
    hold: Signal
    busy: Signal
    refusal: Signal
    forget: Signal
    held: Signal
    arrived: Stream[Signal]
    shaper: Shaping
    element: Stream[data.View]
    tile: data.View
    group: Stream[data.View]
    halting_logits: list[Stream[Signal]]
    step_weights: data.View
    selections: list[Selection]
    prefetch: Prefetch
    # With drafts:
    ranking: Ranking
    follower: Stream[Signal]
    admitting: Signal
    confirmed: Signal
    shown: Signal
    draft_events: data.View

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._config = config = commands.config
        slots, columns = config.slots, config.geometry.columns
        self._traits = traits = commands.traits
        steps = [traits.encoder_steps, traits.decoder_steps] if config.encoder else [traits.decoder_steps]
        self._intake = Intake(config, traits, commands.ram.known if commands.ram else None)
        self._dispatcher = Dispatcher(
            slots,
            config.max_length,
            columns,
            commands.tokens,
            has_encoder=traits.has_encoder,
            ring=traits.sliding.ring,
            one_at_a_time=traits.one_at_a_time,
            keeps=bool(most(traits.keeps)),
        )
        layers, slides = commands.program.layers, commands.slides
        self._loops = [
            Loops(config.max_length, steps, layers, columns, has_encoder=traits.has_encoder, slides=slides)
            for _ in range(slots.count)
        ]
        self._sequencer = Sequencer(commands)
        self._decoder = InstructionDecoder(commands, self._sequencer.beat.payload.shape())
        members = {
            "request": self._intake.signature.members["request"],
            "settings": In(SETTINGS),
            "hold": In(1),
            "busy": Out(1),
            "refusal": Out(Refusal),
            "forget": In(1),
            "held": self._intake.signature.members["held"],
            "arrived": self._intake.signature.members["arrived"],
            "shaper": Out(shaping_signature(config)),
            "tile": Out(commands.tile),
            "group": Out(flow(commands.group)),
            "halting_logits": In(flow(signed(config.formats.activation_bits))).array(slots.count),
            "step_weights": Out(data.ArrayLayout(PROBABILITY_BITS, slots.count)),
            "selections": Out(selection_signature(config)).array(slots.requests),
        }
        if config.host_encoder:
            members["element"] = self._intake.signature.members["element"]
        if commands.streams:
            members["prefetch"] = Out(prefetch_signature(commands))
        self._speculator = speculator.Speculator(config, traits) if slots.drafts else None
        if self._speculator is not None:
            ports = self._speculator.signature.members
            members |= {name: ports[name] for name in ("ranking", "follower", "confirmed")}
            members |= {
                "admitting": Out(slots.count),
                "shown": Out(range(slots.count)),
                "draft_events": ports["events"],
            }
        self._claimed = Signal(slots.count, name="claimed")
        self._choosing = Signal(slots.count, name="choosing")  # from then until its release
        self._shaped = Signal(slots.count, name="shaped")
        self._unshaped = Signal(slots.count, name="unshaped")
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.intake = self._intake
        m.submodules.dispatcher = self._dispatcher
        add_numbered(m, "loops", self._loops)
        halting_units = self._halting_units()
        add_numbered(m, "halting_unit", halting_units)
        m.submodules.sequencer = self._sequencer
        m.submodules.instruction_decoder = self._decoder

        contexts = record(self._commands.contexts, "slot_contexts")
        self._receive(m)
        self._dispatch(m)
        for slot in range(len(self._loops)):
            self._fill(m, slot, contexts[slot])
        for slot, unit in enumerate(halting_units):
            self._halt(m, slot, unit)
        self._shape(m)
        for slot in range(len(self._loops)):
            self._answer(m, slot, contexts[slot], halting_units)
        self._claim_replies(m, halting_units)

        backbone = features.Backbone(
            self._commands, self._intake, self._dispatcher, self._sequencer, self.selections, contexts
        )
        if self._speculator is not None:
            features.add_speculator(
                m, backbone, self._speculator, claimed=self._claimed, choosing=self._choosing
            )
            self._show_drafts(m, self._speculator)
        if most(self._traits.keeps):
            features.add_keeper(m, backbone, self._speculator)
        self._issue(m, contexts)
        if self._commands.streams:
            self._prefetch(m, contexts)
        if self._commands.ram:
            features.add_resolver(m, backbone, self._commands.ram)
        return m

    def _halting_units(self) -> list[HaltingUnit]:
        config = self._config
        if config.halting is None:
            return []
        positions = config.request_length if config.encoder and not config.host_encoder else 1
        return [
            HaltingUnit(
                positions,
                config.max_steps,
                config.formats.activation_bits,
                remainder_at_cap=self._traits.remainder_at_cap,
                survival=self._traits.survival,
            )
            for _ in self._loops
        ]

    def _receive(self, m: Module) -> None:
        intake = self._intake
        wiring.connect(m, wiring.flipped(self.request), intake.request)
        m.d.comb += [
            intake.settings.eq(self.settings),
            intake.hold.eq(self.hold),
            self.busy.eq(intake.busy),
            self.refusal.eq(intake.refusal),
            intake.forget.eq(self.forget),
            self.held.eq(intake.held),
        ]
        broadcast(m, intake.arrived, self.arrived)
        if self._config.host_encoder:
            broadcast(m, intake.element, self.element)

    def _dispatch(self, m: Module) -> None:
        dispatcher = self._dispatcher
        m.d.comb += [
            dispatcher.action.eq(self._sequencer.action),
            dispatcher.decoding.eq(self._loops[0].place.decoding),
            self._sequencer.occupied.eq(dispatcher.occupied),
        ]
        for index, request in enumerate(self._intake.requests):
            selection = self.selections[index]
            m.d.comb += [
                request.started.eq(dispatcher.starting[index]),
                request.position.eq(
                    Mux(self.shaper.mark, self.shaper.index, dispatcher.cursors[index].position)
                ),
                request.token.valid.eq(selection.selected),
                request.token.payload.eq(selection.token),
                dispatcher.idle[index].eq(~request.busy),
                dispatcher.kept[index].eq(request.latched.keep),
                dispatcher.paused[index].eq(selection.paused),
                request.replied.eq(selection.replied),
                dispatcher.requested[index].eq(request.requested),
                dispatcher.lengths[index].eq(request.length),
                dispatcher.symbols[index].eq(self._symbol(m, index)),
                dispatcher.claimed[index].eq(selection.claim),
                dispatcher.last[index].eq(selection.last),
                selection.settings.eq(request.latched),
                selection.refused.eq(request.refused),
                selection.start.eq(dispatcher.starting[index]),
                selection.open.eq(dispatcher.open[index]),
            ]

    def _symbol(self, m: Module, index: int) -> Value:
        """The id to embed: one of the request's, the start symbol, or the token that was just selected."""
        request, selected = self._intake.requests[index], self.selections[index].token
        has_encoder = self._traits.has_encoder
        position = self._dispatcher.cursors[index].position
        decoded = Mux(position == 0, self._traits.start, selected)
        after_source = Mux(self._dispatcher.decoding, decoded, request.symbol)
        prompting = register(m, position < request.length, f"prompting_{index}")
        return choose(has_encoder, after_source, Mux(prompting, request.symbol, selected))

    def _fill(self, m: Module, slot: int, context: data.View) -> None:
        dispatcher, sequencer, loops = self._dispatcher, self._sequencer, self._loops[slot]
        m.d.comb += [
            loops.action.eq(sequencer.action),
            loops.admitting.eq(dispatcher.admitting[slot]),
            loops.active.eq(sequencer.active[slot]),
            loops.position.eq(dispatcher.positions[slot]),
            loops.last_layer.eq(sequencer.last_layer),
            loops.length.eq(self._of_owner(slot, [request.length for request in self._intake.requests])),
            loops.step_limit.eq(self._settings(slot).step_limit),
            dispatcher.spent[slot].eq(~loops.steps_left),
            sequencer.source_keys[slot].eq(loops.length),
            sequencer.prefix_keys[slot].eq(loops.place.prefix),
            context.length.eq(loops.length),
            context.token.eq(dispatcher.tokens[slot]),
            *(context.place[name].eq(loops.place[name]) for name, _ in loops.place.shape()),
        ]
        if self._commands.slides:
            m.d.comb += sequencer.window_keys[slot].eq(loops.place.ring_keys)
        if self._config.slots.several:
            m.d.comb += context.place.slot.eq(slot)
        if self._config.slots.requests > 1:
            m.d.comb += context.place.request.eq(dispatcher.owners[slot])

    def _shape(self, m: Module) -> None:
        """The shaper serves the slots that want it one at a time, each while it is the only active one."""
        shaper, sequencer, requests = self.shaper, self._sequencer, self._intake.requests
        chosen: Value | int = 0
        if len(requests) > 1:
            chosen = register(m, Value.cast(self._dispatcher.owners[lowest(sequencer.active)]), "shaping")
        m.d.comb += [
            shaper.request.eq(chosen),
            shaper.mark.eq(sequencer.action == Action.MARK),
            shaper.count.eq(Array(request.count for request in requests)[chosen]),
            shaper.id.eq(Array(request.symbol for request in requests)[chosen]),
        ]
        with m.If(sequencer.action == Action.CLAIM):
            m.d.sync += self._shaped.eq(0)
        with m.Elif(shaper.mark):
            m.d.sync += self._shaped.eq(self._shaped | sequencer.active)

    def _halt(self, m: Module, slot: int, unit: HaltingUnit) -> None:
        loops = self._loops[slot]
        broadcast(m, self.halting_logits[slot], unit.logit)
        if self._config.encoder is not None:  # Each position of the source has a record.
            m.d.comb += unit.slot.eq(Mux(loops.place.decoding, 0, loops.place.position))
        m.d.comb += [
            unit.step.eq(loops.place.step),
            unit.at_cap.eq(~loops.more_steps),
            unit.threshold.eq(self._settings(slot).threshold),
            unit.next_step.eq(loops.stepping),
            self.step_weights[slot].eq(unit.step_weight),
        ]

    def _answer(self, m: Module, slot: int, context: data.View, halting_units: list[HaltingUnit]) -> None:
        """Gives the sequencer those of the slot's conditions that the program tests."""
        dispatcher, loops, has_encoder = self._dispatcher, self._loops[slot], self._traits.has_encoder
        running: Value = Const(1)
        settled: Value = Const(0)
        anyone: Value = Const(1)
        if halting_units:
            running = choose(self._traits.halts, halting_units[slot].running, running)
            settled = choose(self._traits.halts, halting_units[slot].settled, settled)
            anyone = choose(self._traits.halts, Cat(unit.anyone for unit in halting_units).any(), anyone)
        finished = ~settled & ~(running & loops.steps_left)
        yields = choose(has_encoder, 1, ~loops.more_positions)
        asks = self._of_owner(slot, [selection.shapes for selection in self.selections])
        is_chosen = self._choosing[slot] if self._config.slots.several else 1
        shapes = register(m, asks & is_chosen, f"shapes_{slot}")
        m.d.comb += self._unshaped[slot].eq(shapes & dispatcher.occupied[slot] & ~self._shaped[slot])
        conditions = {
            Condition.ALWAYS: Const(1),
            Condition.REQUESTED: dispatcher.may_start,
            Condition.PENDING: self._pending,
            Condition.MORE_POSITIONS: choose(has_encoder, dispatcher.more_positions, loops.more_positions),
            Condition.STEPS_LEFT: loops.steps_left,
            Condition.MORE_STEPS: loops.more_steps,
            Condition.ANOTHER_STEP: loops.more_steps & anyone,
            Condition.RUNNING: running,
            Condition.SETTLED: settled,
            Condition.SHAPING: shapes,
            Condition.NEXT_TO_SHAPE: self._unshaped[: slot + 1] == 1 << slot,
            Condition.MARKING: self.shaper.marking,
            Condition.PENALISING: self.shaper.penalising,
            Condition.SIFTING: self.shaper.sifting,
            Condition.SWEEPING: self.shaper.sweeping,
            Condition.SAMPLING: self.shaper.sampling,
            Condition.LAST: self.selections[0].last,
            Condition.MORE_LAYERS: loops.more_layers,
            Condition.STORING: self.prefetch.storing if self._commands.streams else Const(0),
            Condition.VACANT: dispatcher.vacant,
            Condition.CARRYING_ON: dispatcher.carrying_on,
            Condition.FRESH: loops.place.step == 0,
            Condition.FINISHED: finished,
        }
        if self._speculator is not None:
            state, answers = self._speculator.slots[slot], self._speculator.conditions[slot]
            m.d.comb += [
                state.yields.eq(yields),
                state.finished.eq(finished),
                state.done.eq(~(running & loops.steps_left)),
                state.final.eq(self._is_final(slot)),
                state.shapes.eq(asks),
            ]
            conditions |= {condition: answers[condition] for condition in speculator.CONDITIONS}
        for condition, holds in conditions.items():
            if self._commands.program.uses("condition", condition):
                m.d.comb += self._sequencer.conditions[slot][condition].eq(holds)
        if self._config.slots.several:
            is_newest = dispatcher.owners[slot] == self._intake.newest
            is_shown = register(m, yields & is_newest, f"shown_{slot}")
            is_before_tail = running | self._choosing[slot]
            m.d.comb += context.place.shown.eq(is_shown & is_before_tail)

    def _claim_replies(self, m: Module, halting_units: list[HaltingUnit]) -> None:
        """At most one slot of each request yields a token at once."""
        action, slots = self._sequencer.action, range(len(self._loops))
        m.d.comb += self._claimed.eq(
            Mux((action == Action.CLAIM) & ~self._pending, self._sequencer.active, 0)
        )
        m.d.sync += self._choosing.eq(Mux(action == Action.RELEASE, 0, self._choosing | self._claimed))
        steps = [self._steps_taken(m, slot, halting_units) for slot in slots]
        for request, selection in enumerate(self.selections):
            owned = self._slots_of(request)
            yielding = self._sequencer.active & owned
            m.d.comb += [
                selection.claim.eq((self._claimed & owned).any()),
                selection.steps.eq(one_hot_mux(yielding, steps)),
                selection.final_position.eq((yielding & Cat(map(self._is_final, slots))).any()),
            ]

    def _steps_taken(self, m: Module, slot: int, halting_units: list[HaltingUnit]) -> Value:
        """A guess that halts goes on through its tail while it waits to be confirmed."""
        loops = self._loops[slot]
        if self._speculator is None or not halting_units:
            return loops.place.step
        taken = Signal.like(loops.place.step, name=f"steps_taken_{slot}", reset_less=True)
        with m.If(loops.stepping & choose(self._traits.halts, halting_units[slot].running, 1)):
            m.d.sync += taken.eq(loops.place.step + 1)
        return taken

    def _show_drafts(self, m: Module, unit: speculator.Speculator) -> None:
        dispatcher = self._dispatcher
        wiring.connect(m, unit.ranking, wiring.flipped(self.ranking))
        broadcast(m, self.follower, unit.follower)
        m.d.comb += [
            self.admitting.eq(dispatcher.admitting),
            self.confirmed.eq(unit.confirmed),
            self.draft_events.eq(unit.events),
        ]
        for slot in range(len(self._loops)):
            with m.If(self._claimed[slot] & (dispatcher.owners[slot] == self._intake.newest)):
                m.d.sync += self.shown.eq(slot)

    def _issue(self, m: Module, contexts: data.View) -> None:
        decoder = self._decoder
        picked = pick(m, self._sequencer.beat.valid, self._sequencer.beat.payload, contexts)
        m.d.comb += [
            decoder.beat.valid.eq(picked.valid),
            decoder.beat.payload.eq(picked.beat),
            decoder.place.eq(picked.context.place),
            decoder.token.eq(picked.context.token),
            decoder.length.eq(picked.context.length),
            self.tile.eq(decoder.tile),
        ]
        broadcast(m, decoder.group, self.group)

    def _prefetch(self, m: Module, contexts: data.View) -> None:
        wiring.connect(m, self._sequencer.supply, wiring.flipped(self.prefetch.supply))
        m.d.comb += [
            self.prefetch.slot_contexts.eq(contexts),
            self.prefetch.active.eq(self._sequencer.active),
            self.prefetch.idle.eq(register(m, ~self.busy, "was_idle")),
            self.prefetch.flush.eq(self._sequencer.action == Action.FLUSH),
        ]
        if self._commands.ram:
            m.d.comb += [
                self.prefetch.busy.eq(self.busy),
                self.prefetch.resting.eq(self._sequencer.action == Action.START),
            ]

    @property
    def _pending(self) -> Value:
        return Cat(selection.pending for selection in self.selections).any()

    def _is_final(self, slot: int) -> Value:
        return self._loops[slot].place.prefix == self._traits.decoder_length

    def _slots_of(self, request: int) -> Value:
        return Cat(self._dispatcher.owners[slot] == request for slot in range(len(self._loops)))

    def _settings(self, slot: int) -> data.View:
        return SETTINGS(
            self._of_owner(slot, [request.latched.as_value() for request in self._intake.requests])
        )

    def _of_owner(self, slot: int, values: list[Value]) -> Value:
        """Of a value for each request, that of the slot's."""
        return Value.cast(Array(values)[self._dispatcher.owners[slot]]) if len(values) > 1 else values[0]
