"""Adds up the cycles, products and bytes of the runs of instructions that the simulator goes through."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

from utgen_hdl.isa.codes import Keys
from utgen_hdl.isa.effects import ends_run
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.instructions import Control, Work
from utgen_hdl.perf.compiled import Compiled
from utgen_hdl.perf.memory_timing import Backlog, time_run
from utgen_hdl.perf.traffic import Occupant, Traffic

OUTSIDE = "request and reply"
WAITING_FOR_MEMORY = "waiting for memory"


class Lengths(NamedTuple):
    """The keys that one slot's attention sees."""

    source: int
    prefix: int


@dataclass(frozen=True)
class Split:
    """Cycles, as a core's counters divide them: waiting for `memory`, `computing`, waiting for the `host`."""

    memory: int = 0
    computing: int = 0
    host: int = 0

    def __add__(self, other: "Split") -> "Split":
        return Split(self.memory + other.memory, self.computing + other.computing, self.host + other.host)


@dataclass(frozen=True)
class Estimate:
    cycles: int
    by_operation: dict[str, int]  # adds up to `cycles`
    by_stage: dict[str, int]  # "request", "encoder", "decoder" and "tail"; so does this
    multiply_accumulates: int  # those that the cached model needs, without padding
    bytes_read: int = 0  # from external memory
    bytes_needed: int = 0  # of those, the matrices, K and V themselves, with no padding, scales or repeats
    scale_bytes: int = 0  # and the scales of those
    passes: int = 0  # over the decoder's weights, in which a token was under way
    guesses: int = 0
    guesses_kept: int = 0

    @property
    def split(self) -> Split:
        """Its host never keeps the core waiting."""
        memory = self.by_operation.get(WAITING_FOR_MEMORY, 0)
        return Split(memory, self.cycles - memory)

    @classmethod
    def total(cls, estimates: Iterable["Estimate"]) -> "Estimate":
        parts = list(estimates)
        by_operation, by_stage = Counter[str](), Counter[str]()
        for part in parts:
            by_operation.update(part.by_operation)
            by_stage.update(part.by_stage)
        return cls(
            cycles=sum(part.cycles for part in parts),
            by_operation=dict(by_operation.most_common()),
            by_stage=dict(by_stage),
            multiply_accumulates=sum(part.multiply_accumulates for part in parts),
            bytes_read=sum(part.bytes_read for part in parts),
            bytes_needed=sum(part.bytes_needed for part in parts),
            scale_bytes=sum(part.scale_bytes for part in parts),
            passes=sum(part.passes for part in parts),
            guesses=sum(part.guesses for part in parts),
            guesses_kept=sum(part.guesses_kept for part in parts),
        )


class _Timetable(NamedTuple):
    """A run, as on chip. Each of its `turns` has the idle cycles before it."""

    cycles: int
    ends: list[int]  # of each slot's last beat
    turns: list[tuple[int, Traffic]]


class _Runs:
    """A design's straight runs, each of which is timed only once, however often it is replayed."""

    def __init__(self, design: Compiled) -> None:
        self.design, self.instructions = design, design.instructions
        self.timetable, self.timed = cache(self._lay_out), cache(self._time)
        self.starting_at, self.keys = {}, {}
        end, keys = 0, set[Keys]()
        for address, instruction in reversed(list(enumerate(self.instructions))):
            if ends_run(instruction):
                end, keys = address, set()
            keys = keys | {instruction.keys} if isinstance(instruction, Work) else keys
            self.starting_at[address], self.keys[address] = range(address, end + 1), keys

    def _lay_out(self, run: range, seen: tuple[Lengths, ...]) -> _Timetable:
        now, ends, turns = 0, [0] * len(seen), []
        for instruction in self.instructions[run.start : run.stop]:
            if isinstance(instruction, Control):
                now += instruction.delay + self.design.overheads.control
                continue
            earliest = now + instruction.delay
            for slots, traffic in self._turns(instruction, seen):
                start = max(
                    earliest, now, *(ends[slot] + instruction.rest - slots.index(slot) for slot in slots)
                )
                turns.append((start - now, traffic))
                now = start + traffic.cycles
                ends[slots.start : slots.stop] = range(now + 1 - len(slots), now + 1)
        return _Timetable(now, ends, turns)

    def _turns(self, work: Work, seen: tuple[Lengths, ...]) -> Iterator[tuple[range, Traffic]]:
        if work.together:
            keys = seen[0].source if work.keys else 1
            yield range(len(seen)), Traffic(self.design.config, work, keys, slots=len(seen))
            return
        for slot, lengths in enumerate(seen):
            window = min(lengths.prefix, self.design.config.ring)
            keys = {Keys.SOURCE: lengths.source, Keys.PREFIX: lengths.prefix, Keys.WINDOW: window}.get(
                work.keys, 1
            )
            yield range(slot, slot + 1), Traffic(self.design.config, work, keys, first=slot)

    def _time(
        self, run: range, seen: tuple[Lengths, ...], occupants: tuple[Occupant, ...], backlog: Backlog
    ) -> tuple[int, Backlog]:
        turns = [
            (pause, replace(traffic, occupants=occupants))
            for pause, traffic in self.timetable(run, seen).turns
        ]
        return time_run(self.design.config, turns, self.instructions[run[-1]], backlog)


_runs_of = lru_cache(maxsize=2)(_Runs)


class Meter:
    """`now` counts from a first request's first beat. Without `waits`, no memory holds the core up."""

    def __init__(self, design: Compiled, *, waits: bool) -> None:
        self.design, self.instructions = design, design.instructions
        self.now = 0
        self._waits = waits and design.config.window is not None
        self._backlog = Backlog()
        self._stage = "request"
        self._visits = Counter[tuple[range, tuple[Lengths, ...], str]]()
        self._idle = Counter[tuple[str, str]]()
        self._runs = _runs_of(design)

    def run(
        self, address: int, slots: Iterable[Lengths], occupants: Sequence[Occupant] = ()
    ) -> tuple[int, list[int]]:
        """Go on to a control instruction or a token. Gives that address, and when each slot's work ends."""
        run, keys = self._runs.starting_at[address], self._runs.keys[address]
        first = self.instructions[address]
        seen = tuple(
            Lengths(source if Keys.SOURCE in keys else 1, prefix if keys & {Keys.PREFIX, Keys.WINDOW} else 1)
            for source, prefix in slots
        )
        self._stage = first.note.stage if isinstance(first, Work) else self._stage
        self._visits[run, seen, self._stage] += 1
        if self._waits:
            rounded = tuple(map(self._rounded, seen))
            waited, self._backlog = self._runs.timed(run, rounded, _renumbered(occupants), self._backlog)
            self.idle(waited, WAITING_FOR_MEMORY, self._stage)
        timetable, start = self._runs.timetable(run, seen), self.now
        self.now += timetable.cycles
        return run[-1], [start + end for end in timetable.ends]

    def idle(self, cycles: int, activity: str = OUTSIDE, stage: str | None = "request") -> None:
        self._idle[activity, stage or self._stage] += cycles
        self.now += cycles

    def estimate(self) -> Estimate:
        by_operation, by_stage = Counter[str](), Counter[str]()
        products = bytes_read = bytes_needed = scale_bytes = 0
        for (activity, stage), cycles in self._idle.items():
            by_operation[activity] += cycles
            by_stage[stage] += cycles
        for (run, seen, stage), times in self._visits.items():
            timetable = self._runs.timetable(run, seen)
            waiting = timetable.cycles
            for _, traffic in timetable.turns:
                beats, note = traffic.cycles, traffic.work.note
                by_operation[note.activity] += beats * times
                products += note.products * traffic.keys * traffic.slots * times
                waiting -= beats
                if self.design.config.window:
                    bytes_read += traffic.bytes_read * times
                    bytes_needed += traffic.bytes_needed * times
                    scale_bytes += traffic.scale_bytes * times
            control = self.design.overheads.control if isinstance(self.instructions[run[-1]], Control) else 0
            by_operation["control"] += control * times
            by_operation["waiting for operands"] += (waiting - control) * times
            by_stage[stage] += timetable.cycles * times
        return Estimate(
            self.now, dict(by_operation), dict(by_stage), products, bytes_read, bytes_needed, scale_bytes
        )

    def _rounded(self, lengths: Lengths) -> Lengths:
        """Each distinct prefix takes a while to model."""
        rows = self.design.config.geometry.rows
        grain = max(rows, 1 << max(0, lengths.prefix.bit_length() - 4))
        return lengths._replace(prefix=ceiling(lengths.prefix, grain) * grain - (grain - rows) // 2)


def _renumbered(occupants: Sequence[Occupant]) -> tuple[Occupant, ...]:
    """Bursts depend only on which slots are alike, so far fewer runs need timing."""
    requests = [occupant.request for occupant in occupants]
    steps = [occupant.step for occupant in occupants]
    return tuple(Occupant(requests.index(request), steps.index(step)) for request, step in occupants)
