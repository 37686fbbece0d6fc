"""Follows the sequencer and the dispatcher of a core with several slots, through a queue of requests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from utgen_golden.model.settings import Settings
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control, Work
from utgen_hdl.isa.timing import ADMISSION_CYCLES
from utgen_hdl.perf.meter import Lengths, Meter
from utgen_hdl.perf.traffic import Pass
from utgen_hdl.perf.workload import Workload


@dataclass(eq=False)
class _Request:
    workload: Workload
    number: int
    cursor: int = 0
    ready: bool = True
    yielded: bool = False
    tokens: list[int] = field(default_factory=list)  # the cycle in which each could leave


@dataclass(eq=False)
class _Slot:
    request: _Request
    position: int
    step: int
    depth: int


class _Streams:
    """The cycle in which each request is there, and that in which each reply's last beat leaves."""

    def __init__(self, meter: Meter, workloads: Sequence[Workload]) -> None:
        self.design, self.requests = (
            meter.design,
            [_Request(each, number) for number, each in enumerate(workloads)],
        )
        self.received, self.replied, self._over = list[int](), list[int](), set[int]()
        self._advance()

    def arrival(self, number: int) -> int | None:
        return self.received[number] + self.design.overheads.start if number < len(self.received) else None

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
            self.received.append(first + request.workload.length * self.design.config.position_beats - 1)


class SlotWalk:
    def __init__(self, meter: Meter, settings: Settings) -> None:
        model = meter.design.config
        self.meter, self.settings, self.overheads = meter, settings, meter.design.overheads
        self.halts, self.has_encoder = model.halting is not None, model.encoder is not None
        self.limits = [settings.steps_allowed(side.max_steps) for side in model.sides]
        self.slots: list[_Slot | None] = [None] * meter.design.config.slots.count
        self.active, self.open = list[_Slot](), list[_Request]()
        self.decoding = not self.has_encoder
        self.started = self.chosen = self.source_step = self.layer = 0

    def serve(self, workloads: Sequence[Workload]) -> None:
        self.streams, meter, address = _Streams(self.meter, workloads), self.meter, 0
        while len(self.streams.replied) < len(workloads):
            lengths = [Lengths(slot.request.workload.length, slot.position + 1) for slot in self.active]
            passes = [Pass(slot.request.number, slot.step) for slot in self.active]
            end, times = meter.run(address, lengths or [Lengths(1, 1)], passes)
            last, address = meter.instructions[end], end + 1
            if isinstance(last, Work):
                for slot, time in zip(self.active, times, strict=True):
                    slot.request.tokens.append(time - 1 + self.overheads.drain)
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
        return self.limits[-1 if self.decoding else 0]

    def _is_requested(self) -> bool:
        arrival = self.streams.arrival(self.started)
        return arrival is not None and arrival <= self._now

    def _branches(self, control: Control) -> bool:
        if control.action not in (Action.SELECT, Action.NARROW):
            return self._holds(control) == control.expected
        among = self._occupied if control.action is Action.SELECT else self.active
        self.active = [slot for slot in among if self._holds_for(slot, control.condition) != control.expected]
        return not self.active

    def _holds(self, control: Control) -> bool:
        match control.condition:
            case Condition.MORE_LAYERS:
                return self.layer < control.last_layer
            case Condition.MORE_POSITIONS:
                return self.open[-1].ready
            case Condition.ANOTHER_STEP:
                deepest = max(self.open[-1].workload.encoder_steps) if self.halts else self._limit
                return self.source_step + 1 < min(deepest, self._limit)
            case Condition.CARRYING_ON:
                return bool(self.open) and not (
                    self._is_requested() and not (self.has_encoder and self._occupied)
                )
            case _:
                return True

    def _holds_for(self, slot: _Slot, condition: Condition) -> bool:
        prompts = not self.has_encoder and slot.position + 1 < slot.request.workload.length
        return {
            Condition.ALWAYS: True,
            Condition.FRESH: slot.step == 0,
            Condition.RUNNING: slot.step < slot.depth,
            Condition.FINISHED: slot.step == slot.depth,
            Condition.SETTLED: slot.step > slot.depth,
            Condition.MORE_POSITIONS: prompts,
            Condition.SAMPLING: self.settings.inverse_temperature > 0
            and slot.step == slot.depth
            and not prompts,
        }[condition]

    def _act(self, control: Control) -> None:
        match control.action:
            case Action.START:
                self._start()
            case Action.ADMIT:
                self._admit()
            case Action.RELEASE:
                self._release()
            case Action.CLAIM:
                for slot in self.active:
                    slot.request.yielded = True
            case Action.NEXT_LAYER:
                self.layer = (self.layer + 1) % (control.last_layer + 1)
            case Action.NEXT_STEP:
                self.source_step += 1
                for slot in self.active:
                    slot.step += 1
            case Action.NEXT_POSITION:
                self._free(self._occupied)
                if not (request := self.open[-1]).ready:
                    request.cursor, request.ready = 0, True
            case Action.DECODE:
                self.decoding = True

    def _start(self) -> None:
        arrival = self.streams.arrival(self.started)
        assert arrival is not None
        self.meter.idle(max(0, arrival - self._now))
        self.open.append(self.streams.requests[self.started])
        self.chosen, self.started = self.started, self.started + 1
        self.decoding, self.source_step, self.active = not self.has_encoder, 0, []

    def _admit(self) -> None:
        while None in self.slots and (eligible := self._eligible()):
            request = min(
                eligible,
                key=lambda each: (each.number - self.chosen - 1) % self.meter.design.config.slots.requests,
            )
            workload, position = request.workload, request.cursor
            depth = (workload.decoder_steps if self.decoding else workload.encoder_steps)[position]
            self.slots[self.slots.index(None)] = _Slot(
                request,
                position,
                0 if self.decoding else self.source_step,
                min(depth, self._limit) if self.halts else self._limit,
            )
            self.chosen, request.cursor = request.number, position + 1
            request.ready = request.cursor < workload.length and not (self.decoding and self.has_encoder)
            self.meter.idle(ADMISSION_CYCLES, "control", None)
        self.active = self._occupied

    def _eligible(self) -> list[_Request]:
        if self.has_encoder and self.decoding and self._is_requested():
            return []
        return [each for each in (self.open if self.decoding else self.open[-1:]) if each.ready]

    def _release(self) -> None:
        for request in [each for each in self.open if each.yielded]:
            request.yielded, request.ready = False, len(request.tokens) < request.workload.tokens
            if not request.ready:
                self.open.remove(request)
                self.streams.close(request, self._now)
        self._free(
            slot for slot in self._occupied if slot.step >= self._limit or slot.request not in self.open
        )

    def _free(self, slots: Iterable[_Slot]) -> None:
        for slot in slots:
            self.slots[self.slots.index(slot)] = None
