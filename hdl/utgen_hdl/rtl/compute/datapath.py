"""The one in-order pipeline that does every instruction. Nothing in it stalls.

weights ----+                                     +-> activation store
            +-> matrix engine -> vector stage ----+-> K/V buffer
K/V buffer -+         ^             ^    ^        +-> result
               activation store ----+    +--------+-> statistics
"""

from types import SimpleNamespace
from typing import cast

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_golden import numbers
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import Memory
from utgen_hdl.isa.codes import Feed, Scalar
from utgen_hdl.rtl.commands import Commands
from utgen_hdl.rtl.compute.exponent_unit import ExponentUnit
from utgen_hdl.rtl.compute.matrix_engine import MatrixEngine, sum_bits
from utgen_hdl.rtl.compute.read_enables import want_words, wanted_signals
from utgen_hdl.rtl.compute.row_picker import RowPicker
from utgen_hdl.rtl.compute.statistics import Statistics
from utgen_hdl.rtl.compute.tables import PROBABILITY_BITS
from utgen_hdl.rtl.compute.vector_stage import VectorStage
from utgen_hdl.rtl.layouts import CONSTANTS, FACTOR, counter, elements, result
from utgen_hdl.rtl.memory.activation_store import ActivationStore
from utgen_hdl.rtl.memory.key_value_buffer import KeyValueBuffer, KeyValueScales
from utgen_hdl.rtl.memory.ram import ASIC, Ram
from utgen_hdl.rtl.pipeline import broadcast, flow, register, valid_after
from utgen_hdl.rtl.ports import Ports, published_layout
from utgen_hdl.rtl.slots import (
    request_of,
    slot_of,
    slot_port,
)

_IN_TILE = ("is_value", "row", "bank", "column")


def stored_layout(commands: Commands) -> data.StructLayout:
    """A result on its way to external memory: a group of a K or V, or of a spilled vector."""
    writes = {name: field.shape for name, field in commands.group["writes"].shape}
    members = {name: writes[name] for name in ("to_cache", *_IN_TILE)}
    members["address"] = max(writes[name].width for name in ("word_target", "spill_target"))
    members["values"] = elements(commands.geometry.rows, commands.formats.activation_bits)
    if commands.formats.dynamic:
        members |= {"has_scale": 1, "scale": numbers.OPERAND_BITS, "scale_address": writes["scale_target"]}
    return data.StructLayout(members)


def load_ports(config: Config) -> dict[str, wiring.Member]:
    """`load_enable` has a bit for each of the design's images, and goes straight to its write port."""
    widths, depths = zip(*config.image_sizes.values(), strict=True)
    return {
        "load_enable": In(len(widths)),
        "load_address": In(counter(max(depths))),
        "load_data": In(max(widths)),
    }


class Datapath(wiring.Component):
    """Multiplies each `tile`, finishes each `group` of sums, and keeps the `result`.

    The latency is from a group to its result, which `origin` describes.
    """

    tile: Ports
    group: Ports
    element: Ports
    step_weights: data.View
    inverse_temperatures: data.View
    load_enable: Signal
    load_address: Signal
    load_data: Signal
    result: Ports
    origin: Ports
    powers: data.View
    saturations: Signal
    harmed: Signal
    published: Ports
    stored: Ports
    wrong_image: Signal

    def __init__(self, config: Config, commands: Commands, builtin: bool) -> None:
        geometry, depths = config.geometry, config.ram_depths
        rows, heads, bits = geometry.rows, commands.program.heads, config.formats.activation_bits
        longest = max(config.max_length, commands.program.greatest("columns"))
        self._config, self._commands, self._timing = config, commands, config.timing
        self.latency = self._timing.result - self._timing.address

        self._wanted = wanted_signals()
        self._tables = {
            memory: Ram(
                width,
                depth,
                image=memory.value if builtin and not commands.streams else None,
                wanted=self._wanted[memory],
                single_port=not commands.streams,  # No request runs during a load.
            )
            for memory, (width, depth) in config.image_sizes.items()
        }
        self._activation_store = ActivationStore(
            geometry,
            bits,
            depths[Memory.OPERANDS],
            depths[Memory.VECTORS],
            host_writes=config.host_encoder,
            wanted=self._wanted,
        )
        self._matrix_engine = MatrixEngine(geometry, config.formats, longest, config.slots)
        self._vector_stage = VectorStage(
            rows,
            config.formats,
            sum_bits=sum_bits(longest),
            draw_bits=numbers.draw_bits(config.vocabulary),
            options=commands.options,
            gate=numbers.GATES.get(config.activation),
        )
        self._statistics = Statistics(config, heads)
        super().__init__(
            {
                "tile": In(commands.tile),
                "group": In(flow(commands.group)),
                **(
                    {"element": self._activation_store.signature.members["element"]}
                    if config.host_encoder
                    else {}
                ),
                "step_weights": In(data.ArrayLayout(PROBABILITY_BITS, config.slots.count)),
                "inverse_temperatures": In(data.ArrayLayout(FACTOR, config.slots.requests)),
                **load_ports(config),
                "result": Out(flow(result(rows, heads, bits, config.slots))),
                "origin": Out(commands.origin),
                "powers": self._vector_stage.signature.members["powers"],
                "saturations": Out(range(rows + 1)),
                "harmed": Out(1),
                "published": Out(flow(published_layout(rows, bits))),
                **(
                    {"stored": Out(flow(stored_layout(commands))), "wrong_image": Out(1)}
                    if commands.streams
                    else {}
                ),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for name in ("activation_store", "matrix_engine", "vector_stage", "statistics"):
            m.submodules[name] = getattr(self, f"_{name}")
        for index, (memory, table) in enumerate(self._tables.items()):
            m.submodules[f"{memory}_ram"] = table
            m.d.comb += [
                table.write_enable.eq(self.load_enable[index]),
                table.write_address.eq(self.load_address),
                table.write_data.eq(self.load_data),
            ]

        # A group's description travels beside its sums.
        timing = self._timing
        beat = register(m, self.tile.beat, "tile_beat", Ram.latency)
        reads = register(m, self.group.payload.reads, "reads", timing.vector_address - timing.address)
        to_command, kept = timing.command - timing.address, ("tag", "writes", "origin")
        # Between groups no option is on, so the vector stage and all that follows it see zeros, and rest.
        group = self.group.payload
        asked = {part: getattr(group, part) for part in ("choice", *kept)}
        asked["options"] = group.options.shape()(Mux(self.group.valid, group.options, 0))
        command = _later(m, SimpleNamespace(**asked), tuple(asked), "command", to_command)
        is_command = valid_after(m, self.group.valid, "command_valid", to_command)
        done = _later(m, command, kept, "done", VectorStage.latency)
        is_done = valid_after(m, is_command, "done_valid", VectorStage.latency)
        self._multiply(m, beat)
        self._finish(m, reads, command)
        self._keep(m, done, is_done)
        if self._commands.program.uses("feed", Feed.ROW):
            self._pick_rows(m, beat, command)
        if self._commands.formats.dynamic:
            self._find_exponents(m, command, done)
        if self._commands.streams:
            self._stream(m, command, is_command, done, is_done)
            if self._commands.has_resident:
                self._keep_block(m, beat)
        else:
            self._cache(m, beat, done, is_done)
            if self._commands.formats.dynamic:
                self._keep_scales(m, reads, command, is_command)
        if platform == ASIC:
            later = timing.vector_address - timing.address
            want_words(m, self._wanted, self._commands, self.tile.beat, self.group, later)
        return m

    def _multiply(self, m: Module, beat: Ports) -> None:
        matrix, weights = self._matrix_engine, self._tables[Memory.WEIGHTS]
        m.d.comb += [
            weights.read_address.eq(self.tile.matrix),
            self._activation_store.operand_address.eq(self.tile.operand),
            matrix.first.eq(beat.first),
            matrix.mask.eq(beat.mask),
            matrix.operands.eq(self._activation_store.operands),
        ]
        if self._commands.slots.interleaved:
            m.d.comb += matrix.slot.eq(beat.slot)
        if scales := self._tables.get(Memory.BLOCK_SCALES):
            m.d.comb += [
                scales.read_address.eq(self.tile.block_scale),
                matrix.block_scales.eq(scales.read_data),
            ]
            m.d.comb += [matrix.coded.eq(beat.coded), matrix.half.eq(beat.half)]

    def _finish(self, m: Module, reads: Ports, command: Ports) -> None:
        vector, activations, statistics = self._vector_stage, self._activation_store, self._statistics
        slots = self._commands.slots
        scales, biases, constants = (
            self._tables[each] for each in (Memory.SCALES, Memory.BIASES, Memory.CONSTANTS)
        )
        m.d.comb += [
            activations.source_address.eq(reads.source),
            activations.residual_address.eq(reads.residual),
            scales.read_address.eq(reads.scale),
            biases.read_address.eq(reads.bias),
            constants.read_address.eq(reads.constants),
            statistics.kind.eq(command.choice.scalar),
            statistics.head.eq(command.tag.head),
            statistics.epsilon.eq(CONSTANTS(constants.read_data).epsilon),
            *(getattr(statistics, port).eq(command.tag[port]) for port in slot_port(slots)),
            statistics.step_weight.eq(self.step_weights[slot_of(slots, command.tag)]),
            statistics.inverse_temperature.eq(self.inverse_temperatures[request_of(slots, command.tag)]),
            vector.options.eq(command.options),
            vector.mask.eq(command.tag.mask),
            vector.shift.eq(CONSTANTS(constants.read_data).shift),
            vector.scalar.eq(statistics.scalar),
            vector.source.eq(activations.source),
            vector.residual.eq(activations.residual),
            vector.scales.eq(scales.read_data),
            vector.biases.eq(biases.read_data),
            vector.sums.eq(self._matrix_engine.sums),
        ]

    def _keep(self, m: Module, done: Ports, valid: Signal) -> None:
        vector, activations = self._vector_stage, self._activation_store
        writes, published = done.writes, self.published
        m.d.comb += [
            self.result.valid.eq(valid),
            self.result.payload.tag.eq(done.tag),
            self.result.payload.values.eq(vector.results),
            self.origin.eq(done.origin),
            self.powers.eq(vector.powers),
            activations.values.eq(vector.results),
            activations.vector_write.valid.eq(valid & writes.to_vectors),
            activations.vector_write.payload.eq(writes.vector_target),
            activations.operand_write.valid.eq(valid & writes.to_operands),
            activations.operand_write.payload.word.eq(writes.word_target),
            activations.operand_write.payload.bank.eq(writes.bank),
            published.valid.eq(valid & writes.published),
            published.payload.region.eq(writes.region),
            published.payload.first.eq(done.tag.first),
            published.payload.values.eq(vector.results),
        ]
        saturated = (vector.saturated[row] for row in range(len(vector.saturated)))
        m.d.sync += self.saturations.eq(Mux(valid, sum(saturated), 0))
        m.d.sync += self.harmed.eq(valid & vector.harmed.any())
        broadcast(m, self.result, self._statistics.result)
        if self._config.host_encoder:
            broadcast(m, self.element, activations.element)

    def _pick_rows(self, m: Module, beat: Ports, command: Ports) -> None:
        timing, vector = self._timing, self._vector_stage
        m.submodules.row_picker = picker = RowPicker(
            self._commands.geometry, timing.command - timing.address - Ram.latency
        )
        m.d.comb += [
            picker.weights.eq(self._tables[Memory.WEIGHTS].read_data),
            picker.row.eq(beat.row),
            picker.bank.eq(register(m, self.group.payload.writes.bank, "picked_bank", Ram.latency)),
            picker.scales.eq(self._tables[Memory.SCALES].read_data),
        ]
        with m.If(command.choice.is_row):
            m.d.comb += vector.scales.eq(picker.row_scales)
            m.d.comb += [element.eq(byte) for element, byte in zip(vector.source, picker.picked, strict=True)]

    def _find_exponents(self, m: Module, command: Ports, done: Ports) -> None:
        commands, timing = self._commands, self._timing
        m.submodules.exponent_unit = exponents = ExponentUnit(
            commands.geometry.rows,
            commands.program.heads,
            commands.formats.activation_bits,
            commands.depths[Memory.OPERANDS],
            commands.slots,
        )
        broadcast(m, self.result, exponents.group)
        m.d.comb += [
            exponents.is_operand.eq(done.writes.to_operands),
            exponents.word.eq(done.writes.word_target),
            exponents.read_address.eq(self.tile.first_word),
            self._matrix_engine.exponent.eq(exponents.stored),
            self._statistics.exponent.eq(exponents.watched[slot_of(commands.slots, command.tag)]),
        ]
        if self._config.host_encoder:
            m.d.comb += exponents.given.valid.eq(self.element.valid)
            m.d.comb += [
                exponents.given.payload[name].eq(self.element.payload[name]) for name in ("word", "exponent")
            ]

        # A product is shifted down by less, for each bit that its operand dropped.
        dropped = register(m, exponents.stored, "dropped", timing.command - timing.address - Ram.latency - 1)
        kept = register(m, (commands.formats.spare_bits - dropped)[: len(dropped)], "kept")
        with m.If(command.options.product):
            m.d.comb += self._vector_stage.scalar.factor.exponent.eq(
                self._statistics.scalar.factor.exponent + kept
            )

    def _cache(self, m: Module, beat: Ports, done: Ports, valid: Signal) -> None:
        commands, matrix, writes = self._commands, self._matrix_engine, done.writes
        m.submodules.key_value_buffer = cache = KeyValueBuffer(
            commands.geometry, commands.depths[Memory.CACHE], self._wanted[Memory.CACHE]
        )
        write = cache.write.payload
        m.d.comb += [
            cache.read_address.eq(self.tile.matrix),
            matrix.cached.eq(beat.cached),
            matrix.weights.eq(self._tables[Memory.WEIGHTS].read_data),
            matrix.cache.eq(cache.read_data),
            cache.write.valid.eq(valid & writes.to_cache),
            write.address.eq(writes.word_target),
            *(write[name].eq(writes[name]) for name in _IN_TILE),
            *(byte.eq(value) for byte, value in zip(write.values, self._vector_stage.results, strict=True)),
        ]

    def _stream(self, m: Module, command: Ports, is_command: Signal, done: Ports, is_done: Signal) -> None:
        """With external memory, K and V come through the weights' ring and spills through the biases'."""
        stored, writes, tables = self.stored.payload, done.writes, self._tables
        m.d.comb += [
            self._matrix_engine.cached.eq(1),
            self._matrix_engine.cache.eq(tables[Memory.WEIGHTS].read_data),
            self.stored.valid.eq(is_done & (writes.to_cache | writes.to_spills)),
            stored.address.eq(Mux(writes.to_cache, writes.word_target, writes.spill_target)),
            stored["values"].eq(self._vector_stage.results),
            *(stored[name].eq(writes[name]) for name in ("to_cache", *_IN_TILE)),
        ]
        with m.If(command.choice.spilled):
            m.d.comb += self._vector_stage.source.eq(tables[Memory.BIASES].read_data)
        if self._commands.formats.dynamic:
            has_scale = (command.choice.scalar == int(Scalar.PEAK)) & command.tag.last
            m.d.comb += [
                stored.has_scale.eq(register(m, has_scale, "has_scale", VectorStage.latency)),
                stored.scale.eq(register(m, self._statistics.peak, "stored_scale", VectorStage.latency)),
                stored.scale_address.eq(writes.scale_target),
            ]
        seal = register(m, tables[Memory.CONSTANTS].read_data, "seal")
        m.d.sync += self.wrong_image.eq(0)
        with m.If(valid_after(m, is_command & command.tag.watch.seal, "testing_seal")):
            m.d.sync += self.wrong_image.eq(1)
            with m.If(seal == self._config.fingerprint):  # So an unknown seal is a wrong one.
                m.d.sync += self.wrong_image.eq(0)

    def _keep_block(self, m: Module, beat: Ports) -> None:
        ring, depth = self._tables[Memory.WEIGHTS], self._commands.depths[Memory.RESIDENT]
        m.submodules.resident_ram = block = Ram(
            ring.width, depth, wanted=self._wanted[Memory.RESIDENT], single_port=True
        )
        m.d.comb += [
            block.write_enable.eq(beat.fills),
            block.write_address.eq(register(m, self.tile.resident, "filled_address", Ram.latency)),
            block.write_data.eq(ring.read_data),
            block.read_address.eq(self.tile.resident),
            self._matrix_engine.weights.eq(block.read_data),
            self._matrix_engine.cached.eq(beat.cached),
        ]

    def _keep_scales(self, m: Module, reads: Ports, command: Ports, valid: Signal) -> None:
        commands = self._commands
        m.submodules.key_value_scales = scales = KeyValueScales(
            commands.geometry.rows, commands.depths[Memory.CACHE_SCALES], self._wanted[Memory.CACHE_SCALES]
        )
        m.d.comb += [
            scales.write.valid.eq(valid & (command.choice.scalar == int(Scalar.PEAK))),
            scales.write.payload.address.eq(command.writes.scale_target),
            scales.write.payload.row.eq(command.writes.row),
            scales.write.payload.scale.eq(self._statistics.peak),
            scales.read_address.eq(reads.scale),
        ]
        with m.If(command.choice.cached_scales):
            m.d.comb += self._vector_stage.scales.eq(scales.read_data)


def _later(m: Module, group: object, parts: tuple[str, ...], name: str, cycles: int) -> Ports:
    """Each part has registers of its own, so that a waveform shows them apart."""
    registers = {part: register(m, getattr(group, part), f"{name}_{part}", cycles) for part in parts}
    return cast(Ports, SimpleNamespace(**registers))
