"""The delays in a format-1 program, from the latencies that its units had."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.utils import ceil_log2

from utgen.store.format1.lowering import Branch, Task
from utgen_golden.numbers import Integers
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.isa.timing import Overheads

Times = dict[str, Integers]
"""For each place, a cycle for each of its groups, words or heads, counted from an instruction's start."""

_START, _CONTROL, _ADDRESS, _STEP_WEIGHT, _HALTING = 3, 3, 3, 7, 10
_HELD = {"NORM": "ROOT", "TEMPERATURE": "MAXIMUM"}  # scalars that are found together with another


@dataclass(frozen=True)
class Timing:
    geometry: Geometry
    centred: bool

    @property
    def command(self) -> int:
        """From a beat until the vector stage takes its scalars. It reads its vectors a cycle before."""
        return 7 + ceil_log2(self.geometry.columns)

    @property
    def result(self) -> int:
        return self.command + 7

    @property
    def overheads(self) -> Overheads:
        return Overheads(_START, _CONTROL, drain=self.result + self.geometry.row_levels + 4)


def delays(items: Sequence[Task | Branch], timing: Timing) -> list[int]:
    instructions, accesses = [item.instruction for item in items], [_accesses(item, timing) for item in items]
    found, changed = [0] * len(items), True
    ready: list[Times] = [{} for _ in items]
    while changed:
        changed = False
        for address, (instruction, (reads, writes)) in enumerate(zip(instructions, accesses, strict=True)):
            before = ready[address]
            waits = [int((before[place] - reads[place]).max()) for place in reads.keys() & before.keys()]
            found[address] = delay = max([found[address], *waits])
            duration = instruction.beats(timing.geometry, 1) if isinstance(instruction, Work) else _CONTROL
            after = {place: cycles - delay for place, cycles in before.items()} | writes
            after = {place: cycles - duration for place, cycles in after.items() if cycles.max() > duration}
            for successor in _successors(address, instruction):
                changed |= _merge(ready[successor], after)
    return found


def _successors(address: int, instruction: Instruction) -> Iterator[int]:
    if (
        isinstance(instruction, Work)
        or instruction.target is None
        or instruction.condition != Condition.ALWAYS
    ):
        yield address + 1
    if isinstance(instruction, Control) and instruction.target:
        yield instruction.target


def _merge(known: Times, found: Times) -> bool:
    later = {place for place in found if place not in known or (found[place] > known[place]).any()}
    known |= {place: np.maximum(found[place], known.get(place, found[place])) for place in later}
    return bool(later)


def _accesses(item: Task | Branch, timing: Timing) -> tuple[Times, Times]:
    """When the instruction first reads each thing, and from when what it writes may be read."""
    if isinstance(item, Branch):
        tested = {
            "halting": item.control.action in (Action.NEXT_POSITION, Action.NEXT_STEP),
            "token": item.control.condition == Condition.LAST,
            "reply": item.control.condition == Condition.PENDING,
        }
        return {place: np.zeros(1, np.int64) for place in tested if tested[place]}, {}
    work = item.instruction
    groups, period = work.groups(timing.geometry, 1), work.period(timing.geometry, 1)
    ends = (
        np.arange(work.heads * groups).reshape(-1, groups) + 1
    ) * period - 1  # the beat that ends each group
    return _reads(item, ends, period, timing), _writes(item, ends + timing.result, timing)


def _reads(task: Task, ends: Integers, period: int, timing: Timing) -> Times:
    operation, words = task.operation, ends[:, :1] + 1 - period + np.arange(period) + _ADDRESS
    reads = {}
    if operation.cache is not None:
        reads = {f"cache {operation.cache}": words[:, 0], f"operands {operation.source}": words.ravel()}
    elif operation.weight is not None:
        reads = {f"operands {operation.source}": words[0]}
    for name in operation.reads - {operation.source} if operation.is_product else operation.reads:
        reads[f"vectors {name}"] = ends.ravel() + timing.command - 1
    if operation.scalar != "ONE":
        reads[_scalar(_HELD.get(operation.scalar, operation.scalar), task)] = ends[:, 0] + timing.command
    return reads


def _writes(task: Task, results: Integers, timing: Timing) -> Times:
    operation, levels = task.operation, timing.geometry.row_levels
    runs = results.reshape(1, -1) if operation.role == "CONTEXT" else results
    words = np.maximum.reduceat(runs, np.arange(0, runs.shape[1], timing.geometry.banks), axis=1)
    heads, end = results[:, -1], results[-1:, -1]
    writes = {
        f"vectors {operation.target}": results.ravel() + 1,
        f"operands {operation.target}": words.ravel() + 1,
    }
    if task.constants.epsilon:
        writes["ROOT"] = end + levels + (10 if timing.centred else 7)
    if operation.role in ("SCORES", "LOGITS", "TEMPERED"):
        writes[_scalar("MAXIMUM", task)] = heads + levels + 2
    if task.draws:
        writes["token"] = end + levels + 4
    match operation.role:
        case "KEY" | "VALUE":
            writes[f"cache {operation.target}"] = heads + 2
        case "EXPONENTIAL":
            writes[_scalar("RECIPROCAL", task)] = heads + levels + 6
        case "HALTING":
            writes |= {"GATE": end + _STEP_WEIGHT, "halting": end + _HALTING}
        case "LOGITS":
            writes["token"] = end + levels + 3
        case "DISTRIBUTION":
            writes["reply"] = end + levels + 5
    return writes


def _scalar(name: str, task: Task) -> str:
    """Attention had a maximum and a reciprocal for each head, and the output's softmax its own."""
    return f"attention {name}" if task.instruction.keys else name
