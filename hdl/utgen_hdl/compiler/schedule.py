"""Gives each instruction the delay that makes everything it reads ready, on every path that leads to it.

Nothing stalls after issue, so these delays are the only interlock. They are worked out for one key, the
shortest length: a longer one only moves a write further from its instruction's end, and a read further from
its instruction's start. Writes cannot overtake reads, since every beat goes through the same stages.

With several slots, each follows a path of its own, and the others' work only lengthens its delays.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from utgen_hdl.compiler.rolling import in_each_layer
from utgen_hdl.isa.addresses import Port
from utgen_hdl.isa.codes import Action, Condition, Feed, Packing, Scalar, Scaling, Watch
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.isa.timing import Timing

Place = tuple[str, int]
"""A memory and a word of it, or what a unit holds and the head that it is for."""

Times = dict[Place, int]
"""In cycles from an instruction's first beat."""

_HELD = {
    Scalar.NORM: "moments",
    Scalar.ROOT: "moments",
    Scalar.STEP_WEIGHT: "step weight",
    Scalar.MAXIMUM: "maximum",
    Scalar.TEMPERATURE: "maximum",
    Scalar.RECIPROCAL: "reciprocal",
    Scalar.NARROW: "exponent",
    Scalar.RESTORE: "exponent",
    Scalar.PEAK: "peak",
}


def schedule(
    instructions: Sequence[Instruction],
    geometry: Geometry,
    timing: Timing,
    *,
    group_size: int,
    dynamic: bool,
    slots: int = 1,
) -> list[Instruction]:
    accesses = _Accesses(geometry, timing, group_size, dynamic)
    turns = list(map(in_each_layer, instructions))
    reads = [_merged(map(accesses.reads, each), min) for each in turns]
    writes = [_merged(map(accesses.writes, each), max) for each in turns]
    delays = [0] * len(instructions)
    pending: list[Times] = [{} for _ in instructions]
    changed = True
    while changed:  # Loops carry late writes back to their tops, so go round until nothing grows.
        changed = False
        for address, instruction in enumerate(instructions):
            waits = (ready - reads[address].get(place, ready) for place, ready in pending[address].items())
            delays[address] = delay = max([delays[address], *waits])
            duration = (
                instruction.beats(geometry, 1) if isinstance(instruction, Work) else timing.overheads.control
            )
            after = {place: ready - delay for place, ready in pending[address].items()} | writes[address]
            for successor in _successors(address, instruction):
                later = {
                    place: ready - duration
                    for place, ready in after.items()
                    if ready - duration > pending[successor].get(place, 0)
                }
                pending[successor] |= later
                changed |= bool(later)
    scheduled = [replace(each, delay=delay) for each, delay in zip(instructions, delays, strict=True)]
    return list(map(_resting, scheduled, reads, pending)) if slots > 1 else scheduled


def _merged(turns: Iterable[Times], choose: Callable[[int, int], int]) -> Times:
    merged: Times = {}
    for times in turns:
        merged |= {place: choose(cycle, merged.get(place, cycle)) for place, cycle in times.items()}
    return merged


def _resting(work: Instruction, reads: Times, pending: Times) -> Instruction:
    """All slots wait only for what other positions write. For its own results, each waits alone."""
    if isinstance(work, Control):
        return work
    shared = ("keys", "values", *["vectors"] * bool(work.tap))
    delay = max(
        [0, *(ready - reads.get(place, ready) for place, ready in pending.items() if place[0] in shared)]
    )
    return replace(work, delay=delay, rest=work.delay if work.delay > delay else 0)


def _successors(address: int, instruction: Instruction) -> Iterator[int]:
    if isinstance(instruction, Work) or instruction.target is None:
        yield address + 1
        return
    if not instruction.always_jumps:
        yield address + 1
    if instruction.target:  # The pipeline is empty by the time that another request starts.
        yield instruction.target


class _Accesses:
    """When an instruction first reads each thing, and from when what it writes may be read.

    Only its first and last few groups can meet another instruction's. A word is known by its base alone, as
    if every counter but the layers' were 0, and K and V by their heads: that can only find too many hazards.
    """

    def __init__(self, geometry: Geometry, timing: Timing, group_size: int, dynamic: bool) -> None:
        self.geometry, self.timing, self.group_size, self.dynamic = geometry, timing, group_size, dynamic
        self.horizon = timing.result + timing.cache

    def reads(self, instruction: Instruction) -> Times:
        if isinstance(instruction, Control):
            return dict.fromkeys(((place, 0) for place in _tested(instruction)), 0)
        found: Times = {}
        for place, cycle in self._reads(instruction):
            found[place] = min(cycle, found.get(place, cycle))
        return found

    def _reads(self, work: Work) -> Iterator[tuple[Place, int]]:
        timing, bases = self.timing, {port: address.base for port, address in work.addresses.items()}
        groups, period = work.groups(self.geometry, 1), work.period(self.geometry, 1)
        cache = "keys" if work.feed is Feed.KEYS else "values"
        for head in range(work.heads):
            start, shared = head * groups * period, head // (self.group_size if work.shares else 1)
            for word in range(period if Port.OPERAND in bases and (work.reads_cache or not head) else 0):
                yield ("operands", bases[Port.OPERAND] + head * period + word), start + word + timing.address
            if work.reads_cache:
                yield (cache, shared), start + timing.address
            if work.scaling is Scaling.CACHE:
                yield (cache, shared), start + period - 1 + timing.vector_address
            if work.scalar in _HELD:
                for each in (head, -1):
                    yield (_HELD[work.scalar], each), start + period - 1 + timing.command
        for group in range(min(work.heads * groups, self.horizon)):
            for port in bases.keys() & {Port.SOURCE, Port.RESIDUAL}:
                word = group ^ (work.swapped and port is Port.SOURCE and self.geometry.rows == 1)
                yield ("vectors", bases[port] + word), (group + 1) * period - 1 + timing.vector_address
        if Port.OPERAND in bases:
            yield ("exponents", bases[Port.OPERAND]), timing.address
        for watch, place in ((Watch.DRAW, "target"), (Watch.REPLY, "token")):
            if watch in work.watch:
                yield (place, 0), timing.result

    def writes(self, work: Instruction) -> Times:
        if isinstance(work, Control):
            return {}
        timing, banks = self.timing, self.geometry.banks
        groups, period = work.groups(self.geometry, 1), work.period(self.geometry, 1)
        bases, found = {port: address.base for port, address in work.addresses.items()}, {}
        count, to_operands = work.heads * groups, Port.WORD_TARGET in bases and not work.is_cached
        for index in range(max(0, count - self.horizon), count):
            ready = (index + 1) * period - 1 + timing.result + timing.activation
            if Port.VECTOR_TARGET in bases:
                found["vectors", bases[Port.VECTOR_TARGET] + index] = ready
            if to_operands:
                head, group = divmod(index, groups if work.packing is Packing.BY_HEAD else count)
                found[
                    "operands", bases[Port.WORD_TARGET] + head * ceiling(groups, banks) + group // banks
                ] = ready

        ends = [(head + 1) * groups * period - 1 + timing.result for head in range(work.heads)]
        by_head = {
            "keys": (work.packing is Packing.KEY) * timing.cache,
            "values": (work.packing is Packing.VALUE) * timing.cache,
            "moments": (Watch.MOMENTS in work.watch and work.heads > 1) * timing.moments,
            "maximum": (Watch.MAXIMUM in work.watch) * timing.maximum,
            "reciprocal": (Watch.SUM in work.watch) * timing.reciprocal,
            "peak": (Watch.PEAK in work.watch) * timing.peak,
        }
        whole = {  # Head -1 is every head's.
            ("moments", -1): (Watch.MOMENTS in work.watch and work.heads == 1) * timing.moments,
            ("exponent", -1): (Watch.EXPONENT in work.watch) * timing.exponent,
            ("exponents", bases.get(Port.WORD_TARGET, 0)): (to_operands and self.dynamic) * timing.exponent,
            ("step weight", -1): (Watch.HALT in work.watch) * timing.step_weight,
            ("halting", 0): (Watch.HALT in work.watch) * timing.halting,
            ("target", 0): (Watch.SUM in work.watch) * timing.target,
            ("token", 0): (Watch.BEST in work.watch) * timing.best
            + (Watch.DRAW in work.watch) * timing.drawn,
            ("reply", 0): (Watch.REPLY in work.watch) * (timing.reply + 1),
        }
        whole["last", 0] = whole["token", 0] and whole["token", 0] + timing.last
        found |= {
            (name, head): end + wait
            for name, wait in by_head.items()
            if wait
            for head, end in enumerate(ends)
        }
        return found | {place: ends[-1] + wait for place, wait in whole.items() if wait}


def _tested(control: Control) -> Iterator[str]:
    if control.action in (Action.NEXT_POSITION, Action.NEXT_STEP):
        yield "halting"  # The halting unit works on the sequencer's own position and step.
    if control.condition in (Condition.RUNNING, Condition.SETTLED):
        yield "halting"
    if control.condition == Condition.LAST or control.action is Action.RELEASE:
        yield "last"
    if control.condition == Condition.PENDING:
        yield "reply"  # so that only a stall from outside ever makes it wait
