"""What a model is, and what its core would cost in memory and cycles, without building it."""

from dataclasses import dataclass, replace

from utgen.cores.subject import Subject
from utgen.synthesis import parts
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.estimate import Workload, replay

SAMPLES = 16
SAMPLE_TOKENS = 64  # A model with no end symbol would otherwise run to its longest reply.


@dataclass(frozen=True)
class Prediction:
    """`cycles` is exactly what the RTL takes for this input, with no stalls from outside."""

    input: str
    tokens: int
    cycles: int


@dataclass(frozen=True)
class Halting:
    """Shares of the cycles that the inputs would take if every position took every step."""

    saves: float
    could_save: float  # if every position stopped after one step
    summary: str


@dataclass(frozen=True)
class Info:
    """The figures for cycles are over `predictions`."""

    shape: dict[str, int]
    options: dict[str, object]
    parameters: int
    lanes: int
    multipliers: int
    block_rams: int  # of 18 Kbit, estimated
    fits: list[str]  # the common FPGAs that have enough of those and of DSPs
    memory_bits: int
    memories: list[dict[str, str | int]]
    predictions: list[Prediction]
    cycles_per_token: float
    multiplier_use: float
    halting: Halting


def describe(subject: Subject, design: Design, inputs: list[list[int]]) -> Info:
    settings = Settings(token_limit=0 if inputs else SAMPLE_TOKENS)
    inputs = inputs or subject.samples(SAMPLES)
    replies = design.model.decode(inputs, settings)
    workloads = [Workload.of(reply) for reply in replies]
    estimates = [replay(design, workload) for workload in workloads]
    cycles = sum(estimate.cycles for estimate in estimates)
    products = sum(estimate.multiply_accumulates for estimate in estimates)
    model = subject.model
    symbols = {stack: {"symbols", "separator"} for stack in ("encoder", "decoder")}
    return Info(
        shape=_shape(subject),
        options=model.options.model_dump(exclude_none=True, exclude={"format": True, **symbols}),
        parameters=sum(tensor.size for tensor in model.tensors.values()),
        lanes=design.geometry.lanes,
        multipliers=design.multipliers,
        block_rams=parts.block_rams(design),
        fits=[part.name for part in parts.PARTS if not part.lacks(design)],
        memory_bits=sum(memory.bits for memory in design.memories),
        memories=[memory._asdict() | {"bits": memory.bits} for memory in design.memories],
        predictions=[
            Prediction(model.source_symbols.spell(ids), len(reply.tokens), estimate.cycles)
            for ids, reply, estimate in zip(inputs, replies, estimates, strict=True)
        ],
        cycles_per_token=round(cycles / sum(len(reply.tokens) for reply in replies), 1),
        multiplier_use=round(products / (cycles * design.geometry.lanes), 4),
        halting=_halting(design, workloads, cycles),
    )


def _shape(subject: Subject) -> dict[str, int]:
    model = subject.model
    shape = {"width": model.width, "heads": model.options.heads}
    for stack in filter(None, (model.encoder, model.decoder)):
        shape |= {
            f"{stack.name}_layers": len(stack.layers),
            f"{stack.name}_transition": max(len(layer.transition.linear1.weight) for layer in stack.layers),
            f"{stack.name}_vocabulary": len(stack.embedding),
        }
    return shape


def _halting(design: Design, workloads: list[Workload], cycles: int) -> Halting:
    options = design.model.options
    if options.halting is None:
        return Halting(0, 0, "Halting saves nothing: the model has none, so every position takes every step.")
    if design.max_steps == 1:
        return Halting(0, 0, "Halting saves nothing: the model takes only one step.")

    def cycles_at(encoder_depth: int, decoder_depth: int) -> int:
        forced = (
            replace(
                workload,
                encoder_steps=[encoder_depth] * len(workload.encoder_steps),
                decoder_steps=[decoder_depth] * len(workload.decoder_steps),
            )
            for workload in workloads
        )
        return sum(replay(design, workload).cycles for workload in forced)

    deepest = cycles_at((options.encoder or options.decoder).max_steps, options.decoder.max_steps)
    saves, could_save = (round(1 - spent / deepest, 4) for spent in (cycles, cycles_at(1, 1)))
    summary = (
        f"Halting saves {f'{saves:.0%} of the cycles' if saves >= 0.005 else 'nothing'} on these inputs, "
        f"against taking every step, and could save at most {could_save:.0%}."
    )
    if options.halting.halted == "evolve":
        summary += ' With halted = "evolve", a halted position still runs the whole block for its neighbours.'
    return Halting(saves, could_save, summary)
