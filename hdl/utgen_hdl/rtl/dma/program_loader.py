"""Reads a general core's header, and if that is another model's, its activation's table and its program."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from utgen_hdl.config import Config
from utgen_hdl.isa import checksum, header
from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import KIND, WORD_BITS
from utgen_hdl.isa.header import HEADER_WORDS, LINE_BYTES, TABLE_WORDS, Preamble, Traits
from utgen_hdl.rtl.dma.master import burst_layout
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, handshake, look_up, register, valid_after
from utgen_hdl.rtl.program.ram import ProgramRam

_LINE_WORDS = LINE_BYTES // checksum.BYTES
_PARTS = WORD_BITS // checksum.BITS  # of a program's word
_MOST_WORDS_AN_INSTRUCTION = 24


class ProgramLoader(wiring.Component):
    """When a request makes the engine `busy`, it is `loading` until it knows the model, a word a cycle.

    It first waits until the sequencer is `resting`. A header or a program that fails its checksum is
    `damaged`. A whole header that is for other lanes or slots, or needs more than there is, is a `misfit`.
    After either it goes no further, and the abort that follows resets it.
    """

    busy: Signal
    resting: Signal
    loading: Signal
    bursts: Stream[data.View]
    beats: Stream[Signal]
    damaged: Signal
    misfit: Signal

    def __init__(self, config: Config, traits: Traits, program: ProgramRam) -> None:
        assert config.window is not None
        capacity, geometry = program.capacity, config.geometry
        self._port, self._traits, self._program = config.window.port, traits, program
        words = capacity.terms + _MOST_WORDS_AN_INSTRUCTION * capacity.instructions
        most_lines = (HEADER_WORDS + TABLE_WORDS + _PARTS * words) // _LINE_WORDS
        tag = int.from_bytes(header.TAG, "little")
        self._own = Preamble(
            tag, header.VERSION, geometry.rows, geometry.columns, config.slots.count, most_lines
        )
        self._fields = header.header_fields(self._own, capacity, traits)
        self._lines = Signal(range(most_lines + 1), name="lines", reset_less=True)
        self._wanted = Signal.like(self._lines, name="lines_wanted")
        super().__init__(
            {
                "busy": In(1),
                "resting": In(1),
                "loading": Out(1),
                "bursts": Out(handshake(burst_layout(config.window, self._port.ports))),
                "beats": In(handshake(8 * self._port.read_bytes)),
                "damaged": Out(1),
                "misfit": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._ask(m)
        word, index, valid = self._receive(m)
        in_header = index < HEADER_WORDS
        changed = self._keep_traits(m, word, index, valid & in_header)
        foreign, too_large = self._compare(m, word, index, valid & in_header)
        self._keep_program(m, word, index, valid & ~in_header)
        ended, is_whole = self._check(m, word, index, valid)

        program = self._program
        with m.FSM():
            with m.State("idle"), m.If(self.busy & (self.resting | ~program.loaded)):
                m.d.sync += [self.loading.eq(1), self._wanted.eq(HEADER_WORDS // _LINE_WORDS)]
                m.next = "header"
            with m.State("header"), m.If(ended):
                m.d.sync += [
                    self.damaged.eq(~is_whole | foreign),
                    self.misfit.eq(is_whole & ~foreign & too_large),
                ]
                m.next = "judge"
            with m.State("judge"), m.If(~self.damaged & ~self.misfit):
                with m.If(changed):
                    m.d.sync += self._wanted.eq(self._lines)
                    m.next = "program"
                with m.Else():
                    m.next = "known"
            with m.State("program"), m.If(ended):
                m.d.sync += self.damaged.eq(~is_whole)
                m.next = "known"
            with m.State("known"), m.If(~self.damaged):
                m.d.sync += [self.loading.eq(0), program.loaded.eq(1), program.known.eq(self.busy)]
                with m.If(~self.busy):
                    m.next = "idle"
        return m

    def _ask(self, m: Module) -> None:
        """In bursts of at most a line, up to the lines that are wanted."""
        size, bursts = min(self._port.burst_bytes, LINE_BYTES), self.bursts
        to_line, to_beat = exact_log2(LINE_BYTES // size), exact_log2(size // self._port.read_bytes)
        asked = Signal(len(self._wanted) + to_line)
        with m.If(~self.loading):
            m.d.sync += asked.eq(0)
        with m.Elif(bursts.valid & bursts.ready):
            m.d.sync += asked.eq(asked + 1)
        m.d.comb += [
            bursts.valid.eq(self.loading & (asked[to_line:] != self._wanted)),
            bursts.payload.first.eq(asked.shift_left(to_beat)),
            bursts.payload.more.eq((1 << to_beat) - 1),
        ]

    def _receive(self, m: Module) -> tuple[Signal, Signal, Signal]:
        """Gives each 32-bit word, its index in the image, and whether there is one."""
        count = Signal(len(self._wanted) + exact_log2(_LINE_WORDS), name="words_taken")
        part = count[: exact_log2(self._port.read_bytes // checksum.BYTES)]
        taking = self.loading & self.beats.valid
        m.d.sync += count.eq(Mux(self.loading, count + taking, 0))
        m.d.comb += self.beats.ready.eq(Cat(part, self.loading).all())
        word = self.beats.payload.word_select(part, checksum.BITS) if len(part) else self.beats.payload
        return register(m, word, "word"), register(m, count, "index"), valid_after(m, taking, "valid")

    def _keep_traits(self, m: Module, word: Signal, index: Signal, valid: Value) -> Signal:
        """Gives whether the program that is loaded, if any, is not this image's."""
        changed = Signal(reset_less=True)
        with m.If(valid & (index == 0)):
            m.d.sync += changed.eq(~self._program.loaded | (word != self._traits.fingerprint))
            with m.If(word != self._traits.fingerprint):
                m.d.comb += self._program.replaced.eq(1)
        with m.If(valid), m.Switch(index[: exact_log2(HEADER_WORDS)]):
            for place, field in enumerate((self._fields | {"lines": self._lines}).values()):
                if isinstance(field, Signal):
                    with m.Case(place):
                        m.d.sync += field.eq(word)
        return changed

    def _compare(self, m: Module, word: Signal, index: Signal, valid: Value) -> tuple[Signal, Signal]:
        """Gives whether the image is not a general core's of this version, and whether it does not fit."""
        names = list(self._fields)
        limits = [field if isinstance(field, int) else 0 for field in self._fields.values()]
        place = index[: exact_log2(HEADER_WORDS)]
        limit = register(m, look_up(m, place, limits, checksum.BITS, "coming_limit"), "limit")
        value = register(m, word, "value")

        def found(name: str, fields: list[str], wrong: Value) -> Signal:
            flag = Signal(name=name)
            with m.If(
                valid_after(m, valid & place.matches(*map(names.index, fields)), f"tests_{name}") & wrong
            ):
                m.d.sync += flag.eq(1)
            return flag

        foreign = found("foreign", ["tag", "version"], value != limit)
        unlike = found("unlike", ["rows", "columns", "slots"], value != limit)
        excessive = found(
            "excessive", ["lines", *(name for name in names if name.startswith("most_"))], value > limit
        )
        return foreign, register(m, unlike | excessive, "too_large")

    def _keep_program(self, m: Module, word: Signal, index: Signal, valid: Value) -> None:
        program, in_table = self._program, index < HEADER_WORDS + TABLE_WORDS
        m.d.sync += [
            program.table.enable.eq(valid & in_table),
            program.table.address.eq(index - HEADER_WORDS),
            program.table.data.eq(word),
            program.word_valid.eq(valid & ~in_table & index[: exact_log2(_PARTS)].all()),
        ]
        with m.If(valid):
            m.d.sync += program.word.eq(Cat(program.word[checksum.BITS :], word))
        kind = data.View(KIND, program.word[: KIND.size]).kind
        following = Signal(counter(len(program)), name="next_instruction", reset_less=True)
        with m.If(program.table.enable):
            m.d.sync += [following.eq(0), program.instruction.eq(0)]
        with m.Elif(program.word_valid & kind.matches(Kind.CONTROL, Kind.WORK)):
            m.d.sync += [following.eq(following + 1), program.instruction.eq(following)]

    def _check(self, m: Module, word: Signal, index: Signal, valid: Signal) -> tuple[Signal, Signal]:
        """Gives a pulse after the last word that is wanted, and whether the words up to it were right."""
        crc = Signal(checksum.BITS, init=header.CHECKSUM_SEED)
        is_last = valid & (index + 1 == Cat(Const(0, exact_log2(_LINE_WORDS)), self._wanted))
        testing = valid_after(m, is_last, "testing")
        with m.If(testing):
            m.d.sync += crc.eq(header.CHECKSUM_SEED)
        with m.Elif(valid):
            m.d.sync += crc.eq(checksum.advance(crc, word))
        is_whole = Signal(reset_less=True)
        m.d.sync += is_whole.eq(0)
        with m.If(crc == 0):  # A branch, so that unknown bits count as damage in simulation.
            m.d.sync += is_whole.eq(1)
        return valid_after(m, testing, "ended"), is_whole
