"""Each beat's addresses: the instruction's base, plus what the loops add, plus the beat's offset."""

from functools import reduce
from operator import add

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from utgen_hdl.isa.addresses import SHARED_PORTS, Counter, Port, Strides, Term
from utgen_hdl.isa.codes import Packing
from utgen_hdl.isa.encoding import Mode
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.header import Trait
from utgen_hdl.isa.timing import LOOKUP_LATENCY
from utgen_hdl.rtl.control.beats import ends_word, flag, opens_tile
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import register, times
from utgen_hdl.rtl.program.ram import ProgramRam
from utgen_hdl.rtl.program.rom import ProgramRom
from utgen_hdl.rtl.program.store import ProgramStore

_PORTS_OF_A_HEAD = (Port.OPERAND, Port.BIAS, Port.SUMS)  # that can have strides where heads take turns


class Fields:
    """The fields of a beat's instruction, `latency` cycles after the beat. Each is built when asked for.

    The cycle that has them is called cycle 1. A general core's takes one more, to look up each displacement.
    With an `enable`, all stands still while that is low.
    """

    def __init__(
        self, m: Module, program: ProgramStore, beat: data.View, enable: Value | None = None
    ) -> None:
        self.m, self.program, self._beat = m, program, beat
        self._is_late = isinstance(program, ProgramRam)
        self.latency = 1 + (LOOKUP_LATENCY if self._is_late else 0)
        self._enable = enable if self._is_late else None  # Registers get theirs with the whole unit.
        name = "{}_at_0" if self._is_late else "{}_at_1"
        self._port = program.read_port(m, name, beat.instruction, self._enable)
        self._built: dict[str, Value] = {}

    def __getitem__(self, name: str) -> Value:
        if name not in self._built:
            cycles = self.latency - 1 if self.program.has(name) else 0
            self._built[name] = register(self.m, self._port[name], f"{name}_at_1", cycles)
        return self._built[name]

    def displacement(self, ram: ProgramRam, port: Port, bits: int) -> Value:
        has_slots = "slot" in self._beat.shape().members
        slot = register(self.m, self._beat.slot, f"{port}_slot_at_0") if has_slots else 0
        return ram.displacement(self.m, port, bits, self._port[f"{port}_mode"], slot, self._enable)

    def is_one_of(self, name: str, *values: int) -> Value:
        used = [value for value in values if self.program.uses(name, value)]
        return self[name].matches(*used) if used else Const(0, 1)

    def uses_port(self, port: Port) -> Value:
        return self[f"{port}_used"]


def counters(place: data.View, token: Value, geometry: Geometry) -> dict[Counter, Value]:
    """Those that the core has."""
    levels, members = geometry.row_levels, place.shape().members
    found = {
        Counter.TOKEN: token,
        Counter.TOKEN_GROUP: Cat(token[levels:], Const(0, 1)),
        Counter.LAYER: place.layer,
        Counter.STEP: place.step,
        Counter.POSITION: place.position,
        Counter.GROUP: Cat(place.position[levels:], Const(0, 1)),
        Counter.ROW: Cat(place.position[:levels], Const(0, 1)),
        Counter.WORD: place.word,
    }
    found |= {
        name: place[name] for name in (Counter.SLOT, Counter.REQUEST, Counter.RING_WORD) if name in members
    }
    if "ring_position" in members:
        found[Counter.RING_GROUP] = Cat(place.ring_position[levels:], Const(0, 1))
    return found


class Addressing:
    """`beat` and `valid` are those of cycle 1. An offset comes in cycle 2, and an address in cycle 3.

    `place` and `token` must be there 2 cycles before cycle 1.
    """

    def __init__(
        self,
        fields: Fields,
        beat: data.View,
        valid: Value,
        place: data.View,
        token: Value,
        geometry: Geometry,
    ) -> None:
        self.m, self._fields, self._beat, self._geometry = fields.m, fields, beat, geometry
        self._valid = valid & opens_tile(beat)
        self._counters = counters(place, token, geometry)
        self._terms: dict[Term, Value] = {}
        self._displacements: dict[Mode, Value] = {}

    def drive(self, address: Value, port: Port, offset: Value) -> Value:
        """Returns where the instruction starts, in cycle 2. If it has strides, they replace `offset`."""
        m, bits, program = self.m, len(address), self._fields.program
        if isinstance(program, ProgramRom):
            displacement = self._choose_displacement(port, bits, program.modes[port])
        else:
            assert isinstance(program, ProgramRam)
            displacement = self._fields.displacement(program, port, bits)
        start = register(m, (self._fields[f"{port}_base"] + displacement)[:bits], f"{port}_start_at_2")
        m.d.comb += address.eq(register(m, (start + self._offset(port, bits, offset))[:bits], f"{port}_at_3"))
        return start

    def count_groups(self, max_length: int) -> tuple[Signal, ...]:
        """The group, word and bank. In the operands and in a K, `banks` groups make a word."""
        m, fields, beat, geometry = self.m, self._fields, self._beat, self._geometry
        most = fields.program.most_groups(geometry, max_length)
        group = Signal(counter(most), name="group_count", reset_less=True)
        word = Signal(counter(most), name="word_count", reset_less=True)
        bank = Signal(counter(geometry.banks), reset_less=True)
        starts_word = fields.is_one_of("packing", Packing.VALUE) | (bank == geometry.banks - 1)
        with m.If(self._valid & beat.last_column):
            m.d.sync += [group.eq(group + 1), bank.eq(bank + 1)]
            with m.If(beat.first_row & (beat.head == 0)):
                m.d.sync += [group.eq(0), word.eq(0), bank.eq(0)]
            with m.Elif(starts_word | (beat.first_row & fields["packing"].any())):
                m.d.sync += [word.eq(word + 1), bank.eq(0)]
            if fields.program.has("in_turn"):
                self._take_turns(word, bank, starts_word)
        return group, word, bank

    def _take_turns(self, word: Signal, bank: Signal, starts_word: Value) -> None:
        """Their words lie in the order in which they are begun. A head comes back to its own to fill it."""
        m, beat, first = self.m, self._beat, Signal.like(word, name="first_turns_word")
        with m.If(~beat.first_turn):
            m.d.sync += [word.eq(word + 1), bank.eq(bank)]
        with m.Elif(beat.first_row & (beat.head == 0)):
            m.d.sync += first.eq(0)
        with m.Elif(beat.first_row | starts_word):
            m.d.sync += first.eq(word + 1)
        if self._geometry.banks > 1:
            with m.Elif(~beat.last_turn):
                m.d.sync += word.eq(first)

    def count_tiles(self, port: Port, bits: int, word: Value, code_bits: Trait) -> Value:
        """The offset of a tile port without strides: `word`, or that of codes, in a row."""
        m, beat, coded = self.m, self._beat, self._fields.uses_port(Port.BLOCK_SCALE)
        if isinstance(coded, Const):
            return word
        count = Signal(bits, name=f"{port}_count", reset_less=True)
        moves_on = Signal(name=f"{port}_moves_on")
        with m.If(self._valid):
            m.d.sync += count.eq(
                Mux(beat.first_column & beat.first_row & (beat.head == 0), 0, count + moves_on)
            )
            m.d.sync += moves_on.eq(ends_word(port, beat, coded, self._geometry, code_bits))
        return Mux(register(m, coded, f"{port}_coded_at_2"), count, word)

    def _offset(self, port: Port, bits: int, in_a_row: Value) -> Value:
        program, strided = self._fields.program, f"{port}_strided"
        if not program.has(strided):
            return in_a_row
        if not program.has(f"{port}_in_a_row") and port is not Port.SUMS:  # Every product has sums.
            return self._stride(port, bits)
        return Mux(
            register(self.m, self._fields[strided], f"{strided}_at_2"), self._stride(port, bits), in_a_row
        )

    def _stride(self, port: Port, bits: int) -> Value:
        m, beat = self.m, self._beat
        to_head, to_group, to_word = (self._fields[f"{port}_{stride}"] for stride in Strides._fields)
        valid, first_turn = self._valid, flag(beat, "first_turn")
        if port in SHARED_PORTS and self._fields.program.has("shares"):
            to_head, valid = Mux(beat.fresh_cache, to_head, 0), valid & first_turn
        offset = Signal(bits, name=f"{port}_offset", reset_less=True)
        group_start = Signal(bits, name=f"{port}_group_start", reset_less=True)
        head_start = Signal(bits, name=f"{port}_head_start", reset_less=True)
        has_turns = port in _PORTS_OF_A_HEAD and not isinstance(first_turn, Const)
        tile_start = Signal(bits, name=f"{port}_tile_start", reset_less=True) if has_turns else offset
        start = Mux(beat.first_column, Mux(beat.first_row, head_start, group_start), tile_start)
        stride = Mux(beat.first_column, Mux(beat.first_row, to_head, to_group), to_word)
        if has_turns:
            start, stride = Mux(first_turn, start, offset), Mux(first_turn, stride, to_head)
        following = Mux(beat.first_column & beat.first_row & (beat.head == 0), 0, start + stride)
        with m.If(valid):
            m.d.sync += offset.eq(following)
            with m.If(first_turn if has_turns else 1):
                m.d.sync += [tile_start.eq(following)] if has_turns else []
                with m.If(beat.first_column):
                    m.d.sync += group_start.eq(following)
            with m.If(beat.first_column & beat.first_row):
                m.d.sync += head_start.eq(following)
        return offset

    def _choose_displacement(self, port: Port, bits: int, modes: list[Mode]) -> Value:
        m, displacement = self.m, Signal(bits, name=f"{port}_displacement")
        choices = {mode: self._displacement(terms) for mode, terms in enumerate(modes, start=1) if terms}
        with m.Switch(self._fields[f"{port}_mode"] if choices else 0):
            for mode, choice in choices.items():
                with m.Case(mode):
                    m.d.comb += displacement.eq(choice)
        return displacement

    def _displacement(self, terms: Mode) -> Value:
        """Each sum of the counters' multiples is kept ready in a register, for the coming beat's slot."""
        if terms not in self._displacements:
            total = reduce(add, map(self._term, terms))
            name = f"displacement_{len(self._displacements)}"
            is_late = len(terms) > 1 or Counter.SLOT in self._counters
            self._displacements[terms] = register(self.m, total, name) if is_late else total
        return self._displacements[terms]

    def _term(self, term: Term) -> Value:
        if term not in self._terms:
            count = self._counters[term.counter]
            if term.ring:
                count = (count + term.tap % term.ring)[: term.ring.bit_length() - 1]
            elif term.tap:
                count = count + term.tap
            self._terms[term] = register(
                self.m, times(count, term.stride), f"{term.counter}_term_{len(self._terms)}"
            )
        return self._terms[term]
