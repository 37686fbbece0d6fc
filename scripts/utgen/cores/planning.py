"""How much `verify` tries, so that a core of any size takes minutes."""

from dataclasses import dataclass, field

from utgen.cores.inputs import sample_inputs
from utgen.cores.subject import Subject
from utgen.quality.probes import as_request
from utgen_golden.model.options import MAX_STEPS
from utgen_golden.model.sources import cut, length_of
from utgen_golden.reference.random_model import random_inputs
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.perf.estimate import Workload
from utgen_tb.core.effort import brief_workload, rough_cycles, typical_cycles
from utgen_tb.tools.simulator import Simulator

# Efforts are in cycles times lanes.
_USUAL_EFFORT = {"verilator": 200_000_000, "icarus": 500_000}  # of all inputs together
_LONE_EFFORT = {"verilator": 3_000_000_000, "icarus": 2_000_000}  # the most for one request
# Of the brief request that the tests of stalls and faults repeat twenty times, with Python at every edge.
_BRIEF_EFFORT = {"verilator": 10_000_000, "icarus": 1_000_000}
_MOST_INPUTS, _SHORTEST = 24, 2
_DAMAGED_LOADS, _WRITE_CYCLES = 4, 7  # The last load is a whole one.
_LEAST_LANES = {"chip": 16, "external": 64}  # A cycle takes as long as with so many, however few there are.

# A model with a tokenizer is first given something that a person can judge.
_PROMPT, _SOURCE = "The capital of France is", "Good morning."


@dataclass(frozen=True)
class Plan:
    """Unless it is `thorough`, `inputs` are followed only by the briefest mishaps. `left_out` says so."""

    inputs: list[list[int]]
    token_limit: int = 0
    thorough: bool = True
    left_out: list[str] = field(default_factory=list)
    damages_image: bool = False


def make_plan(subject: Subject, design: Design, simulator: Simulator, seed: int, count: int | None) -> Plan:
    lanes = max(_LEAST_LANES["external" if design.window else "chip"], design.geometry.lanes)
    affordable = _USUAL_EFFORT[simulator] // lanes
    typical = typical_cycles(design)
    usual = min(max(affordable // typical, 1), _MOST_INPUTS)
    count = count or usual
    if design.window is None:
        if design.executable.has_checksums and _DAMAGED_LOADS * _load_cycles(design) > affordable // 4:
            return Plan(_drawn(subject, count, seed), left_out=["damaged loads"])
        return Plan(_drawn(subject, count, seed), damages_image=design.executable.has_checksums)

    options, spoken = design.model.options, _sentences(subject, design)
    drawn = _drawn(subject, count - len(spoken), seed) if count > len(spoken) else []
    allowed = min(2 * max(typical, affordable // usual), _LONE_EFFORT[simulator] // lanes)
    length = design.max_length
    while length > _SHORTEST:
        longest = max([*map(len, spoken), *(min(length_of(options, ids), length) for ids in drawn)])
        if _most_cycles(design, longest, length) <= allowed:
            break
        length = max(length * 3 // 4, _SHORTEST)

    left_out = []
    if length < design.max_length:
        left_out.append(f"requests and replies of more than {length} symbols")
    thorough = rough_cycles(design, brief_workload(design)) * lanes <= _BRIEF_EFFORT[simulator]
    if not thorough:
        left_out.append(
            "stalled streams, refusals, resets, settings, wrong or damaged images, and other bases"
        )
        if design.open_requests > 1:
            left_out.append("requests that overlap")
    token_limit = length if length < design.model.options.decoder.max_length else 0
    inputs = [*spoken, *(cut(options, ids, length) for ids in drawn)]
    return Plan(inputs, token_limit, thorough, left_out, thorough and design.executable.has_checksums)


def _load_cycles(design: Design) -> int:
    return _WRITE_CYCLES * sum(
        ceiling(width, 32) * depth for width, depth in design.config.image_sizes.values()
    )


def _drawn(subject: Subject, count: int, seed: int) -> list[list[int]]:
    samples = sample_inputs(subject.model, count - count // 3, seed)
    return samples + random_inputs(subject.model, count - len(samples), seed + 1)


def _sentences(subject: Subject, design: Design) -> list[list[int]]:
    """One, if the model reads text, has no samples of its own, and has room for it."""
    model = subject.model
    if model.tokenizer is None or model.calibration or model.options.speech:
        return []
    text = as_request(model, _SOURCE) if model.encoder else _PROMPT
    ids = model.source_symbols.parse(text, False)
    return [ids] if 0 < len(ids) < design.request_length else []


def _most_cycles(design: Design, length: int, tokens: int) -> int:
    model = design.model
    prompt = 0 if model.encoder else min(max(length, 1), design.request_length) - 1
    deepest = Workload.uniform(model, length=length, tokens=prompt + tokens, steps=MAX_STEPS)
    return rough_cycles(design, Workload(deepest.encoder_steps, deepest.decoder_steps, prompt + 1))
