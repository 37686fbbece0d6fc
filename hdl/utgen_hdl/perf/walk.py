"""Follows the sequencer of a core with one slot from branch to branch, with its counters as they stand."""

from collections.abc import Sequence

from utgen_golden.model.settings import Settings
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control, Work
from utgen_hdl.perf.meter import Lengths, Meter
from utgen_hdl.perf.workload import Workload


class Walk:
    def __init__(self, meter: Meter, settings: Settings) -> None:
        self.meter, self.settings, self.model = meter, settings, meter.design.config
        self.halts = self.model.halting is not None
        self.limits = [settings.steps_allowed(side.max_steps) for side in self.model.sides]

    def serve(self, workloads: Sequence[Workload]) -> None:
        design = self.meter.design
        for number, workload in enumerate(workloads):
            self.meter.idle(number > 0)  # The receiver takes a cycle to get ready.
            self.meter.idle(workload.length * design.config.position_beats - 1 + design.overheads.start)
            self._follow(workload)
            self.meter.idle(design.overheads.drain)

    def _follow(self, workload: Workload) -> None:
        self.workload, self.length = workload, workload.length
        self.deepest_source = max(workload.encoder_steps, default=0)
        self.decoding = self.model.encoder is None
        self.position = self.step = self.layer = 0
        address, tokens = 0, workload.tokens
        while tokens:
            end, _ = self.meter.run(address, [Lengths(self.length, self.position + 1)])
            last, address = self.meter.instructions[end], end + 1
            if isinstance(last, Work):
                tokens -= 1
                continue
            if last.target is not None and self._holds(last) == last.expected:
                address = last.target
            self._act(last)

    def _holds(self, control: Control) -> bool:
        workload, limit = self.workload, self.limits[-1 if self.decoding else 0]
        match control.condition:
            case Condition.MORE_LAYERS:
                return self.layer < control.last_layer
            case Condition.MORE_POSITIONS:
                return self.position + 1 < self.length
            case Condition.STEPS_LEFT:
                return self.step < limit
            case Condition.MORE_STEPS:
                return self.step + 1 < limit
            case Condition.ANOTHER_STEP:
                deepest = workload.decoder_steps[self.position] if self.decoding else self.deepest_source
                return self.step + 1 < (min(deepest, limit) if self.halts else limit)
            case Condition.RUNNING:
                return self.step < workload.encoder_steps[self.position]
            case Condition.SETTLED:
                return self.step > workload.encoder_steps[self.position]
            case Condition.SAMPLING:
                return self.settings.inverse_temperature > 0
            case Condition.LAST:
                return self.position + 1 == len(workload.decoder_steps)
            case _:
                return True

    def _act(self, control: Control) -> None:
        match control.action:
            case Action.NEXT_LAYER:
                self.layer = (self.layer + 1) % (control.last_layer + 1)
            case Action.NEXT_POSITION:
                self.position = (self.position + 1) % self.length
            case Action.NEXT_STEP:
                self.step += 1
            case Action.DECODE:
                self.decoding, self.step = True, 0
            case Action.NEXT_TOKEN:
                self.position, self.step = self.position + 1, 0
