"""A request's cycles, found by following the program's branches and adding up its delays.

The count is exact on chip. With external memory, the waits for it are those of a model of the ideal memory.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Keys
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.memory_timing import Backlog, time_run
from utgen_hdl.compiler.traffic import Traffic
from utgen_hdl.geometry import ceiling
from utgen_hdl.isa.instructions import Action, Condition, Control, Watch, Work

_DEFAULTS = Settings()


@dataclass(frozen=True)
class Workload:
    """All that a request's cycles depend on: the depth of each position, and how many the request brings."""

    encoder_steps: Sequence[int]
    decoder_steps: Sequence[int]  # a prompt's positions included
    given: int = 1  # of the decoder's positions, the start symbol's included

    @classmethod
    def of(cls, reply: Reply) -> "Workload":
        return cls(reply.encoder_steps, [*reply.prompt_steps, *reply.steps], len(reply.prompt_steps) + 1)

    @classmethod
    def uniform(cls, model: IntegerModel, *, length: int, tokens: int, steps: int) -> "Workload":
        """`length` source positions and `tokens` tokens, all at one depth, as far as the model allows."""
        encoder, decoder = model.options.encoder, model.options.decoder
        source = [min(steps, encoder.max_steps)] * min(length, encoder.max_length) if encoder else []
        return cls(source, [min(steps, decoder.max_steps)] * min(tokens, decoder.max_length))


@dataclass(frozen=True)
class Estimate:
    cycles: int
    by_operation: dict[str, int]  # adds up to `cycles`
    by_stage: dict[str, int]  # "request", "encoder", "decoder" and "tail"; so does this
    multiply_accumulates: int  # those that the cached model needs, without padding
    bytes_read: int = 0  # from external memory
    bytes_needed: int = 0  # of those, the matrices, K and V themselves, with no padding, scales or repeats


def estimate(design: Design, reply: Reply, settings: Settings = _DEFAULTS) -> Estimate:
    """The cycles in which the core gives `reply`, with no stalls from outside."""
    return replay(design, Workload.of(reply), settings)


def replay(
    design: Design, workload: Workload, settings: Settings = _DEFAULTS, *, waits: bool = True
) -> Estimate:
    """Without `waits`, external memory is as quick as the chip's own."""
    instructions, overheads = design.executable.instructions, design.executable.overheads
    walk = _Walk(design, workload, settings)
    outside = walk.length * design.position_beats - 1 + overheads.start + overheads.drain
    by_operation, by_stage = Counter({"request and reply": outside}), Counter({"request": outside})
    products = bytes_read = bytes_needed = 0
    for (run, stage), prefixes in walk.runs().items():
        for instruction in instructions[run.start : run.stop]:
            cycles, activity = overheads.control * prefixes.total(), "control"
            if isinstance(instruction, Work):
                fixed = walk.length if instruction.keys == Keys.SOURCE else 1
                lengths = prefixes if instruction.keys == Keys.PREFIX else {fixed: prefixes.total()}
                cycles = sum(
                    instruction.beats(design.geometry, keys) * times for keys, times in lengths.items()
                )
                products += instruction.note.products * sum(keys * times for keys, times in lengths.items())
                for keys, times in lengths.items() if design.window else ():
                    traffic = Traffic(design, instruction, keys)
                    bytes_read += traffic.bytes_read * times
                    bytes_needed += traffic.bytes_needed * times
                activity, stage = instruction.note.activity, instruction.note.stage
            by_operation.update(
                {activity: cycles, "waiting for operands": instruction.delay * prefixes.total()}
            )
            by_stage[stage] += cycles + instruction.delay * prefixes.total()
    if design.window and waits:
        waited = _waits_for_memory(design, _Walk(design, workload, settings))
        by_operation["waiting for memory"] = waited.total()
        by_stage.update(waited)
    return Estimate(
        by_operation.total(), dict(by_operation), dict(by_stage), products, bytes_read, bytes_needed
    )


def _waits_for_memory(design: Design, walk: "_Walk") -> Counter[str]:
    """By stage. Long prefixes are rounded, since each distinct one takes a while to model."""

    @cache
    def timed(run: range, prefix: int, backlog: Backlog) -> tuple[int, Backlog]:
        instructions = design.executable.instructions[run.start : run.stop]
        seen = {Keys.SOURCE: walk.length, Keys.PREFIX: prefix}
        keys = [seen.get(each.keys, 1) if isinstance(each, Work) else 1 for each in instructions]
        return time_run(design, instructions, keys, backlog)

    waited, backlog, instructions = Counter[str](), Backlog(), design.executable.instructions
    attends = cache(
        lambda run: any(
            isinstance(each, Work) and each.keys == Keys.PREFIX for each in instructions[run.start : run.stop]
        )
    )
    for run, stage, prefix in walk.visits():
        grain = max(design.geometry.rows, 1 << max(0, prefix.bit_length() - 4))
        rounded = ceiling(prefix, grain) * grain - (grain - design.geometry.rows) // 2
        cycles, backlog = timed(run, rounded if attends(run) else 1, backlog)
        first = instructions[run.start]
        waited[first.note.stage if isinstance(first, Work) else stage] += cycles
    return waited


class _Walk:
    """Follows the sequencer from branch to branch, with its counters as they stand at each."""

    def __init__(self, design: Design, workload: Workload, settings: Settings) -> None:
        self.instructions, self.workload, self.settings = design.executable.instructions, workload, settings
        self.halts = design.model.options.halting is not None
        self.limits = [settings.steps_allowed(side.max_steps) for side in design.model.program.sides]
        self.length = len(workload.encoder_steps) or workload.given
        self.deepest_source = max(workload.encoder_steps, default=0)
        self.decoding = design.model.encoder is None
        self.position = self.step = self.layer = 0

    def runs(self) -> dict[tuple[range, str], Counter[int]]:
        """For each run of instructions and the stage that led to it, how often it ran with each prefix."""
        found: dict[tuple[range, str], Counter[int]] = {}
        for run, stage, prefix in self.visits():
            found.setdefault((run, stage), Counter())[prefix] += 1
        return found

    def visits(self) -> Iterator[tuple[range, str, int]]:
        stage = "request"
        for run in self._path():
            yield run, stage, self.position + 1 if self.decoding else 1
            first = self.instructions[run.start]
            stage = first.note.stage if isinstance(first, Work) else stage

    def _path(self) -> Iterator[range]:
        """Each run ends in a control instruction, or in the work that sends a token."""
        instructions, ends, end = self.instructions, {}, 0
        for address, each in reversed(list(enumerate(instructions))):
            ends[address] = end = address if isinstance(each, Control) or Watch.REPLY in each.watch else end
        address, tokens = 0, len(self.workload.decoder_steps) - self.workload.given + 1
        while tokens:
            yield range(address, ends[address] + 1)
            last, address = instructions[ends[address]], ends[address] + 1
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
