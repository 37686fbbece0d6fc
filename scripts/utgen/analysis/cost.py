"""What a model is, and what its core would cost in memory and cycles, without building it."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from utgen.analysis.boards import Load, Platform, Speed, speed_on
from utgen.cores.inputs import short_inputs
from utgen.cores.subject import Subject
from utgen.notebook import Shown
from utgen.synthesis import parts
from utgen_golden.model.options import FRAMES_A_POSITION, MAX_STEPS
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.perf.estimate import Estimate, Workload, replay, replay_queue

# These bound the work on samples, which would otherwise grow with max_length.
SAMPLES = 16
SAMPLE_LENGTH = 64  # of an input, and of its reply
RANDOM_TOKENS = 16  # of a reply to a random input, which seldom finds an end symbol
SAMPLE_POSITIONS = 768  # of all of them together

# One request of these lengths stands for the samples of a model that is not run.
TYPICAL_SOURCE, TYPICAL_TOKENS = 16, 32
TYPICAL_TEXT, TYPICAL_TRANSCRIPT = 64, 100  # for an encoder; and after a whole piece of speech


class Request(NamedTuple):
    """An input as text, and what its cycles depend on."""

    input: str
    workload: Workload
    decoded: bool = True

    @property
    def tokens(self) -> int:
        return self.workload.tokens


@dataclass(frozen=True)
class Prediction:
    """`cycles` is what the RTL takes with no stalls from outside: exactly, or nearly on the ideal memory."""

    input: str
    tokens: int
    cycles: int


class TokenCost(NamedTuple):
    """Means over some requests. A reply's first token bears the work on the prompt or the source."""

    cycles_per_token: float  # with that work spread over all of the reply
    cycles_to_first_token: int
    cycles_per_generated_token: int | None  # for each token after the first. An encoder has only the one.
    bytes_per_token: int  # likewise, from external memory
    bytes_to_first_token: int


@dataclass(frozen=True)
class Halting:
    """Shares of the cycles that the inputs would take if every position took every step."""

    saves: float
    could_save: float  # if every position stopped after one step
    summary: str


@dataclass(frozen=True)
class Info(Shown):
    """The figures for cycles are over `predictions`, and those for a token are a `TokenCost`'s."""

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
    weight_bits: int = 8
    slots: int = 1
    guesses: int = 0  # that may be in the slots at once. A model that is not run is costed without any.
    queued_cycles_per_token: float | None = None  # with several slots, if requests are always waiting
    cycles_to_first_token: int | None = None
    cycles_per_generated_token: int | None = None
    has_program: bool = True  # A stored core may not, and its cycles are then a new one's of the same lanes.
    # With external memory only.
    memory: dict[str, int] | None = None  # the port's shape, and the bytes of the image and of the window
    bytes_per_token: int | None = None
    bus_use: float | None = None  # the bytes of matrices, K and V, over all that the bus could bring
    speed: Speed | None = None  # also on chip, given a board


def given_requests(subject: Subject, inputs: list[list[int]], token_limit: int = 0) -> list[Request]:
    replies = subject.integer.decode(inputs, Settings(token_limit=token_limit))
    spell = subject.model.source_symbols.spell
    return [Request(spell(ids), Workload.of(reply)) for ids, reply in zip(inputs, replies, strict=True)]


def sample_requests(subject: Subject) -> list[Request]:
    if not subject.is_small:
        return [_typical_request(subject)]
    requests: list[Request] = []
    positions = 0
    tokens = SAMPLE_LENGTH if subject.model.calibration else RANDOM_TOKENS
    for ids in short_inputs(subject.model, SAMPLES, SAMPLE_LENGTH):
        requests += given_requests(subject, [ids], tokens)
        positions += len(ids) + requests[-1].tokens
        if positions >= SAMPLE_POSITIONS:
            break
    return requests


def _typical_request(subject: Subject) -> Request:
    options = subject.model.options
    length, tokens = min(TYPICAL_SOURCE, subject.model.longest_input), TYPICAL_TOKENS
    name = f"(any {length} ids)" if options.encoder else "(any one id)"
    if options.speech:
        length, tokens = subject.model.longest_input, options.preamble_length + TYPICAL_TRANSCRIPT
        name = (
            f"(any {length * FRAMES_A_POSITION * options.speech.hop / options.speech.sample_rate:g} seconds)"
        )
    elif options.pooling:
        length = min(TYPICAL_TEXT, subject.model.longest_input)
        name = f"(any {length} ids)"
    return Request(
        name, Workload.uniform(subject.outline, length=length, tokens=tokens, steps=MAX_STEPS), decoded=False
    )


def warn_if_estimated(design: Design) -> None:
    if not design.executable.is_exact:
        warnings.warn(
            "this core has not stored its program, so its cycles are an estimate: those of a new core with "
            "the same lanes. `utgen decode --on verilator` counts its own",
            stacklevel=1,
        )


def replays(design: Design, requests: list[Request]) -> list[Estimate]:
    return [replay(design, request.workload) for request in requests]


def token_cost(design: Design, requests: list[Request], estimates: list[Estimate]) -> TokenCost:
    """`estimates` are the requests' `replays`."""
    if design.model.options.pooling:
        total = Estimate.total(estimates)
        read = round(total.bytes_read / len(requests))
        return TokenCost(
            per_token(total.cycles, requests), round(total.cycles / len(requests)), None, read, read
        )
    firsts, wholes = [], []
    for request, whole in zip(requests, estimates, strict=True):
        workload = request.workload
        steps = request.workload.decoder_steps
        firsts.append(replay(design, replace(workload, decoder_steps=steps[: workload.given])))
        if request.tokens == 1:  # It shows no later token, so one is added.
            whole = replay(design, replace(workload, decoder_steps=[*steps, steps[-1]]))
        wholes.append(whole)
    first = Estimate.total(firsts)
    whole = Estimate.total(wholes)
    later_tokens = sum(max(request.tokens - 1, 1) for request in requests)
    return TokenCost(
        cycles_per_token=per_token(sum(estimate.cycles for estimate in estimates), requests),
        cycles_to_first_token=round(first.cycles / len(requests)),
        cycles_per_generated_token=round((whole.cycles - first.cycles) / later_tokens),
        bytes_per_token=round((whole.bytes_read - first.bytes_read) / later_tokens),
        bytes_to_first_token=round(first.bytes_read / len(requests)),
    )


def per_token(cycles: int, requests: list[Request]) -> float:
    return round(cycles / sum(request.tokens for request in requests), 1)


def multiplier_use(design: Design, total: Estimate) -> float:
    return round(total.multiply_accumulates / (total.cycles * design.geometry.lanes), 4)


def describe(
    subject: Subject, design: Design, requests: list[Request], platform: Platform | None = None
) -> Info:
    warn_if_estimated(design)
    workloads = [request.workload for request in requests]
    estimates = replays(design, requests)
    cost = token_cost(design, requests, estimates)
    cycles = sum(estimate.cycles for estimate in estimates)
    model = subject.model
    info = Info(
        shape=_shape(subject),
        options=_without_spelling(model.options.stated()),
        parameters=model.parameters,
        lanes=design.geometry.lanes,
        multipliers=design.multipliers,
        block_rams=parts.block_rams(design),
        fits=parts.fitting(design),
        memory_bits=sum(memory.bits for memory in design.memories),
        memories=[memory._asdict() | {"bits": memory.bits} for memory in design.memories],
        predictions=[
            Prediction(request.input, request.tokens, estimate.cycles)
            for request, estimate in zip(requests, estimates, strict=True)
        ],
        cycles_per_token=cost.cycles_per_token,
        cycles_to_first_token=cost.cycles_to_first_token,
        cycles_per_generated_token=cost.cycles_per_generated_token,
        multiplier_use=multiplier_use(design, Estimate.total(estimates)),
        halting=_halting(design, workloads, cycles, known=requests[0].decoded),
        weight_bits=subject.weight_bits,
        slots=design.slots.count,
        guesses=design.config.guesses,
        has_program=design.executable.is_exact,
        queued_cycles_per_token=_queued(design, requests) if design.open_requests > 1 else None,
        speed=_speed(platform, design, cost) if platform else None,
    )
    if (window := design.window) is None:
        return info
    return replace(
        info,
        memory=asdict(window.port) | {"image_bytes": window.image_bytes, "bytes": window.bytes},
        bytes_per_token=cost.bytes_per_token,
        bus_use=bus_use(design, sum(estimate.bytes_needed for estimate in estimates), cycles),
    )


def _speed(platform: Platform, design: Design, cost: TokenCost) -> Speed:
    return speed_on(
        platform,
        Load(cost.bytes_per_token, cost.cycles_per_generated_token or cost.cycles_to_first_token),
        Load(cost.bytes_to_first_token, cost.cycles_to_first_token),
        design.window.bytes if design.window else 0,
        parts.part_named(platform.part).lacks(design) if platform.part else [],
    )


def _without_spelling(keys: dict[str, object]) -> dict[str, object]:
    return {
        key: _without_spelling(value) if isinstance(value, dict) else value
        for key, value in keys.items()
        if key not in ("format", "symbols", "separator", "languages", "preamble")
    }


def _queued(design: Design, requests: list[Request]) -> float:
    queue = requests * ceiling(design.slots.requests, len(requests))
    return per_token(replay_queue(design, [request.workload for request in queue]).cycles, queue)


def bus_use(design: Design, bytes_needed: int, cycles: int) -> float | None:
    return round(bytes_needed / (cycles * design.window.port.read_bytes), 4) if design.window else None


def _shape(subject: Subject) -> dict[str, int]:
    model = subject.model
    shape = {"width": model.width, "heads": model.options.heads}
    for stack in (stack for stack in (model.encoder, model.decoder) if stack and stack.layers):
        shape |= {
            f"{stack.name}_layers": len(stack.layers),
            f"{stack.name}_transition": max(len(layer.transition.linear1.weight) for layer in stack.layers),
        }
        if stack.subsampler is None:
            shape[f"{stack.name}_vocabulary"] = len(stack.embedding)
        once = {"prelude": stack.prelude, "coda": stack.coda}
        shape |= {f"{stack.name}_{name}_layers": len(layers) for name, layers in once.items() if layers}
    return shape


def _halting(design: Design, workloads: list[Workload], cycles: int, *, known: bool) -> Halting:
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
    slots = f" in {design.slots.count} slots" if design.slots.several else ""
    summary = (
        f"Halting saves {f'{saves:.0%} of the cycles' if saves >= 0.005 else 'nothing'} on these inputs, "
        f"against taking every step, and could save at most {could_save:.0%}{slots}."
        if known
        else f"The model was not run, so every step is counted. Halting could save {could_save:.0%}{slots}."
    )
    if options.halting.threshold == 1:
        summary += " At this model's threshold of 1, none halts early."
    if options.halting.halted == "evolve":
        summary += ' With halted = "evolve", a halted position still runs the whole block for its neighbours'
        summary += ", which slots can hide on a slow bus." if design.window else "."
    return Halting(saves, could_save, summary)
