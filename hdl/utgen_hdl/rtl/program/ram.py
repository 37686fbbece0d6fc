"""The program of a general core. Each unit that follows it has a RAM of just the fields that it reads.

program loader -> words -+-> a field RAM for each reader
                         +-> resolver -> a displacement RAM for each port
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, wiring

from utgen_golden.numbers import SCALE_FRACTION
from utgen_hdl.config import Config
from utgen_hdl.isa.addresses import MEMORIES, Port
from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import ADDRESS, CONTROL, KIND, PORTS, STRIDES, WORD_BITS, WORK, Format
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import TABLE_WORDS, VARIANT_BITS
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import Ram, write_port
from utgen_hdl.rtl.pipeline import register
from utgen_hdl.rtl.program.store import ProgramStore, ReadPort

_BY_TILES = (Port.MATRIX, Port.WORD_TARGET, Port.RESIDENT)
_BY_GROUPS = (Port.SCALE, Port.BIAS, Port.SCALE_TARGET, Port.SPILL_TARGET)


class ProgramRam(ProgramStore):
    """The program loader drives `word`, `word_valid`, `instruction` and `table`.

    The resolver drives `displacements`.
    `instruction` is the number of the one that the previous cycle's word belonged to. Once the loader has
    brought a whole program it is `loaded`, and while that is the present request's it is `known`.
    """

    def __init__(self, config: Config) -> None:
        assert config.capacity is not None
        self._config = config
        self.capacity = capacity = config.capacity
        self._greatest = self._greatest_values()
        self.word = Signal(WORD_BITS, name="program_word", reset_less=True)
        self.word_valid = Signal(name="program_word_valid")
        self.instruction = Signal(counter(capacity.instructions), name="program_instruction", reset_less=True)
        self.table = write_port(SCALE_FRACTION + 1, TABLE_WORDS, "activation_table")
        self.loaded = Signal(name="program_loaded")
        self.replaced = Signal(name="program_replaced")  # pulses when a header is another model's
        self.known = Signal(name="program_known")
        self._entries = config.slots.count << counter(capacity.modes).width
        address_bits = max(self._greatest[f"{port}_base"].bit_length() for port in self._ports)
        self.displacements = write_port(address_bits, self._entries, "displacement")

    def __len__(self) -> int:
        return self.capacity.instructions

    def read_port(self, m: Module, name: str, address: Value, enable: Value | None = None) -> ReadPort:
        m.submodules[name.format("fields")] = ram = FieldRam(self, name)
        m.d.comb += ram.address.eq(_held(m, address, enable, name.format("address_held")))
        return ram

    def displacement(
        self, m: Module, port: Port, bits: int, mode: Value, slot: Value | int, enable: Value | None
    ) -> Value:
        """What that mode adds for that slot, a cycle later."""
        m.submodules[f"{port}_displacements"] = ram = Ram(bits, self._entries)
        address = Cat(mode, slot) if isinstance(slot, Value) else mode
        m.d.comb += ram.read_address.eq(_held(m, address, enable, f"{port}_mode_held"))
        self.displacements.join(m, ram)
        return ram.read_data

    def has(self, field: str) -> bool:
        return self.greatest(field) > 0

    def uses(self, field: str, *values: int) -> bool:
        return any(value <= self.greatest(field) for value in values)

    def greatest(self, field: str) -> int:
        return self._greatest.get(field, 0)

    def most_groups(self, geometry: Geometry, keys: int) -> int:
        return max(geometry.groups(self.capacity.rows), self.heads * geometry.groups(keys))

    @property
    def _ports(self) -> list[Port]:
        return [port for port in Port if port is not Port.RESIDENT or self.capacity.resident_words]

    def _greatest_values(self) -> dict[str, int]:
        capacity = self.capacity
        greatest = {str(name): (1 << field.width) - 1 for word in (CONTROL, WORK) for name, field in word}
        greatest |= {
            "is_work": 1,
            "target": capacity.instructions - 1,
            "last_layer": capacity.layers - 1,
            "last_head": capacity.heads - 1,
            "rows": capacity.rows,
            "columns": capacity.columns,
        }
        if not self._config.slots.several:
            del greatest["rest"], greatest["together"]
        for port in self._ports:
            greatest |= {f"{port}_{name}": value for name, value in self._greatest_of_address(port).items()}
        return greatest

    def _greatest_of_address(self, port: Port) -> dict[str, int]:
        config, capacity = self._config, self.capacity
        assert config.window is not None
        words = config.ram_depths.get(MEMORIES[port], 0)
        if port is Port.WORD_TARGET:
            words = max(words, config.window.bytes // config.geometry.lanes)
        elif MEMORIES[port] in config.word_bytes:
            words = config.window.bytes // config.word_bytes[MEMORIES[port]]
        greatest = {"used": 1, "base": words - 1, "mode": capacity.modes - 1, "in_a_row": 1}
        if port in config.rings:
            greatest |= {"serves_all": 1, "framing": 3, "variant": (1 << VARIANT_BITS) - 1}
        if port in _BY_TILES:
            greatest |= {"strided": 1, "head": capacity.head_stride, "group": capacity.group_stride}
            greatest["word"] = 1 if port is not Port.WORD_TARGET else 0
        elif port in _BY_GROUPS:  # A bias by distance reaches both ways from the query.
            greatest |= {"strided": 1, "head": 2 * config.geometry.groups(capacity.positions + 1), "group": 1}
        elif port is Port.OPERAND:
            greatest |= {"strided": 1, "head": config.geometry.words(capacity.columns), "word": 1}
        elif port is Port.SUMS:
            greatest |= {"strided": 1, "head": words // config.slots.count, "group": 1, "word": 1}
        return greatest


class _Source(NamedTuple):
    """A field is that `part` of a word of some `kinds`; without one, whether there is such a word."""

    kinds: tuple[Kind, ...]
    word: Format
    part: str | None
    port: Port | None = None


def _source(field: str) -> _Source:
    if field == "is_work":
        return _Source((Kind.WORK,), WORK, None)
    kinds = tuple(
        kind for kind, word in ((Kind.CONTROL, CONTROL), (Kind.WORK, WORK)) if field in word.members
    )
    if kinds:  # A field that both have lies in the same bits of each.
        return _Source(kinds, WORK if Kind.WORK in kinds else CONTROL, field)
    port = max((port for port in Port if field.startswith(f"{port}_")), key=len)
    part = field.removeprefix(f"{port}_")
    if part in ("used", *ADDRESS.members):
        return _Source((Kind.ADDRESS,), ADDRESS, None if part == "used" else part, port)
    return _Source((Kind.STRIDES,), STRIDES, None if part == "strided" else part, port)


class FieldRam(wiring.Component):
    """Picks its reader's fields out of a program's words as they go by, and keeps them by instruction."""

    address: Signal

    def __init__(self, program: ProgramRam, name: str) -> None:
        self._program, self._name = program, name
        self._fields: dict[str, Signal] = {}
        super().__init__({"address": wiring.In(counter(len(program)))})

    def __getitem__(self, field: str) -> Value:
        if not self._program.has(field):
            return Const(0, 1)
        if field not in self._fields:
            source = _source(field)
            is_signed = field == "tap"
            shape = source.word[field].shape if is_signed else range(self._program.greatest(field) + 1)
            self._fields[field] = Signal(Shape.cast(shape), name=self._name.format(field))
        return self._fields[field]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        program = self._program
        picked = Cat(self._pick(m, field, len(output)) for field, output in self._fields.items())
        m.submodules.ram = ram = Ram(len(picked), len(program))
        m.d.comb += [
            ram.write_enable.eq(register(m, program.word_valid, "storing", reset=True)),
            ram.write_address.eq(program.instruction),
            ram.write_data.eq(picked),
            ram.read_address.eq(self.address),
            Cat(*self._fields.values()).eq(ram.read_data),
        ]
        return m

    def _pick(self, m: Module, field: str, bits: int) -> Signal:
        """An instruction's first word clears every field that it does not bring."""
        word, source = self._program.word, _source(field)
        kind = data.View(KIND, word[: KIND.size]).kind
        fields = data.View(source.word, word[: source.word.size])
        brings = kind.matches(*source.kinds)
        if source.port is not None:
            brings &= fields.port == PORTS.index(source.port)
        picked = Signal(bits, name=f"picked_{field}", reset_less=True)
        with m.If(self._program.word_valid & brings):
            m.d.sync += picked.eq(1 if source.part is None else Value.cast(fields[source.part]))
        with m.Elif(self._program.word_valid & kind.matches(Kind.CONTROL, Kind.WORK)):
            m.d.sync += picked.eq(0)
        return picked


def _held(m: Module, address: Value, enable: Value | None, name: str) -> Value:
    """A RAM has no enable, so it reads the same word again."""
    if enable is None:
        return address
    held = Signal(len(address), name=name, reset_less=True)
    with m.If(enable):
        m.d.sync += held.eq(address)
    return Mux(enable, address, held)
