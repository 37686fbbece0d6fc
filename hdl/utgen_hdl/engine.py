"""Wires the units into the one in-order pipeline that runs the whole program. Nothing stalls after issue.

receiver -> sequencer -> instruction decoder
                                |
weights ----+                   v                 +-> activation store
            +-> matrix engine -> vector stage ----+-> K/V buffer
K/V buffer -+         ^             ^    ^        +-> softmax unit -> transmitter
               activation store ----+    +--------+-> norm unit, attention engine, halting unit
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.operations import Role, Scalar
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.program import Action, Condition
from utgen_hdl.compiler.timing import ADDRESS_LATENCY, RAM_LATENCY, VECTOR_LATENCY
from utgen_hdl.control.instruction_decoder import InstructionDecoder
from utgen_hdl.control.loops import Loops
from utgen_hdl.control.receiver import Receiver
from utgen_hdl.control.sequencer import Sequencer
from utgen_hdl.control.transmitter import Transmitter
from utgen_hdl.datapath.attention_engine import AttentionEngine
from utgen_hdl.datapath.halting_unit import HaltingUnit
from utgen_hdl.datapath.layouts import CONSTANTS, counter, result
from utgen_hdl.datapath.matrix_engine import MatrixEngine, sum_bits
from utgen_hdl.datapath.norm_unit import NormUnit
from utgen_hdl.datapath.sampler import Sampler
from utgen_hdl.datapath.softmax_unit import SoftmaxUnit
from utgen_hdl.datapath.vector_stage import VectorStage
from utgen_hdl.memory.activation_store import ActivationStore
from utgen_hdl.memory.key_value_buffer import KeyValueBuffer
from utgen_hdl.memory.ram import Ram
from utgen_hdl.pipeline import flow, handshake, register, valid_after
from utgen_hdl.ports import REPLY, REQUEST, SETTINGS, Refusal, published_layout


class Engine(wiring.Component):
    """From a request's ids to its reply's tokens.

    `settings` are latched with a request's first beat. `hold` keeps a request from beginning. `busy` lasts
    from the cycle after the first beat until the reply's last has been taken. `load_enable` has a bit for
    each of the design's images, and goes straight to that memory's write port.
    """

    request: Any
    reply: Any
    settings: Any
    hold: Signal
    busy: Signal
    refusal: Any
    saturations: Signal
    published: Any
    load_enable: Signal
    load_address: Signal
    load_data: Signal

    def __init__(self, design: Design, builtin: bool = True) -> None:
        self._design = design
        geometry, model, depths = design.geometry, design.model, design.allocation.depths
        rows, heads, limits = geometry.rows, model.options.heads, model.options.decoder
        longest_product = max(design.max_length, *(work.columns for work in design.program.work))

        self._stores = {
            image.name: Ram(image.width, image.depth, image=image.name if builtin else None)
            for image in design.images
        }
        self._receiver = Receiver(design)
        self._loops = Loops(design)
        self._sequencer = Sequencer(design)
        self._instruction_decoder = InstructionDecoder(design)
        self._key_value_buffer = KeyValueBuffer(geometry, depths["cache"])
        self._activation_store = ActivationStore(
            geometry, depths["operands"], depths["vectors"], host_writes=design.host_encoder
        )
        self._matrix_engine = MatrixEngine(geometry, longest_product)
        self._vector_stage = VectorStage(rows, sum_bits(longest_product))
        self._norm_unit = NormUnit(rows, design.moments)
        self._attention_engine = AttentionEngine(rows, heads, max(design.max_length, model.vocabulary))
        self._sampler = Sampler()
        self._softmax_unit = SoftmaxUnit(rows, heads, model.vocabulary)
        self._transmitter = Transmitter(limits.max_length, limits.end)
        self._halting_unit = None
        if (rule := model.options.halting) is not None:
            slots = design.request_length if model.encoder and not design.host_encoder else 1
            self._halting_unit = HaltingUnit(slots, design.max_steps, remainder_at_cap=rule.remainder_at_cap)

        super().__init__(
            {
                "request": In(handshake(REQUEST)),
                "reply": Out(handshake(REPLY)),
                "settings": In(SETTINGS),
                "hold": In(1),
                "busy": Out(1),
                "refusal": Out(Refusal),
                "saturations": Out(range(rows + 1)),
                "published": Out(flow(published_layout(rows))),
                "load_enable": In(len(design.images)),
                "load_address": In(counter(max(image.depth for image in design.images))),
                "load_data": In(max(image.width for image in design.images)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name, unit in vars(self).items():
            if isinstance(unit, wiring.Component):
                m.submodules[name.removeprefix("_")] = unit
        self._load_stores(m)
        self._run_requests(m)
        self._test_conditions(m)
        self._multiply(m)
        finished, writes = self._finish_groups(m)
        self._store_results(m, finished, writes)
        self._select_tokens(m, finished)
        if self._halting_unit is not None:
            self._halt(m, self._halting_unit, finished)
        return m

    def _load_stores(self, m: Module) -> None:
        for index, (name, store) in enumerate(self._stores.items()):
            m.submodules[f"{name}_ram"] = store
            m.d.comb += [
                store.write_enable.eq(self.load_enable[index]),
                store.write_address.eq(self.load_address),
                store.write_data.eq(self.load_data),
            ]

    def _run_requests(self, m: Module) -> None:
        receiver, loops, sequencer, decoder = (
            self._receiver,
            self._loops,
            self._sequencer,
            self._instruction_decoder,
        )
        wiring.connect(m, wiring.flipped(self.request), receiver.request)
        wiring.connect(m, sequencer.beat, decoder.beat)
        m.d.comb += [
            receiver.settings.eq(self.settings),
            receiver.hold.eq(self.hold),
            receiver.idle.eq(self._doing(Action.START)),
            receiver.replied.eq(self._transmitter.replied),
            receiver.position.eq(loops.place.position),
            self.busy.eq(receiver.busy),
            self.refusal.eq(receiver.refusal),
            loops.action.eq(sequencer.action),
            loops.length.eq(receiver.length),
            loops.step_limit.eq(receiver.latched.step_limit),
            sequencer.source_keys.eq(receiver.length),
            sequencer.prefix_keys.eq(loops.place.prefix),
            decoder.place.eq(loops.place),
            decoder.length.eq(receiver.length),
            decoder.token.eq(register(m, self._newest_symbol(m), "newest_symbol")),
        ]

    def _newest_symbol(self, m: Module) -> Any:
        """The id to embed: one of the request's, the start symbol, or the token that was just selected."""
        place, receiver, selected = self._loops.place, self._receiver, self._softmax_unit.token
        if self._design.model.encoder is None:
            return Mux(register(m, place.position < receiver.length, "prompting"), receiver.symbol, selected)
        start = self._design.model.options.decoder.start
        return Mux(place.decoding, Mux(place.position == 0, start, selected), receiver.symbol)

    def _test_conditions(self, m: Module) -> None:
        loops, halting = self._loops, self._halting_unit
        conditions = {
            Condition.ALWAYS: Const(1),
            Condition.REQUESTED: self._receiver.requested,
            Condition.PENDING: self._transmitter.pending,
            Condition.MORE_POSITIONS: loops.more_positions,
            Condition.STEPS_LEFT: loops.steps_left,
            Condition.MORE_STEPS: loops.more_steps,
            Condition.ANOTHER_STEP: loops.more_steps & halting.anyone if halting else loops.more_steps,
            Condition.RUNNING: halting.running if halting else Const(1),
            Condition.SETTLED: halting.settled if halting else Const(0),
            Condition.SAMPLING: self._sampler.sampling,
            Condition.LAST: self._transmitter.last,
        }
        m.d.comb += self._sequencer.conditions.eq(Cat(conditions[condition] for condition in Condition))

    def _multiply(self, m: Module) -> None:
        tile, matrix, weights = self._instruction_decoder.tile, self._matrix_engine, self._stores["weights"]
        beat = register(m, tile.beat, "tile_beat", RAM_LATENCY)
        m.d.comb += [
            weights.read_address.eq(tile.matrix),
            self._key_value_buffer.read_address.eq(tile.matrix),
            self._activation_store.operand_address.eq(tile.operand),
            matrix.first.eq(beat.first),
            matrix.cached.eq(beat.cached),
            matrix.mask.eq(beat.mask),
            matrix.weights.eq(weights.read_data),
            matrix.cache.eq(self._key_value_buffer.read_data),
            matrix.operands.eq(self._activation_store.operands),
        ]

    def _finish_groups(self, m: Module) -> tuple[Any, Any]:
        """Carry each group's description beside its sums. Returns the results and where they are to go."""
        group, timing = self._instruction_decoder.group, self._design.timing
        vector, activations, stores = self._vector_stage, self._activation_store, self._stores
        to_command = timing.command - ADDRESS_LATENCY
        reads = register(m, group.payload.reads, "reads", timing.vector_address - ADDRESS_LATENCY)
        tag = register(m, group.payload.tag, "command_tag", to_command)
        constants = CONSTANTS(stores["constants"].read_data)
        m.d.comb += [
            activations.source_address.eq(reads.source),
            activations.residual_address.eq(reads.residual),
            stores["scales"].read_address.eq(reads.scale),
            stores["biases"].read_address.eq(reads.bias),
            stores["constants"].read_address.eq(reads.constants),
            vector.options.eq(register(m, group.payload.options, "options", to_command)),
            vector.mask.eq(tag.mask),
            vector.shift.eq(constants.shift),
            vector.source.eq(activations.source),
            vector.residual.eq(activations.residual),
            vector.scales.eq(stores["scales"].read_data),
            vector.biases.eq(stores["biases"].read_data),
            vector.sums.eq(self._matrix_engine.sums),
            self._attention_engine.head.eq(tag.head),
            self._norm_unit.group.payload.epsilon.eq(
                register(m, constants.epsilon, "epsilon", VECTOR_LATENCY)
            ),
        ]
        self._choose_scalar(m, register(m, group.payload.scalar, "scalar", to_command))

        to_result = timing.result - ADDRESS_LATENCY
        finished = flow(result(self._design.geometry.rows, self._design.model.options.heads)).create(
            path=("finished",)
        )
        m.d.comb += [
            finished.valid.eq(valid_after(m, group.valid, "group_valid", to_result)),
            finished.payload.tag.eq(register(m, tag, "result_tag", VECTOR_LATENCY)),
            finished.payload.values.eq(vector.results),
        ]
        m.d.sync += self.saturations.eq(Mux(finished.valid, sum(vector.saturated), 0))
        self._trace(m, finished, register(m, group.payload.origin, "origin", to_result))
        return finished, register(m, group.payload.writes, "writes", to_result)

    def _choose_scalar(self, m: Module, kind: Signal) -> None:
        scalar, norm, attention = self._vector_stage.scalar, self._norm_unit.scalar, self._attention_engine
        choices = {
            Scalar.NORM: [scalar.eq(norm)],
            Scalar.ROOT: [scalar.factor.eq(norm.factor)],
            Scalar.MAXIMUM: [scalar.offset.eq(attention.maximum)],
            Scalar.RECIPROCAL: [scalar.factor.eq(attention.reciprocal)],
            Scalar.TEMPERATURE: [scalar.offset.eq(attention.maximum), scalar.factor.eq(self._sampler.factor)],
        }
        if self._halting_unit is not None:
            gate = self._halting_unit.gate.shift_left(
                numbers.MANTISSA_FRACTION - numbers.PROBABILITY_FRACTION
            )
            choices[Scalar.GATE] = [scalar.factor.mantissa.eq(gate)]
        m.d.comb += scalar.factor.mantissa.eq(int(numbers.ONE.mantissa))
        with m.Switch(kind):
            for used in sorted(
                choices.keys() & {work.operation.scalar for work in self._design.program.work}
            ):
                with m.Case(int(used)):
                    m.d.comb += choices[used]

    @staticmethod
    def _trace(m: Module, finished: Any, origin: Any) -> None:
        """Name every result for benches and waveforms. Nothing in the core reads these signals."""
        values = {"valid": finished.valid, "values": finished.payload.values.as_value()}
        for name, value in (values | {name: origin[name] for name, _ in origin.shape()}).items():
            m.d.comb += Signal(len(value), name=f"trace_{name}").eq(value)

    def _store_results(self, m: Module, finished: Any, writes: Any) -> None:
        activations, cache, norm = self._activation_store, self._key_value_buffer.write, self._norm_unit.group
        tag, values = finished.payload.tag, finished.payload.values
        m.d.comb += [
            activations.values.eq(values),
            activations.vector_write.valid.eq(finished.valid & writes.to_vectors),
            activations.vector_write.payload.eq(writes.vector_target),
            activations.operand_write.valid.eq(finished.valid & writes.to_operands),
            activations.operand_write.payload.word.eq(writes.word_target),
            activations.operand_write.payload.bank.eq(writes.bank),
            cache.valid.eq(finished.valid & writes.to_cache),
            cache.payload.address.eq(writes.word_target),
            cache.payload.is_value.eq(tag.role == int(Role.VALUE)),
            *(cache.payload[name].eq(writes[name]) for name in ("row", "bank", "column")),
            cache.payload.values.eq(values),
            norm.valid.eq(finished.valid & writes.measured),
            norm.payload.first.eq(tag.first),
            norm.payload.last.eq(tag.last),
            norm.payload.values.eq(values),
            self._attention_engine.group.valid.eq(finished.valid),
            self._attention_engine.group.payload.eq(finished.payload),
            self.published.valid.eq(finished.valid & writes.published),
            self.published.payload.region.eq(writes.region),
            self.published.payload.first.eq(tag.first),
            self.published.payload.values.eq(values),
        ]
        if self._design.host_encoder and (memory := self._design.model.memory):
            element, stored = self._receiver.element, activations.element
            m.d.comb += [
                stored.valid.eq(element.valid),
                stored.payload.word.eq(element.payload.word + self._design.allocation.operand(memory).base),
                stored.payload.column.eq(element.payload.column),
                stored.payload.value.eq(element.payload.value),
            ]

    def _select_tokens(self, m: Module, finished: Any) -> None:
        sampler, softmax, transmitter = self._sampler, self._softmax_unit, self._transmitter
        settings, place = self._receiver.latched, self._loops.place
        wiring.connect(m, softmax.selected, transmitter.selected)
        wiring.connect(m, transmitter.reply, wiring.flipped(self.reply))
        m.d.comb += [
            sampler.seed.eq(settings.seed),
            sampler.inverse_temperature.eq(settings.inverse_temperature),
            sampler.start.eq(self._doing(Action.START)),
            sampler.draw.eq(transmitter.claimed),
            softmax.group.valid.eq(finished.valid),
            softmax.group.payload.eq(finished.payload),
            softmax.sampling.eq(sampler.sampling),
            softmax.random.eq(sampler.random),
            transmitter.start.eq(self._doing(Action.START)),
            transmitter.token_limit.eq(settings.token_limit),
            transmitter.claim.eq(self._doing(Action.CLAIM)),
            transmitter.steps.eq(place.step),
            transmitter.final_position.eq(place.prefix == self._design.model.options.decoder.max_length),
            transmitter.token.eq(softmax.token),
            transmitter.refused.eq(self._receiver.refused),
        ]

    def _halt(self, m: Module, halting: HaltingUnit, finished: Any) -> None:
        place = self._loops.place
        m.d.comb += [
            halting.logit.valid.eq(finished.valid & (finished.payload.tag.role == int(Role.HALTING))),
            halting.logit.payload.eq(finished.payload.values[0]),
            halting.slot.eq(Mux(place.decoding, 0, place.position)),
            halting.step.eq(place.step),
            halting.at_cap.eq(~self._loops.more_steps),
            halting.threshold.eq(self._receiver.latched.threshold),
            halting.next_step.eq(self._doing(Action.NEXT_STEP)),
        ]

    def _doing(self, action: Action) -> Any:
        return self._sequencer.action == int(action)
