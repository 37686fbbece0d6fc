"""The one in-order pipeline that does every instruction. Nothing in it stalls.

weight source ----+                                     +-> activation store
                  +-> matrix engine -> vector stage ----+-> attention engine
attention engine -+         ^             ^    ^        +-> result
                     activation store ----+    +--------+-> statistics
"""

from typing import NamedTuple

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_golden.numbers.codes import CODEBOOKS
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Feed, Scalar
from utgen_hdl.isa.geometry import sum_bits
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.attention_engine import AttentionEngine
from utgen_hdl.rtl.compute.exponent_unit import ExponentUnit
from utgen_hdl.rtl.compute.matrix_engine import MatrixEngine
from utgen_hdl.rtl.compute.read_enables import want_words, wanted_signals
from utgen_hdl.rtl.compute.row_picker import RowPicker
from utgen_hdl.rtl.compute.statistics import Statistics
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_hdl.rtl.compute.weight_source import weight_source_for
from utgen_hdl.rtl.layouts import CONSTANTS, FACTOR, result, shaping
from utgen_hdl.rtl.memory.activation_store import ActivationStore
from utgen_hdl.rtl.memory.image_ram import add_image_ram
from utgen_hdl.rtl.memory.ram import ASIC, Ram
from utgen_hdl.rtl.pipeline import Stream, broadcast, flow, register, valid_after
from utgen_hdl.rtl.ports import LoadPort, load_signature, published_layout
from utgen_hdl.rtl.slots import request_of, slot_of
from utgen_hdl.rtl.traits import most


class _Command(NamedTuple):
    """A group as it enters the vector stage, with the words that were read for it."""

    valid: Signal
    choice: data.View
    options: data.View
    tag: data.View
    writes: data.View
    origin: data.View
    coming_tag: data.View  # a cycle before
    scale_address: Signal
    read_scales: Signal  # as they leave their RAM
    scales: Signal
    biases: Signal
    constants: data.View


class _Done(NamedTuple):
    """A group as it leaves the vector stage."""

    valid: Signal
    tag: data.View
    writes: data.View
    origin: data.View


class Datapath(wiring.Component):
    """Multiplies each `tile`, finishes each `group` of sums, and keeps the `result`.

    The latency is from a group to its result, which `origin` describes. With external memory, a K, a V or a
    spilled vector is `stored` in the cycle of its result.
    """

    tile: data.View
    group: Stream[data.View]
    element: Stream[data.View]
    step_weights: data.View
    inverse_temperatures: data.View
    coming: Stream[Signal]  # a cycle before a group enters the vector stage: whether it is its head's first
    shaping: data.View
    load: LoadPort
    result: Stream[data.View]
    origin: data.View
    powers: data.View
    saturations: Signal
    harmed: Signal
    published: Stream[data.View]
    stored: Stream[data.View]
    wrong_image: Signal

    def __init__(self, config: Config, commands: Commands, builtin: bool) -> None:
        geometry, formats, slots = config.geometry, config.formats, config.slots
        rows, heads, bits = geometry.rows, commands.program.heads, formats.activation_bits
        longest = config.longest_sum
        self._config = config
        self._commands = commands
        self._builtin = builtin
        self._to_command = config.timing.command - config.timing.address
        self._to_reads = config.timing.vector_address - config.timing.address
        self.latency = self._to_command + VectorStage.latency

        self._wanted = wanted_signals()
        self._weight_source = weight_source_for(config)(config, commands.tile, self._wanted, builtin=builtin)
        self._attention_engine = AttentionEngine(config, heads, self._wanted)
        self._activation_store = ActivationStore(
            geometry,
            bits,
            config.ram_depths[Memory.OPERANDS],
            config.ram_depths[Memory.VECTORS],
            host_writes=config.host_encoder,
            wanted=self._wanted,
        )
        self._matrix_engine = MatrixEngine(
            geometry,
            formats,
            longest,
            slots,
            kept_sums=config.ram_depths.get(Memory.SUMS, 0),
            code_widths=list(CODEBOOKS) if config.capacity else [formats.weight_bits],
        )
        self._vector_stage = VectorStage(
            rows,
            formats,
            sum_bits=sum_bits(longest),
            draw_bits=numbers.draw_bits(config.vocabulary),
            options=commands.options,
            gate=commands.ram.table if commands.ram else numbers.GATES.get(config.activation),
            bans=bool(most(commands.traits.bans)),
        )
        self._statistics = Statistics(commands)

        members = {
            "tile": In(commands.tile),
            "group": In(flow(commands.group)),
            "step_weights": In(data.ArrayLayout(PROBABILITY_BITS, slots.count)),
            "inverse_temperatures": In(data.ArrayLayout(FACTOR, slots.requests)),
            "coming": Out(flow(1)),
            "shaping": In(shaping(rows)),
            "load": In(load_signature(config)),
            "result": Out(flow(result(rows, heads, bits, slots))),
            "origin": Out(commands.origin),
            "powers": self._vector_stage.signature.members["powers"],
            "saturations": Out(range(rows + 1)),
            "harmed": Out(1),
            "published": Out(flow(published_layout(config))),
        }
        if config.host_encoder:
            members["element"] = self._activation_store.signature.members["element"]
        if config.window:
            members["stored"] = self._attention_engine.signature.members["stored"]
            members["wrong_image"] = Out(1)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.weight_source = self._weight_source
        m.submodules.attention_engine = self._attention_engine
        m.submodules.activation_store = self._activation_store
        m.submodules.matrix_engine = self._matrix_engine
        m.submodules.vector_stage = self._vector_stage
        m.submodules.statistics = self._statistics

        self._multiply(m)
        command = self._read_operands(m)
        self._choose_scalar(m, command)
        done = self._finish(m, command)
        self._keep(m, done)
        self._attend(m, command, done)

        # What only some cores have.
        if self._commands.program.uses("feed", Feed.ROW):
            self._pick_rows(m, command)
        if self._config.formats.dynamic:
            self._find_exponents(m, command, done)
        if self._commands.passes_operands:
            self._pass_operands(m, command)
        if self._config.window:
            self._stream(m, command, done)
            self._check_seal(m, command)
        if platform == ASIC:
            want_words(m, self._wanted, self._commands, self.tile.beat, self.group, self._to_reads)
        return m

    def _multiply(self, m: Module) -> None:
        source, matrix = self._weight_source, self._matrix_engine
        beat = register(m, self.tile.beat, "tile_beat", Ram.latency)
        wiring.connect(m, wiring.flipped(self.load), source.load)
        m.d.comb += [
            source.tile.eq(self.tile),
            self._attention_engine.read_address.eq(self.tile.matrix),
            self._activation_store.operand_address.eq(self.tile.operand),
            matrix.first.eq(beat.first),
            matrix.mask.eq(beat.mask),
            matrix.cached.eq(source.cached),
            matrix.weights.eq(source.weights),
            matrix.cache.eq(self._attention_engine.read_data),
            matrix.operands.eq(self._activation_store.operands),
        ]
        if self._commands.keeps_sums:
            m.d.comb += matrix.sums_address.eq(register(m, self.tile.sums, "sums_address", Ram.latency))
        elif self._config.slots.interleaved:
            m.d.comb += matrix.slot.eq(beat.slot)
        if self._config.formats.has_codes:
            m.d.comb += [
                matrix.code.eq(beat.code),
                matrix.code_bits.eq(self._commands.traits.code_bits),
                matrix.block_scales.eq(source.block_scales),
            ]

    def _read_operands(self, m: Module) -> _Command:
        """A group's description travels beside its sums, and its other operands are read just in time."""
        group, cycles = self.group.payload, self._to_command
        reads = register(m, group.reads, "reads", self._to_reads)
        m.d.comb += [
            self._activation_store.source_address.eq(reads.source),
            self._activation_store.residual_address.eq(reads.residual),
        ]
        # Between groups no option is on, so the vector stage and all that follows it see zeros, and rest.
        options = group.options.shape()(Mux(self.group.valid, group.options, 0))
        coming_tag = register(m, group.tag, "coming_tag", cycles - 1)
        m.d.comb += [
            self.coming.valid.eq(valid_after(m, self.group.valid, "coming_valid", cycles - 1)),
            self.coming.payload.eq(coming_tag.first),
        ]
        scales = self._read(m, Memory.SCALES, reads.scale)
        return _Command(
            valid=valid_after(m, self.coming.valid, "command_valid"),
            choice=register(m, group.choice, "command_choice", cycles),
            options=register(m, options, "command_options", cycles),
            tag=register(m, coming_tag, "command_tag"),
            writes=register(m, group.writes, "command_writes", cycles),
            origin=register(m, group.origin, "command_origin", cycles),
            coming_tag=coming_tag,
            scale_address=reads.scale,
            read_scales=scales,
            scales=self._fetched(m, scales, "scales"),
            biases=self._fetched(m, self._read(m, Memory.BIASES, reads.bias), "biases"),
            constants=CONSTANTS(
                self._fetched(m, self._read(m, Memory.CONSTANTS, reads.constants), "constants")
            ),
        )

    def _read(self, m: Module, memory: Memory, address: Signal) -> Signal:
        ram = add_image_ram(m, self._config, memory, self.load, self._wanted[memory], builtin=self._builtin)
        m.d.comb += ram.read_address.eq(address)
        return ram.read_data

    def _fetched(self, m: Module, word: Value | data.View, name: str) -> Signal:
        """A word that was read for a group, as that enters the vector stage."""
        cycles = self._to_command - self._to_reads - Ram.latency
        return register(m, Value.cast(word), f"fetched_{name}", cycles)

    def _choose_scalar(self, m: Module, command: _Command) -> None:
        statistics, attention, slots = self._statistics, self._attention_engine, self._config.slots
        m.d.comb += [
            attention.head.eq(command.coming_tag.head),
            statistics.head.eq(command.coming_tag.head),
            statistics.kind.eq(command.choice.scalar),
            statistics.epsilon.eq(command.constants.epsilon),
            statistics.step_weight.eq(self.step_weights[slot_of(slots, command.tag)]),
            statistics.inverse_temperature.eq(self.inverse_temperatures[request_of(slots, command.tag)]),
            statistics.penalising.eq(self.shaping.penalising),
            statistics.maximum.eq(attention.maximum),
            statistics.reciprocal.eq(attention.reciprocal),
        ]
        if self._commands.program.has("keeps_mean"):
            m.d.comb += statistics.keeps_mean.eq(command.choice.keeps_mean)
        if slots.several:
            m.d.comb += [unit.slot.eq(command.coming_tag.slot) for unit in (attention, statistics)]

    def _finish(self, m: Module, command: _Command) -> _Done:
        vector = self._vector_stage
        m.d.comb += [
            vector.options.eq(command.options),
            vector.mask.eq(command.tag.mask),
            vector.shift.eq(command.constants.shift),
            vector.scalar.eq(self._statistics.scalar),
            vector.shaping.eq(self.shaping),
            vector.source.eq(self._fetched(m, self._activation_store.source, "source")),
            vector.residual.eq(self._fetched(m, self._activation_store.residual, "residual")),
            vector.scales.eq(command.scales),
            vector.biases.eq(command.biases),
            vector.sums.eq(self._matrix_engine.sums),
        ]
        return _Done(
            valid=valid_after(m, command.valid, "done_valid", vector.latency),
            tag=register(m, command.tag, "done_tag", vector.latency),
            writes=register(m, command.writes, "done_writes", vector.latency),
            origin=register(m, command.origin, "done_origin", vector.latency),
        )

    def _keep(self, m: Module, done: _Done) -> None:
        vector, activations, writes = self._vector_stage, self._activation_store, done.writes
        m.d.comb += [
            self.result.valid.eq(done.valid),
            self.result.payload.tag.eq(done.tag),
            self.result.payload.values.eq(vector.results),
            self.origin.eq(done.origin),
            self.powers.eq(vector.powers),
            activations.values.eq(vector.results),
            activations.vector_write.valid.eq(done.valid & writes.to_vectors),
            activations.vector_write.payload.eq(writes.vector_target),
            activations.operand_write.valid.eq(done.valid & writes.to_operands),
            activations.operand_write.payload.word.eq(writes.word_target),
            activations.operand_write.payload.bank.eq(writes.bank),
            self.published.valid.eq(done.valid & writes.published),
            self.published.payload.region.eq(writes.region),
            self.published.payload.first.eq(done.tag.first),
            self.published.payload.values.eq(vector.results),
        ]
        if self._config.slots.drafts:
            m.d.comb += self.published.payload.slot.eq(done.tag.slot)
        saturated = sum(vector.saturated[row] for row in range(len(vector.saturated)))
        m.d.sync += [
            self.saturations.eq(Mux(done.valid, saturated, 0)),
            self.harmed.eq(done.valid & vector.harmed.any()),
        ]
        broadcast(m, self.result, self._statistics.result, self._attention_engine.result)
        if self._config.host_encoder:
            broadcast(m, self.element, activations.element)

    def _attend(self, m: Module, command: _Command, done: _Done) -> None:
        """A K or V goes to the attention engine, whose scales take the place of the table's."""
        attention, write = self._attention_engine, self._attention_engine.write.payload
        m.d.comb += [
            attention.write.valid.eq(done.valid & done.writes.to_cache),
            write.address.eq(done.writes.word_target),
            write.is_value.eq(done.writes.is_value),
            write.row.eq(done.writes.row),
            write.bank.eq(done.writes.bank),
            write.column.eq(done.writes.column),
            write.values.eq(self._vector_stage.results),
        ]
        if self._config.formats.dynamic:
            m.d.comb += [
                self._statistics.peak_reciprocal.eq(attention.peak_reciprocal),
                attention.scale_write.valid.eq(command.valid & (command.choice.scalar == Scalar.PEAK)),
                attention.scale_write.payload.address.eq(command.writes.scale_target),
                attention.scale_write.payload.row.eq(command.writes.row),
                attention.scale_write.payload.last.eq(command.tag.last),
                attention.scale_address.eq(command.scale_address),
            ]
            scales = self._fetched(m, attention.scales, "cache_scales")
            with m.If(command.choice.cached_scales):
                m.d.comb += self._vector_stage.scales.eq(scales)

    def _pick_rows(self, m: Module, command: _Command) -> None:
        vector = self._vector_stage
        m.submodules.row_picker = picker = RowPicker(self._config.geometry, self._to_command - Ram.latency)
        m.d.comb += [
            picker.weights.eq(self._weight_source.fetched),
            picker.row.eq(register(m, self.tile.beat.row, "picked_row", Ram.latency)),
            picker.bank.eq(register(m, self.group.payload.writes.bank, "picked_bank", Ram.latency)),
            picker.scales.eq(command.scales),
        ]
        with m.If(command.choice.is_row):
            m.d.comb += vector.scales.eq(picker.row_scales)
            m.d.comb += [element.eq(byte) for element, byte in zip(vector.source, picker.picked, strict=True)]

    def _pass_operands(self, m: Module, command: _Command) -> None:
        """A vector pass may take a bank of the operands, which it reads as late as it would a vector."""
        store, cycles = self._activation_store, self._to_reads
        address = register(m, self.tile.operand, "passed_word", cycles)
        with m.If(
            valid_after(m, self.group.valid & self.group.payload.choice.from_operands, "passing", cycles)
        ):
            m.d.comb += store.operand_address.eq(address)
        word = self._fetched(m, store.operands, "operands")
        with m.If(command.choice.from_operands):
            source = self._vector_stage.source.as_value()
            m.d.comb += source.eq(word.word_select(command.writes.bank, len(source)))

    def _find_exponents(self, m: Module, command: _Command, done: _Done) -> None:
        config = self._config
        m.submodules.exponent_unit = exponents = ExponentUnit(
            config.geometry.rows,
            self._commands.program.heads,
            config.formats.activation_bits,
            config.ram_depths[Memory.OPERANDS],
            config.slots,
        )
        broadcast(m, self.result, exponents.group)
        m.d.comb += [
            exponents.is_operand.eq(done.writes.to_operands),
            exponents.word.eq(done.writes.word_target),
            exponents.read_address.eq(self.tile.first_word),
            self._matrix_engine.exponent.eq(exponents.stored),
            self._statistics.exponent.eq(exponents.watched[slot_of(config.slots, command.tag)]),
        ]
        if config.host_encoder:
            m.d.comb += [
                exponents.given.valid.eq(self.element.valid),
                exponents.given.payload.word.eq(self.element.payload.word),
                exponents.given.payload.exponent.eq(self.element.payload.exponent),
            ]

        # A product is shifted down by less, for each bit that its operand dropped.
        dropped = register(m, exponents.stored, "dropped", self._to_command - Ram.latency - 1)
        kept = register(m, (config.formats.spare_bits - dropped)[: len(dropped)], "kept")
        with m.If(command.options.product):
            found = self._statistics.scalar.factor.exponent
            m.d.comb += self._vector_stage.scalar.factor.exponent.eq(found + kept)

    def _stream(self, m: Module, command: _Command, done: _Done) -> None:
        """K and V share the weights' FIFO, their scales the scales' FIFO, and spills the biases'."""
        attention, stored = self._attention_engine, self.stored
        m.d.comb += attention.fetched_tile.eq(self._weight_source.fetched)
        if self._config.formats.dynamic:
            m.d.comb += attention.fetched_scales.eq(command.read_scales)
        with m.If(command.choice.spilled):
            m.d.comb += self._vector_stage.source.eq(command.biases)

        broadcast(m, attention.stored, stored)
        with m.If(~done.writes.to_cache):
            m.d.comb += [
                stored.valid.eq(done.valid & done.writes.to_spills),
                stored.payload.to_cache.eq(0),
                stored.payload.write.address.eq(done.writes.spill_target),
            ]

    def _check_seal(self, m: Module, command: _Command) -> None:
        seal = register(m, command.constants.as_value(), "seal")
        m.d.sync += self.wrong_image.eq(0)
        with m.If(valid_after(m, command.valid & command.tag.watch.seal, "testing_seal")):
            m.d.sync += self.wrong_image.eq(1)
            with m.If(seal == self._commands.traits.fingerprint):  # So an unknown seal is a wrong one.
                m.d.sync += self.wrong_image.eq(0)
