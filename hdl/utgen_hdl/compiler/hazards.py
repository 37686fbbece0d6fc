"""Tests a program's delays by playing its beats through the timetable. It shares no code with the scheduler.

From the end of each instruction it follows every path, for as long as anything that the instruction writes is
still on its way, and at several lengths. Nothing on such a path may read that thing too soon.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from utgen_hdl.compiler.rolling import in_each_layer
from utgen_hdl.isa.addresses import Port
from utgen_hdl.isa.codes import Action, Condition, Feed, Packing, Scalar, Scaling, Watch
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.isa.timing import Timing

_WINDOW = 64  # beats at either end of an instruction, which is longer than anything takes


_FOUND = {
    Scalar.NORM: "moments",
    Scalar.ROOT: "moments",
    Scalar.STEP_WEIGHT: "step_weight",
    Scalar.MAXIMUM: "maximum",
    Scalar.TEMPERATURE: "maximum",
    Scalar.RECIPROCAL: "sum",
    Scalar.NARROW: "exponent",
    Scalar.RESTORE: "exponent",
    Scalar.PEAK: "peak",
}


class Hazard(Exception):
    """A fault of the compiler: an instruction would read something before it is there."""


class _Beat(NamedTuple):
    cycle: int
    head: int
    group: int  # of its head
    word: int
    ends_group: bool
    ends_head: bool


Event = tuple[str, int | None, int]
"""A thing, which word or head of it (None: any), and a cycle counted from the instruction's first beat."""


def check_hazards(
    instructions: Sequence[Instruction],
    geometry: Geometry,
    timing: Timing,
    *,
    group_size: int,
    dynamic: bool,
    most_keys: int,
) -> None:
    for keys in {min(length, most_keys) for length in (1, geometry.rows + 1, geometry.columns + 1)}:
        _Player(instructions, geometry, timing, group_size, dynamic, keys).play()


@dataclass(eq=False)
class _Player:
    instructions: Sequence[Instruction]
    geometry: Geometry
    timing: Timing
    group_size: int
    dynamic: bool
    keys: int

    def play(self) -> None:
        turns = list(map(in_each_layer, self.instructions))

        @cache
        def needs(address: int, layer: int | None) -> list[Event]:
            among = turns[address]
            chosen = among if layer is None or len(among) == 1 else [among[layer]]
            return [each for turn in chosen for each in self.reads(turn)]

        self.needs = needs
        for address, among in enumerate(turns):
            for layer, work in enumerate(among):
                if isinstance(work, Work):
                    end = self.length(work)
                    due = [
                        (thing, part, cycle - end) for thing, part, cycle in self.writes(work) if cycle > end
                    ]
                    self.follow(address, address + 1, due, layer if len(among) > 1 else None)

    def follow(self, writer: int, address: int, due: list[Event], layer: int | None) -> None:
        """The cycles in `due` count from the moment at which the sequencer turns to `address`.

        `layer` is the turn of a loop over layers that it is in. After a branch, it may be any.
        """
        instruction = self.instructions[address]
        looks_back = isinstance(instruction, Work) and instruction.tap != 0
        for thing, part, ready in due:
            for wanted, which, cycle in self.needs(address, layer):
                meet = thing == wanted and (part is None or which is None or part == which)
                # Another slot may have written it, later than this one would have.
                shared = thing in ("a K", "a V") or (thing == "a vector" and looks_back)
                waited = instruction.delay if shared else instruction.pause
                if meet and (short := ready - waited - cycle) > 0:
                    raise Hazard(
                        f"instruction {address} reads {thing} {short} cycles before instruction {writer} "
                        f"has written it, with {self.keys} keys"
                    )
        spent = instruction.pause + self.length(instruction)
        if due := [(thing, part, ready - spent) for thing, part, ready in due if ready > spent]:
            for following in self.ways_on(address, instruction):
                self.follow(writer, following, due, layer if isinstance(instruction, Work) else None)

    def length(self, instruction: Instruction) -> int:
        if isinstance(instruction, Control):
            return self.timing.overheads.control
        return instruction.beats(self.geometry, self.keys)

    @staticmethod
    def ways_on(address: int, instruction: Instruction) -> set[int]:
        """Address 0 waits for another request, which cannot come before the last reply has left."""
        if isinstance(instruction, Control) and instruction.target is not None:
            return {instruction.target, *[address + 1] * (not instruction.always_jumps)} - {0}
        return {address + 1}

    def beats(self, work: Work, cycles: range) -> Iterator[_Beat]:
        groups, words = work.groups(self.geometry, self.keys), work.period(self.geometry, self.keys)
        for cycle in cycles:
            count, word = divmod(cycle, words)
            head, group = divmod(count, groups)
            yield _Beat(cycle, head, group, word, word == words - 1, (group, word) == (groups - 1, words - 1))

    def reads(self, work: Instruction) -> Iterator[Event]:
        if isinstance(work, Control):
            moves = work.action in (Action.NEXT_POSITION, Action.NEXT_STEP)
            asks = work.condition in (
                Condition.ANOTHER_STEP,
                Condition.RUNNING,
                Condition.SETTLED,
                Condition.FINISHED,
            )
            ends = work.condition is Condition.LAST or work.action is Action.RELEASE
            yield from [("the halting record", None, 0)] * (moves or asks)
            yield from [("whether the reply ends", None, 0)] * ends
            yield from [("the reply's register", None, 0)] * (work.action is Action.CLAIM)
            return
        at, timing = work.addresses, self.timing
        for beat in self.beats(work, range(min(_WINDOW, self.length(work)))):
            cache_head = beat.head // self.group_size if work.shares else beat.head
            cached = "a K" if work.feed is Feed.KEYS else "a V"
            if work.feed.is_product:
                own = beat.head * work.period(self.geometry, self.keys) if work.reads_cache else 0
                yield "an operand", at[Port.OPERAND].base + own + beat.word, beat.cycle + timing.address
            if work.feed.is_product and beat.cycle == 0:
                yield "an operand's exponent", at[Port.OPERAND].base, timing.address
            if work.reads_cache:
                yield cached, cache_head, beat.cycle + timing.address
            if not beat.ends_group:
                continue
            index = beat.head * work.groups(self.geometry, self.keys) + beat.group
            partner = index + 1 - 2 * (index % 2) if work.swapped and self.geometry.rows == 1 else index
            for port, offset in ((Port.SOURCE, partner), (Port.RESIDUAL, index)):
                if port in at:
                    yield "a vector", at[port].base + offset, beat.cycle + timing.vector_address
            if work.scaling is Scaling.CACHE:
                yield cached, cache_head, beat.cycle + timing.vector_address
            if work.scalar is not Scalar.ONE:
                statistic = _FOUND[work.scalar]
                yield f"the {statistic}", beat.head, beat.cycle + timing.command
            yield from [("the draw's target", None, beat.cycle + timing.result)] * (Watch.DRAW in work.watch)
            yield from [("the token", None, beat.cycle + timing.result)] * (Watch.REPLY in work.watch)

    def writes(self, work: Work) -> Iterator[Event]:
        at, timing, length = work.addresses, self.timing, self.length(work)
        groups, banks = work.groups(self.geometry, self.keys), self.geometry.banks
        for beat in self.beats(work, range(max(0, length - _WINDOW), length)):
            done, index = beat.cycle + timing.result, beat.head * groups + beat.group
            if beat.ends_group and Port.VECTOR_TARGET in at:
                yield "a vector", at[Port.VECTOR_TARGET].base + index, done + timing.activation
            if beat.ends_group and work.is_cached:
                yield "a K" if work.packing is Packing.KEY else "a V", beat.head, done + timing.cache
            elif beat.ends_group and Port.WORD_TARGET in at:
                slot = beat.head * (groups + -groups % banks) + beat.group if work.packing else index
                yield "an operand", at[Port.WORD_TARGET].base + slot // banks, done + timing.activation
                if self.dynamic:
                    yield "an operand's exponent", at[Port.WORD_TARGET].base, done + timing.exponent
            if beat.ends_head:
                yield from self.findings(work, beat.head, done)

    def findings(self, work: Work, head: int, done: int) -> Iterator[Event]:
        timing = self.timing
        findings: dict[Watch, list[Event]] = {
            Watch.MOMENTS: [("the moments", head if work.heads > 1 else None, timing.moments)],
            Watch.MAXIMUM: [("the maximum", head, timing.maximum)],
            Watch.SUM: [("the sum", head, timing.reciprocal), ("the draw's target", None, timing.target)],
            Watch.EXPONENT: [("the exponent", None, timing.exponent)],
            Watch.PEAK: [("the peak", head, timing.peak)],
            Watch.HALT: [
                ("the step_weight", None, timing.step_weight),
                ("the halting record", None, timing.halting),
            ],
            Watch.SEAL: [],
            Watch.REPLY: [("the reply's register", None, timing.reply + 1)],
            **{
                watch: [("the token", None, latency), ("whether the reply ends", None, latency + timing.last)]
                for watch, latency in ((Watch.BEST, timing.best), (Watch.DRAW, timing.drawn))
            },
        }
        for watch in work.watch:
            yield from ((thing, part, done + latency) for thing, part, latency in findings[watch])
