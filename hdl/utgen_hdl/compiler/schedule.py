"""Gives each instruction the delay that makes everything it reads ready, on every path that leads to it.

These delays are the only interlock. They are worked out for one key, the shortest length: a longer one only
moves a write further from its instruction's end, and a read further from its instruction's start.

With several slots, each follows a path of its own, and the others' work only lengthens its delays.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from utgen_hdl.isa.effects import (
    Access,
    Effects,
    Resource,
    distinct_layers,
    is_shared,
    layer_counts,
    successors,
)
from utgen_hdl.isa.instructions import Control, Instruction

Times = dict[tuple[Resource, int], int]
"""For each part of a resource, a cycle from an instruction's first beat."""


def schedule(instructions: Sequence[Instruction], effects: Effects, *, slots: int = 1) -> list[Instruction]:
    reads, writes = [], []
    for instruction, count in zip(instructions, layer_counts(instructions), strict=True):
        layers = distinct_layers(instruction, count)
        reads.append(_merged((effects.reads(instruction, layer) for layer in layers), min))
        writes.append(_merged((effects.writes(instruction, layer) for layer in layers), max))

    delays = [0] * len(instructions)
    pending: list[Times] = [{} for _ in instructions]
    changed = True
    while changed:  # Loops carry late writes back to their tops, so go round until nothing grows.
        changed = False
        for address, instruction in enumerate(instructions):
            delays[address] = delay = max(delays[address], _wait(reads[address], pending[address]))
            after = {part: ready - delay for part, ready in pending[address].items()} | writes[address]
            cycles = effects.cycles(instruction)
            for successor in successors(address, instruction):
                for part, ready in after.items():
                    if ready - cycles > pending[successor].get(part, 0):
                        pending[successor][part] = ready - cycles
                        changed = True

    scheduled = [replace(item, delay=delay) for item, delay in zip(instructions, delays, strict=True)]
    return list(map(_resting, scheduled, reads, pending)) if slots > 1 else scheduled


def _merged(layers: Iterable[Iterable[Access]], choose: Callable[[int, int], int]) -> Times:
    merged: Times = {}
    for accesses in layers:
        for resource, part, cycle in accesses:
            merged[resource, part] = choose(cycle, merged.get((resource, part), cycle))
    return merged


def _wait(reads: Times, pending: Times) -> int:
    return max([0, *(ready - reads[part] for part, ready in pending.items() if part in reads)])


def _resting(work: Instruction, reads: Times, pending: Times) -> Instruction:
    """All slots wait only for what other positions write. For its own results, each waits alone."""
    if isinstance(work, Control):
        return work
    shared = {
        (resource, part): cycle for (resource, part), cycle in reads.items() if is_shared(work, resource)
    }
    delay = _wait(shared, pending)
    return replace(work, delay=delay, rest=work.delay if work.delay > delay else 0)
