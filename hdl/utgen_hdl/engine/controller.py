"""From a request to the beats of its instructions."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.compiler.design import Design
from utgen_hdl.control.commands import Commands
from utgen_hdl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.control.loops import Loops
from utgen_hdl.control.receiver import Receiver, Vectors
from utgen_hdl.control.sequencer import Sequencer
from utgen_hdl.datapath.halting_unit import HaltingUnit
from utgen_hdl.datapath.tables import PROBABILITY_BITS
from utgen_hdl.engine.selector import selection_signature
from utgen_hdl.engine.streamer import stream_signature
from utgen_hdl.isa.encoding import Encoding
from utgen_hdl.isa.instructions import Action, Condition
from utgen_hdl.pipeline import broadcast, flow, register
from utgen_hdl.ports import Ports
from utgen_hdl.streaming.scout import bearings


class Controller(wiring.Component):
    """Takes a request, and runs the program on it: `tile` and `group` tell the datapath what to do.

    The program branches on `halting_logit` and on what the selector says. The latency is from a request's
    last beat to the cycle that decides the first instruction.
    """

    latency = Receiver.latency

    request: Ports
    settings: Ports
    hold: Signal
    busy: Signal
    refusal: Signal
    element: Ports
    tile: Ports
    group: Ports
    halting_logit: Ports
    step_weight: Signal
    selection: Ports
    stream: Ports

    def __init__(self, design: Design) -> None:
        model, geometry = design.model, design.geometry
        program, self._decoder_options = Encoding(design.executable.instructions), model.options.decoder
        self._has_encoder, bits = model.encoder is not None, model.formats.activation_bits
        vectors = Vectors(model.width, geometry.columns, model.formats) if design.host_encoder else None
        self._receiver = Receiver(design.request_length, model.source_vocabulary, design.id_bits, vectors)
        self._loops = Loops(
            design.max_length,
            [side.max_steps for side in model.program.sides],
            program.layers,
            geometry.columns,
        )
        self._streams = design.window is not None
        self._sequencer = Sequencer(
            program, geometry, design.max_length, model.sharers, streams=self._streams
        )
        self.commands = Commands(
            program,
            geometry,
            model.formats,
            design.ram_depths,
            self._loops.place.shape(),
            design.window_words,
        )
        tokens = max(model.source_vocabulary, model.vocabulary)
        self.bearings = bearings(self.commands, tokens)
        self._instruction_decoder = InstructionDecoder(
            self.commands, self._sequencer.beat.payload.shape(), tokens
        )
        self._halting_unit = None
        if (rule := model.options.halting) is not None:
            self._halting_unit = HaltingUnit(
                design.request_length if model.encoder and not design.host_encoder else 1,
                design.max_steps,
                bits,
                remainder_at_cap=rule.remainder_at_cap,
                survival=rule.rule == "survival",
            )
        outward = ("request", "settings", "hold", "busy", "refusal", *["element"] * design.host_encoder)
        super().__init__(
            {
                **{name: self._receiver.signature.members[name] for name in outward},
                "tile": Out(self.commands.tile),
                "group": Out(flow(self.commands.group)),
                "halting_logit": In(flow(signed(bits))),
                "step_weight": Out(PROBABILITY_BITS),
                "selection": Out(selection_signature(model.vocabulary)),
                **({"stream": Out(stream_signature(self.commands, self.bearings))} if self._streams else {}),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.receiver, m.submodules.loops = self._receiver, self._loops
        m.submodules.sequencer, m.submodules.instruction_decoder = self._sequencer, self._instruction_decoder
        self._receive(m)
        self._issue(m)
        self._test_conditions(m)
        self._direct_selection(m)
        if self._halting_unit is not None:
            self._halt(m, self._halting_unit)
        if self._streams:
            self._direct_streamer(m)
        return m

    def _receive(self, m: Module) -> None:
        receiver = self._receiver
        wiring.connect(m, wiring.flipped(self.request), receiver.request)
        m.d.comb += [
            receiver.settings.eq(self.settings),
            receiver.hold.eq(self.hold),
            receiver.idle.eq(self._doing(Action.START)),
            receiver.replied.eq(self.selection.replied),
            receiver.position.eq(self._loops.place.position),
            self.busy.eq(receiver.busy),
            self.refusal.eq(receiver.refusal),
        ]
        if "element" in self.signature.members:
            broadcast(m, receiver.element, self.element)

    def _issue(self, m: Module) -> None:
        loops, sequencer, decoder = self._loops, self._sequencer, self._instruction_decoder
        length = self._receiver.length
        broadcast(m, sequencer.beat, decoder.beat)
        broadcast(m, decoder.group, self.group)
        m.d.comb += [
            loops.action.eq(sequencer.action),
            loops.last_layer.eq(sequencer.last_layer),
            loops.length.eq(length),
            loops.step_limit.eq(self._receiver.latched.step_limit),
            sequencer.source_keys.eq(length),
            sequencer.prefix_keys.eq(loops.place.prefix),
            decoder.place.eq(loops.place),
            decoder.length.eq(length),
            decoder.token.eq(register(m, self._newest_symbol(m), "newest_symbol")),
            self.tile.eq(decoder.tile),
        ]

    def _newest_symbol(self, m: Module) -> Value:
        """The id to embed: one of the request's, the start symbol, or the token that was just selected."""
        place, receiver, selected = self._loops.place, self._receiver, self.selection.token
        if not self._has_encoder:
            return Mux(register(m, place.position < receiver.length, "prompting"), receiver.symbol, selected)
        return Mux(
            place.decoding, Mux(place.position == 0, self._decoder_options.start, selected), receiver.symbol
        )

    def _test_conditions(self, m: Module) -> None:
        loops, halting = self._loops, self._halting_unit
        conditions = {
            Condition.ALWAYS: Const(1),
            Condition.REQUESTED: self._receiver.requested,
            Condition.PENDING: self.selection.pending,
            Condition.MORE_POSITIONS: loops.more_positions,
            Condition.STEPS_LEFT: loops.steps_left,
            Condition.MORE_STEPS: loops.more_steps,
            Condition.ANOTHER_STEP: loops.more_steps & halting.anyone if halting else loops.more_steps,
            Condition.RUNNING: halting.running if halting else Const(1),
            Condition.SETTLED: halting.settled if halting else Const(0),
            Condition.SAMPLING: self.selection.sampling,
            Condition.LAST: self.selection.last,
            Condition.MORE_LAYERS: loops.more_layers if self.commands.program.layers > 1 else Const(0),
            Condition.STORING: self.stream.storing if self._streams else Const(0),
        }
        m.d.comb += self._sequencer.conditions.eq(Cat(conditions[condition] for condition in Condition))

    def _direct_selection(self, m: Module) -> None:
        selection, place = self.selection, self._loops.place
        m.d.comb += [
            selection.settings.eq(self._receiver.latched),
            selection.start.eq(self._doing(Action.START)),
            selection.claim.eq(self._doing(Action.CLAIM)),
            selection.steps.eq(place.step),
            selection.final_position.eq(place.prefix == self._decoder_options.max_length),
            selection.refused.eq(self._receiver.refused),
        ]

    def _direct_streamer(self, m: Module) -> None:
        stream, decoder = self.stream, self._instruction_decoder
        wiring.connect(m, self._sequencer.supply, wiring.flipped(stream.supply))
        m.d.comb += [stream.bearings[name].eq(getattr(decoder, name)) for name, _ in self.bearings]
        m.d.comb += stream.flush.eq(self._doing(Action.FLUSH))

    def _halt(self, m: Module, halting: HaltingUnit) -> None:
        m.submodules.halting_unit, place = halting, self._loops.place
        broadcast(m, self.halting_logit, halting.logit)
        m.d.comb += [
            halting.slot.eq(Mux(place.decoding, 0, place.position)),
            halting.step.eq(place.step),
            halting.at_cap.eq(~self._loops.more_steps),
            halting.threshold.eq(self._receiver.latched.threshold),
            halting.next_step.eq(self._doing(Action.NEXT_STEP)),
            self.step_weight.eq(halting.gate),
        ]

    def _doing(self, action: Action) -> Value:
        return self._sequencer.action == int(action)
