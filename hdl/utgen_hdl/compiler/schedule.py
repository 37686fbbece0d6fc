"""Gives each instruction the delay that makes everything it reads ready, on every path that leads to it.

Nothing stalls after issue, so these delays are the only interlock. They are worked out for one key, the
shortest length: a longer one only moves a write further from its instruction's end, and a read further from
its instruction's start. Writes cannot overtake reads, since every beat goes through the same stages.
"""

from collections.abc import Iterator

import numpy as np

from utgen_golden.numbers import Integers
from utgen_golden.operations import Role, Scalar
from utgen_hdl.compiler.program import Action, Condition, Control, Instruction, Program, Work
from utgen_hdl.compiler.timing import ADDRESS_LATENCY, CONTROL_CYCLES, GATE_LATENCY, HALTING_LATENCY, Timing

Times = dict[str, Integers]
"""For each place, a cycle for each of its groups, words or heads, counted from an instruction's start."""

_SCALARS = {
    Scalar.NORM: "root",
    Scalar.ROOT: "root",
    Scalar.GATE: "gate",
    Scalar.MAXIMUM: "maximum",
    Scalar.TEMPERATURE: "maximum",
    Scalar.RECIPROCAL: "reciprocal",
}


def schedule(program: Program, timing: Timing, *, centred: bool) -> None:
    instructions = program.instructions
    accesses = [_accesses(instruction, timing, centred) for instruction in instructions]
    ready: list[Times] = [{} for _ in instructions]
    changed = True
    while changed:  # Loops carry late writes back to their tops, so go round until nothing grows.
        changed = False
        for address, (instruction, (reads, writes)) in enumerate(zip(instructions, accesses, strict=True)):
            before = ready[address]
            waits = [int((before[place] - reads[place]).max()) for place in reads.keys() & before.keys()]
            instruction.delay = max([instruction.delay, *waits])
            duration = (
                instruction.beats(timing.geometry, 1) if isinstance(instruction, Work) else CONTROL_CYCLES
            )
            after = {place: cycles - instruction.delay for place, cycles in before.items()} | writes
            after = {place: cycles - duration for place, cycles in after.items() if cycles.max() > duration}
            for successor in _successors(address, instruction):
                changed |= _merge(ready[successor], after)


def _successors(address: int, instruction: Instruction) -> Iterator[int]:
    if isinstance(instruction, Work) or instruction.target is None:
        yield address + 1
        return
    if instruction.condition != Condition.ALWAYS:
        yield address + 1
    if instruction.target.address:  # The pipeline is empty by the time that another request starts.
        yield instruction.target.address


def _merge(known: Times, found: Times) -> bool:
    later = {place for place in found if place not in known or (found[place] > known[place]).any()}
    known |= {place: np.maximum(found[place], known.get(place, found[place])) for place in later}
    return bool(later)


def _accesses(instruction: Instruction, timing: Timing, centred: bool) -> tuple[Times, Times]:
    """When the instruction first reads each thing, and from when what it writes may be read."""
    if isinstance(instruction, Control):
        return {place: np.zeros(1, np.int64) for place in _tested(instruction)}, {}
    geometry = timing.geometry
    groups, period = instruction.groups(geometry, 1), instruction.period(geometry, 1)
    # The beat that ends each group, as [heads, groups].
    ends = (np.arange(instruction.operation.heads * groups).reshape(-1, groups) + 1) * period - 1
    return _reads(instruction, ends, timing), _writes(instruction, ends + timing.result, timing, centred)


def _tested(control: Control) -> Iterator[str]:
    if control.action in (Action.NEXT_POSITION, Action.NEXT_STEP):
        yield "halting"  # The halting unit works on the sequencer's own position and step.
    if control.condition == Condition.LAST:
        yield "token"
    if control.condition == Condition.PENDING:
        yield "reply"  # so that only a stall from outside ever makes it wait


def _reads(work: Work, ends: Integers, timing: Timing) -> Times:
    operation, period = work.operation, work.period(timing.geometry, 1)
    words = ends[:, :1] + 1 - period + np.arange(period) + ADDRESS_LATENCY  # [heads, words]
    reads = {}
    if operation.cache is not None:
        reads = {f"cache {operation.cache}": words[:, 0], f"operands {operation.source}": words.ravel()}
    elif operation.weight is not None:
        reads = {f"operands {operation.source}": words[0]}
    for name in operation.reads - {operation.source} if operation.is_product else operation.reads:
        reads[f"vectors {name}"] = ends.ravel() + timing.vector_address
    if operation.scalar != Scalar.ONE:
        reads[_scalar_place(_SCALARS[operation.scalar], work)] = ends[:, 0] + timing.command
    return reads


def _writes(work: Work, results: Integers, timing: Timing, centred: bool) -> Times:
    operation, banks = work.operation, timing.geometry.banks
    runs = results if work.aligns_heads else results.reshape(1, -1)
    words = np.maximum.reduceat(runs, np.arange(0, runs.shape[1], banks), axis=1)
    heads, end = results[:, -1], results[-1:, -1]
    writes = {
        f"vectors {operation.target}": results.ravel() + 1,
        f"operands {operation.target}": words.ravel() + 1,
    }
    if work.epsilon is not None:
        writes["root"] = end + timing.norm_latency(centred=centred)
    if operation.role in (Role.SCORES, Role.LOGITS, Role.TEMPERED):
        writes[_scalar_place("maximum", work)] = heads + timing.maximum_latency
    match operation.role:
        case Role.KEY | Role.VALUE:
            writes[f"cache {operation.target}"] = heads + 2
        case Role.EXPONENTIAL:
            writes[_scalar_place("reciprocal", work)] = heads + timing.reciprocal_latency
        case Role.HALTING:
            writes |= {"gate": end + GATE_LATENCY, "halting": end + HALTING_LATENCY}
        case Role.LOGITS:
            writes["token"] = end + timing.argmax_latency + 1
        case Role.DISTRIBUTION:
            writes["reply"] = end + timing.reply_latency + 1
            if work.draws:
                writes["token"] = end + timing.selection_latency + 1
    return writes


def _scalar_place(scalar: str, work: Work) -> str:
    """Attention has a maximum and a reciprocal for each head, and the output's softmax has one."""
    return f"attention {scalar}" if work.operation.keys else scalar
