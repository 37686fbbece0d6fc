"""A core's registers, from Python. It is what simulators and devices have in common."""

from collections.abc import Sequence
from typing import Protocol

from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import length_of
from utgen_golden.support.errors import CheckFailed
from utgen_golden.support.progress import track
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.isa.codes import Region
from utgen_hdl.isa.effects import layer_counts
from utgen_hdl.isa.instructions import Work
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.registers import Register
from utgen_hdl.rtl.ports import Fault, Refusal
from utgen_tb.core.scoreboard import request_beats

_ABORT_POLLS = 100_000
_SLOWEST_MEMORY = 32  # times the ideal one's cycles
_INSTRUCTION_CYCLES = 256  # besides its beats, at most
_FAULTS = {
    Fault.READ: "external memory answered a read with an error",
    Fault.WRITE: "external memory answered a write with an error",
    Fault.IMAGE: "the image in its memory is missing, damaged or another core's",
    Fault.ADDRESS: "its window passes its port's last address",
    Fault.MISFIT: "the image in its memory is for other lanes or slots, or needs more than the core has",
}


class Bus(Protocol):
    """Offsets are in bytes from the core's first register."""

    def read(self, offset: int) -> int: ...

    def write(self, offset: int, word: int) -> None: ...


class ErrorBeat(CheckFailed):
    """The core ended a reply so."""

    def __init__(self, cause: str, fault: Fault = Fault.NONE) -> None:
        super().__init__(f"The core gave no reply: {cause}.")
        self.fault = fault


class Driver:
    def __init__(self, bus: Bus, design: Design) -> None:
        self.bus, self.design = bus, design

    @property
    def rooms(self) -> int:
        config = self.design.config
        return config.slots.requests if config.has_conversations and config.traits.keeps else 0

    def held(self, conversation: int) -> int:
        self.write(registers.CONVERSATION, conversation)
        return self.read(registers.HELD)

    def read(self, register: Register) -> int:
        return self.bus.read(register.offset)

    def write(self, register: Register, word: int) -> None:
        self.bus.write(register.offset, word)

    def load_weights(self) -> None:
        """Into a core that has them on chip."""
        fingerprint, *words = load_words(self.design).tolist()
        self.write(registers.LOAD_START, fingerprint)
        for word in track(words, "Loading the weights"):
            self.write(registers.LOAD_DATA, word)
        if not registers.LOADED.of(self.read(registers.STATUS)):
            raise CheckFailed("The core did not take its weights: a word was lost or damaged on the way.")

    def configure(self, settings: Settings) -> None:
        options, has_conversations = self.design.model.options, self.design.config.has_conversations
        for offset, word in registers.setting_writes(settings, options, has_conversations=has_conversations):
            self.bus.write(offset, word)

    def beats(self, ids: Sequence[int], settings: Settings) -> list[int]:
        """Of a request, without the positions that are kept."""
        return request_beats(self.design, ids, settings)[settings.keep :]

    def vector(self) -> list[float]:
        """With pooling, of the latest request, once the core is idle. Otherwise it is empty."""
        model, offset = self.design.model, registers.REGION_OFFSETS[Region.C]
        words = [self.bus.read(offset + 4 * index) for index in range(model.answer_size)]
        return list(model.as_vector(words).tolist())

    def token(self, index: int) -> tuple[int, int, int]:
        """The id, probability and steps of a token of the latest reply, from its windows."""
        reply, steps = registers.reply_windows(self.design.config)
        index %= steps.words
        if self.design.config.machine.is_wide:
            id_, probability = (self.bus.read(reply.offset + 8 * index + half) for half in (0, 4))
        else:
            word = self.bus.read(reply.offset + 4 * index)
            id_, probability = registers.TOKEN_ID.of(word), registers.TOKEN_PROBABILITY.of(word)
        return id_, probability, self.bus.read(steps.offset + 4 * index)

    def free(self, taken: int) -> None:
        """So many tokens have been read, and a long reply may overwrite them."""
        if self.design.config.has_conversations:
            self.write(registers.TAKEN, taken)

    def abort(self) -> None:
        self.write(registers.ABORT, registers.NOW.mask | registers.CUT.mask)
        for _ in range(_ABORT_POLLS):
            if not registers.ABORTING.of(self.read(registers.ACTIVITY)):
                return
        raise CheckFailed("The core does not finish an abort: its memory or its stream owes it an answer.")

    def cycles(self) -> int:
        """Of the latest request, once it is over."""
        high = self.read(registers.CYCLES_HIGH) if self.design.executable.has_cycles_high else 0
        return high << 32 | self.read(registers.CYCLES)

    def draft_counts(self) -> list[int]:
        """Likewise."""
        return list(map(self.read, registers.DRAFT_REGISTERS)) if self.design.config.guesses else []

    def error(self) -> ErrorBeat:
        """Why the latest reply ended in the error beat."""
        if self.design.window and (fault := Fault(self.read(registers.FAULT))) is not Fault.NONE:
            return ErrorBeat(_FAULTS[fault], fault)
        refusal = Refusal(registers.REFUSAL.of(self.read(registers.STATUS)))
        if refusal is Refusal.NONE:
            return ErrorBeat("it was aborted or reset")
        return ErrorBeat(f"it refused the request ({refusal.name.lower().replace('_', ' ')})")

    def patience(self, ids: Sequence[int]) -> int:
        """Far more cycles than any token takes, after that request."""
        design = self.design
        positions = length_of(design.model.options, ids)
        counts = layer_counts(design.instructions)
        beats = (
            work.beats(design.geometry, design.max_length) if isinstance(work, Work) else 0
            for work in design.instructions
        )
        one_pass = sum(
            count * (each + _INSTRUCTION_CYCLES) for count, each in zip(counts, beats, strict=True)
        )
        slowness = (
            1
            if design.window is None
            else _SLOWEST_MEMORY * max(design.geometry.lanes // design.window.port.bus_bytes, 1)
        )
        return 8 * slowness * one_pass * design.max_steps * (positions + 1) * design.slots.count
