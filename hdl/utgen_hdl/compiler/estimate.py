"""A request's exact cycle count, found by following the program's branches and adding up its delays."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.operations import Keys, Role, Scalar
from utgen_hdl.compiler.program import Action, Condition, Control, Instruction, Work
from utgen_hdl.compiler.timing import CONTROL_CYCLES, START_LATENCY

if TYPE_CHECKING:
    from utgen_hdl.compiler.design import Design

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


def estimate(design: "Design", reply: Reply, settings: Settings = _DEFAULTS) -> Estimate:
    """The cycles in which the core gives `reply`, with no stalls from outside."""
    return replay(design, Workload.of(reply), settings)


def replay(design: "Design", workload: Workload, settings: Settings = _DEFAULTS) -> Estimate:
    walk = _Walk(design, workload, settings)
    beats = walk.length * (design.model.width if design.host_encoder else 1)
    by_operation = Counter({"request and reply": beats - 1 + START_LATENCY})
    by_stage = Counter({"request": by_operation.total()})
    stage, products, tokens = "request", 0, len(workload.decoder_steps) - workload.given + 1
    for instruction in walk:
        if isinstance(instruction, Work):
            operation = instruction.operation
            keys = walk.length if operation.keys == Keys.SOURCE else walk.position + 1
            kind, cycles = kind_of(instruction), instruction.beats(design.geometry, keys)
            stage = "tail" if instruction.in_tail else instruction.stack
            if operation.cache is not None:
                products += design.model.width * keys
            elif operation.weight is not None and operation.role != Role.HALTING:
                products += operation.weight.size
            tokens -= operation.role == Role.DISTRIBUTION
        else:
            kind, cycles = "control", CONTROL_CYCLES
        by_operation.update({kind: cycles, "waiting for operands": instruction.delay})
        by_stage[stage] += cycles + instruction.delay
        if not tokens:
            break
    drain = design.timing.result + design.timing.reply_latency
    by_operation["request and reply"] += drain
    by_stage["request"] += drain
    return Estimate(by_operation.total(), dict(by_operation), dict(by_stage), products)


def kind_of(work: Work) -> str:
    operation = work.operation
    if operation.keys:
        return "attention"
    if operation.role in (Role.LOGITS, Role.TEMPERED, Role.EXPONENTIAL, Role.DISTRIBUTION):
        return "output"
    if operation.role == Role.HALTING or operation.target.endswith(".mixed"):
        return "halting"
    if operation.scalar == Scalar.NORM or operation.name.endswith(".measured"):
        return "norms"
    if ".transition" in operation.name:
        return "transition"
    return "projections" if "_attention" in operation.name else "embedding"


class _Walk:
    """The instructions that the sequencer runs, with its counters as they stand at each."""

    def __init__(self, design: "Design", workload: Workload, settings: Settings) -> None:
        self.design, self.workload, self.settings = design, workload, settings
        self.length = len(workload.encoder_steps) or workload.given
        self.decoding = design.model.encoder is None
        self.position = self.step = 0

    def __iter__(self) -> Iterator[Instruction]:
        address = 0
        while True:
            instruction = self.design.program.instructions[address]
            yield instruction
            address += 1
            if isinstance(instruction, Control):
                if instruction.target and self._holds(instruction.condition) == instruction.expected:
                    address = instruction.target.address
                self._act(instruction.action)

    def _holds(self, condition: Condition) -> bool:
        options, workload = self.design.model.options, self.workload
        limit = self.settings.steps_allowed(options.of("decoder" if self.decoding else "encoder").max_steps)
        match condition:
            case Condition.MORE_POSITIONS:
                return self.position + 1 < self.length
            case Condition.STEPS_LEFT:
                return self.step < limit
            case Condition.MORE_STEPS:
                return self.step + 1 < limit
            case Condition.ANOTHER_STEP:
                deepest = (
                    workload.decoder_steps[self.position] if self.decoding else max(workload.encoder_steps)
                )
                return self.step + 1 < (min(deepest, limit) if options.halting else limit)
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

    def _act(self, action: Action) -> None:
        match action:
            case Action.NEXT_POSITION:
                self.position = (self.position + 1) % self.length
            case Action.NEXT_STEP:
                self.step += 1
            case Action.DECODE:
                self.decoding, self.step = True, 0
            case Action.NEXT_TOKEN:
                self.position, self.step = self.position + 1, 0
