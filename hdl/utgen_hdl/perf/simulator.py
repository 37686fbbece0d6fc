"""The instruction-level simulator. It follows the sequencer and the dispatcher through a queue of requests.

It computes no numbers: a workload says where each position halts. A meter adds up the cycles and the traffic.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from utgen_golden.model.settings import Settings
from utgen_golden.numbers import COUNT_CUTOFF_BITS, MASS_CUTOFF_BITS, NO_PENALTY
from utgen_hdl.isa.codes import COUNTING_ACTIONS, Action, Condition, Watch
from utgen_hdl.isa.encoding import modes_of
from utgen_hdl.isa.header import HEADER_WORDS
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.isa.timing import (
    ADMISSION_CYCLES,
    RESOLVER_LATENCY,
    SWEEP_CYCLES,
    guessing_cycles,
    marking_cycles,
)
from utgen_hdl.perf.compiled import Compiled
from utgen_hdl.perf.guesses import Drafter, Link
from utgen_hdl.perf.memory_timing import LATENCY
from utgen_hdl.perf.meter import Lengths, Meter
from utgen_hdl.perf.traffic import Occupant
from utgen_hdl.perf.workload import Workload

# With one slot, these admit the next position themselves.
_REFILLING = (Action.START, Action.NEXT_POSITION, Action.DECODE, Action.NEXT_TOKEN)
_SPOOLING_CYCLES = LATENCY + 20  # from the last of a request's frames until memory has answered
_HEADER_CYCLES = (
    LATENCY + HEADER_WORDS + 10
)  # from a request's first beat until a general core knows its model


@dataclass(eq=False)
class _Request:
    workload: Workload
    number: int
    cursor: int = 0
    ready: bool = True
    yielded: bool = False
    tokens: list[int] = field(default_factory=list)  # the cycle in which each could leave

    def rewind(self) -> None:
        self.cursor = 0
        self.ready = True


@dataclass(eq=False)
class _Slot:
    request: _Request
    position: int
    step: int
    depth: int
    link: Link | None = None  # if it yields a token
    is_choosing: bool = False  # from the claim of that to its release
    is_shaped: bool = False

    @property
    def prefix(self) -> int:
        return self.request.workload.kept + self.position + 1


class _Streams:
    """The cycle in which each request is there, and that in which each reply's last beat leaves."""

    def __init__(self, design: Compiled, workloads: Sequence[Workload]) -> None:
        self.design = design
        self.requests = [_Request(workload, number) for number, workload in enumerate(workloads)]
        self.received: list[int] = []
        self.replied: list[int] = []
        self._over: set[int] = set()
        self._advance()

    def arrival(self, number: int) -> int | None:
        if number >= len(self.received):
            return None
        return self.received[number] + self.design.overheads.start

    def close(self, request: _Request, now: int) -> None:
        request.tokens[-1] = max(request.tokens[-1], now + 1)
        self._over.add(request.number)
        self._advance()

    def _advance(self) -> None:
        while len(self.replied) in self._over:
            sent = self.replied[-1] + 1 if self.replied else 0
            for token in self.requests[len(self.replied)].tokens:
                sent = max(token, sent + 1)
            self.replied.append(sent)
        room = self.design.config.slots.requests
        for request in self.requests[len(self.received) : len(self.replied) + room]:
            free = self.replied[request.number - room] + 2 if request.number >= room else 0
            first = max(free, self.received[-1] + 1 if self.received else 0)
            config = self.design.config
            spooling = _SPOOLING_CYCLES if config.bands else 0
            self.received.append(first + config.request_beats(request.workload.length) - 1 + spooling)


class Simulator:
    def __init__(self, meter: Meter, settings: Settings, workloads: Sequence[Workload]) -> None:
        self.meter, self.settings = meter, settings
        self.config, self.overheads = meter.design.config, meter.design.overheads
        self.streams = _Streams(meter.design, workloads)
        self.has_encoder = self.config.encoder is not None

        self.slots: list[_Slot | None] = [None] * self.config.slots.count
        self.active: list[_Slot] = []
        self.open: list[_Request] = []
        self.decoding = not self.has_encoder
        self.started = 0  # requests
        self.chosen = 0  # the request that had the last turn
        self.source_step = 0
        self.layer = 0
        self.drafter = Drafter(meter.design.model, settings, self.config.guesses)
        self.passes = 0
        self._has_stepped = False  # in this pass
        self.probes: list[int] = []  # that each search for a cutoff still needs
        own = self.config.penalty
        self.penalises = own > 0 and (settings.repetition_penalty or own) != NO_PENALTY
        self.shapes = settings.inverse_temperature > 0 or self.penalises or self.config.has_bans
        terms = sum(len(mode) or 1 for mode in modes_of(meter.instructions))
        self._resolving = len(self.slots) * terms + RESOLVER_LATENCY if self.config.capacity else 0

    def run(self) -> None:
        """Until the last reply has left."""
        meter, address = self.meter, 0
        while len(self.streams.replied) < len(self.streams.requests):
            lengths = [Lengths(slot.request.workload.length, slot.prefix) for slot in self.active]
            occupants = [Occupant(slot.request.number, slot.step) for slot in self.active]
            end, times = meter.run(address, lengths or [Lengths(1, 1)], occupants)
            if self.config.guesses and _ranks(meter.instructions[address:end]):
                self._rank()
            last, address = meter.instructions[end], end + 1
            if isinstance(last, Work):
                self._send_tokens(times)
                continue
            if self._branches(last) and last.target is not None:
                address = last.target
            self._act(last)
        meter.idle(self.streams.replied[-1] + 1 - meter.now)

    @property
    def _now(self) -> int:
        """The cycle that decides the control instruction."""
        return self.meter.now - self.overheads.control

    @property
    def _occupied(self) -> list[_Slot]:
        return [slot for slot in self.slots if slot]

    @property
    def _limit(self) -> int:
        return self.settings.steps_allowed(self.config.sides[-1 if self.decoding else 0].max_steps)

    def _depth(self, steps: int) -> int:
        return self._limit if self.config.halting is None else min(steps, self._limit)

    def _owes(self, slot: _Slot) -> bool:
        return slot.link in self.drafter.chain and not slot.is_choosing

    def _rank(self) -> None:
        for slot in filter(self._owes, self.active):
            assert slot.link is not None
            self.drafter.rank(slot.link, slot.step, is_early=slot.step < slot.depth)

    def _send_tokens(self, times: Sequence[int]) -> None:
        for slot, time in zip(self.active, times, strict=True):
            slot.request.tokens.append(time - 1 + self.overheads.drain)
        if not self.config.slots.several:  # No reorder buffer holds a reply's last beat back until a release.
            self._release()

    def _is_requested(self) -> bool:
        arrival = self.streams.arrival(self.started)
        return arrival is not None and arrival + self._seeking(self.started) <= self._now

    def _seeking(self, number: int) -> int:
        """The cycles in which a request's cursor passes what it keeps."""
        kept = self.streams.requests[number].workload.kept
        return kept and kept + 1

    def _branches(self, control: Control) -> bool:
        if control.action not in (Action.SELECT, Action.NARROW):
            return self._holds(control) == control.expected
        among = self._occupied if control.action is Action.SELECT else self.active
        self.active = [slot for slot in among if self._holds_for(slot, control.condition) != control.expected]
        return not self.active

    def _holds(self, control: Control) -> bool:
        """An instruction that only waits is taken to be over at once, or its action counts the wait."""
        match control.condition:
            case (
                Condition.ALWAYS
                | Condition.REQUESTED
                | Condition.PENDING
                | Condition.STORING
                | Condition.VACANT
                | Condition.MARKING
                | Condition.SWEEPING
                | Condition.GUESSING
            ):
                return True
            case Condition.PENALISING:
                return self.penalises
            case Condition.SIFTING:
                self.probes[0] -= 1
                return self.probes[0] >= 0 or self.probes.pop(0) >= 0
            case Condition.MORE_LAYERS:
                return self.layer < control.last_layer
            case Condition.MORE_POSITIONS if self.has_encoder:
                return self.open[-1].ready
            case Condition.ANOTHER_STEP if not self.decoding:
                return self.source_step + 1 < self._depth(max(self.open[-1].workload.encoder_steps))
            case Condition.LAST:
                return not self.open
            case Condition.CARRYING_ON:
                may_start = self._is_requested() and not (self.has_encoder and self._occupied)
                return bool(self.open) and not may_start
        return self._holds_for(self.active[0], control.condition)

    def _holds_for(self, slot: _Slot, condition: Condition) -> bool:
        prompts = not self.has_encoder and slot.position + 1 < slot.request.workload.length
        finished = slot.step == slot.depth
        if condition is Condition.NEXT_TO_SHAPE:
            waiting = (each for each in self._occupied if self._holds_for(each, Condition.SHAPING))
            return slot is next((each for each in waiting if not each.is_shaped), None)
        owes, is_alone = self._owes(slot), len(self.open) == 1
        waits = owes and slot.step >= slot.depth
        return {
            Condition.ALWAYS: True,
            Condition.MORE_POSITIONS: prompts,
            Condition.STEPS_LEFT: slot.step < self._limit,
            Condition.MORE_STEPS: slot.step + 1 < self._limit,
            Condition.ANOTHER_STEP: slot.step + 1 < slot.depth,
            Condition.RUNNING: slot.step < slot.depth,
            Condition.SETTLED: slot.step > slot.depth,
            Condition.SAMPLING: self.settings.inverse_temperature > 0 and slot.is_choosing,
            Condition.SHAPING: self.shapes and slot.is_choosing,
            Condition.FRESH: slot.step == 0,
            Condition.FINISHED: finished,
            Condition.TO_GUESS: is_alone and self.drafter.wants_guess(slot.link),
            Condition.DONE: finished or waits,
            Condition.FORESEEING: finished or waits or (owes and is_alone and self.drafter.is_confident),
            Condition.DUE: waits and slot.link is not None and not slot.link.is_guess,
        }[condition]

    def _act(self, control: Control) -> None:
        match control.action:
            case Action.START:
                self._start()
            case Action.ADMIT:
                self._admit(ADMISSION_CYCLES)
            case Action.RELEASE:
                self._release()
            case Action.CLAIM:
                for slot in self.active:
                    slot.request.yielded = slot.is_choosing = True
            case Action.GUESS:
                self.meter.idle(guessing_cycles(self.drafter.guess()), "guessing", None)
            case Action.MARK:
                self._mark(self.active[0])
            case Action.NEXT_LAYER:
                self.layer = (self.layer + 1) % (control.last_layer + 1)
            case Action.NEXT_STEP:
                self._step()
            case Action.NEXT_POSITION:
                self._free(self._occupied)
                if not self.open[-1].ready:
                    self.open[-1].rewind()
            case Action.DECODE:
                self._free(self._occupied)
                self.open[-1].rewind()
                self.decoding = True
            case Action.NEXT_TOKEN:
                self._free(self._occupied)
        if control.action in _REFILLING and not self.config.slots.several:
            self._admit(cycles=0)
        if control.action in COUNTING_ACTIONS:
            self.meter.idle(self._resolving, "control", None)

    def _step(self) -> None:
        # One slot's steps are a loop of their own, with no admission between them.
        is_new = not (self._has_stepped and self.config.slots.several)
        self.passes += is_new and any(map(self._owes, self._occupied))
        self._has_stepped = True
        self.drafter.end_pass()
        self.source_step += 1
        for slot in self.active:
            slot.step += 1

    def _mark(self, slot: _Slot) -> None:
        settings, slot.is_shaped = self.settings, True
        searches = ((settings.top_k, COUNT_CUTOFF_BITS), (settings.top_p, 1 + MASS_CUTOFF_BITS))
        self.probes = [
            probes if setting and settings.inverse_temperature else 0 for setting, probes in searches
        ]
        if self.config.has_histogram:  # A search is two probes, between three sweeps.
            self.probes = [probes and 2 for probes in self.probes]
            self.meter.idle(sum(3 * SWEEP_CYCLES for probes in self.probes if probes), "output", None)
        if self.penalises:  # After an encoder, the start symbol is not in the buffer.
            self.meter.idle(
                marking_cycles(self.config.vocabulary, slot.prefix - self.has_encoder), "output", None
            )

    def _start(self) -> None:
        arrival = self.streams.arrival(self.started)
        assert arrival is not None
        if self.config.capacity and not self.open:  # Its program is taken to be loaded already.
            length = self.streams.requests[self.started].workload.length
            arrival += max(0, _HEADER_CYCLES - length)
        self.meter.idle(max(0, arrival + self._seeking(self.started) - self._now))
        self._squash(self.drafter.start())
        self.open.append(self.streams.requests[self.started])
        self.chosen = self.started
        self.started += 1
        self.decoding = not self.has_encoder
        self.source_step = 0
        self.active = []

    def _admit(self, cycles: int) -> None:
        """It takes so many `cycles` for each slot."""
        while self._has_room and (eligible := self._eligible()):
            requests = self.config.slots.requests
            request = min(eligible, key=lambda waiting: (waiting.number - self.chosen - 1) % requests)
            workload, position = request.workload, request.cursor
            depths = workload.decoder_steps if self.decoding else workload.encoder_steps
            steps = depths[min(position, len(depths) - 1)]  # A guess may lie past the reply's end.
            slot = _Slot(request, position, 0 if self.decoding else self.source_step, self._depth(steps))
            self.slots[self.slots.index(None)] = slot
            self.chosen = request.number
            request.cursor += 1
            request.ready = request.cursor < workload.length and not (self.decoding and self.has_encoder)
            if self.decoding and not request.ready:
                slot.link = self.drafter.admit(workload, slot.prefix - 1)
            self.meter.idle(cycles, "control", None)
        self.active = self._occupied
        self.drafter.offered, self._has_stepped = None, False

    @property
    def _has_room(self) -> bool:
        return not self._occupied if self.config.one_at_a_time else None in self.slots

    def _eligible(self) -> list[_Request]:
        if self.has_encoder and self.decoding and self._is_requested():
            return []
        oldest = len(self.streams.replied)
        return [
            request
            for request in (self.open if self.decoding else self.open[-1:])
            if request.ready or self.drafter.offered
            if request.number == oldest or len(request.tokens) < self.config.waiting_tokens
        ]

    def _release(self) -> None:
        yielded = [request for request in self.open if request.yielded]
        over = [request for request in yielded if len(request.tokens) == request.workload.tokens]
        self._judge(ending=bool(over))
        for request in yielded:
            request.yielded = False
            is_foreseen = any(self._owes(slot) and slot.request is request for slot in self._occupied)
            request.ready = request not in over and not is_foreseen
        for request in over:
            self.open.remove(request)
            self.streams.close(request, self._now)
        spent = [slot for slot in self._occupied if slot.step >= self._limit and not self._owes(slot)]
        self._free(slot for slot in self._occupied if slot in spent or slot.request not in self.open)

    def _judge(self, *, ending: bool) -> None:
        chosen = [slot.link for slot in self._occupied if slot.link and slot.is_choosing]
        waiting = (slot for slot in self._occupied if self._owes(slot) and slot.step >= slot.depth)
        undecided = [slot.link for slot in waiting if slot.link and self.shapes]
        for slot in self._occupied:
            slot.is_choosing = False
        self._squash(self.drafter.release(chosen, undecided, ending=ending))

    def _squash(self, links: list[Link]) -> None:
        squashed = [slot for slot in self._occupied if slot.link in links]
        for slot in squashed:
            slot.request.cursor -= 1
        self._free(squashed)

    def _free(self, slots: Iterable[_Slot]) -> None:
        for slot in slots:
            self.slots[self.slots.index(slot)] = None


def _ranks(run: Sequence[Instruction]) -> bool:
    return any(isinstance(work, Work) and Watch.BEST in work.watch for work in run)
