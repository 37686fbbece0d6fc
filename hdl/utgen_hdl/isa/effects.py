"""What each instruction reads and writes inside the core, and when; and where the program goes after it.

Nothing stalls after issue, so whatever an instruction reads must be there on time. Writes cannot overtake
reads, since every beat goes through the same stages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from utgen_hdl.isa.addresses import Counter, Port
from utgen_hdl.isa.codes import Action, Condition, Feed, Packing, Scalar, Scaling, Watch
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.isa.timing import FOLLOWER_LATENCY, Timing

HORIZON = 64  # Beats further than this from an instruction's ends can meet no other instruction's.
WHOLE = -1  # in the place of a word or a head


class Resource(StrEnum):
    # By word:
    VECTORS = "a vector"
    OPERANDS = "an operand"
    OPERAND_EXPONENTS = "an operand's exponent"
    # By head:
    KEYS = "a K"
    VALUES = "a V"
    MOMENTS = "the moments"
    MAXIMUM = "the maximum"
    RECIPROCAL = "the reciprocal"
    PEAK = "the peak"
    # Whole:
    OPERAND_PORT = "the operands' read port"
    EXPONENT = "the exponent"
    STEP_WEIGHT = "the step's weight"
    HALTING = "the halting record"
    TARGET = "the draw's target"
    CUTOFF = "the cutoff"
    TOKEN = "the token"
    LAST = "whether the reply ends"
    REPLY = "the reply's register"
    FOLLOWER = "the token's follower"


SCALAR_READS = {
    Scalar.NORM: Resource.MOMENTS,
    Scalar.ROOT: Resource.MOMENTS,
    Scalar.STEP_WEIGHT: Resource.STEP_WEIGHT,
    Scalar.MAXIMUM: Resource.MAXIMUM,
    Scalar.RECIPROCAL: Resource.RECIPROCAL,
    Scalar.TEMPERATURE: Resource.MAXIMUM,
    Scalar.NARROW: Resource.EXPONENT,
    Scalar.RESTORE: Resource.EXPONENT,
    Scalar.PEAK: Resource.PEAK,
    Scalar.PENALTY: Resource.MAXIMUM,
    Scalar.CUTOFF: Resource.MAXIMUM,
}
WATCH_READS = {Watch.DRAW: Resource.TARGET, Watch.REPLY: Resource.TOKEN}
ACTION_READS = {
    # The halting unit works on the slot's own position and step, so those must stand until it is done.
    Action.NEXT_POSITION: (Resource.HALTING,),
    Action.NEXT_STEP: (Resource.HALTING,),
    # Only a stall from outside ever makes it wait. With drafts, it takes the best of the logits.
    Action.CLAIM: (Resource.REPLY, Resource.LAST),
    Action.RELEASE: (Resource.LAST,),
    Action.GUESS: (Resource.FOLLOWER,),
}
CONDITION_READS = {
    Condition.ANOTHER_STEP: Resource.HALTING,
    Condition.RUNNING: Resource.HALTING,
    Condition.SETTLED: Resource.HALTING,
    Condition.LAST: Resource.LAST,
    Condition.FINISHED: Resource.HALTING,
    Condition.DONE: Resource.HALTING,
    Condition.FORESEEING: Resource.HALTING,
    Condition.DUE: Resource.HALTING,
    Condition.SIFTING: Resource.CUTOFF,  # This test comes before whatever applies the cutoff.
    Condition.SWEEPING: Resource.CUTOFF,
}
_BY_HEAD = (Resource.MOMENTS, Resource.MAXIMUM, Resource.RECIPROCAL, Resource.PEAK)


def findings(timing: Timing) -> dict[Watch, dict[Resource, int]]:
    """What each unit that watches a result writes, and how long after the last group."""
    return {
        Watch.MOMENTS: {Resource.MOMENTS: timing.moments},
        Watch.MAXIMUM: {Resource.MAXIMUM: timing.maximum},
        Watch.SUM: {Resource.RECIPROCAL: timing.reciprocal, Resource.TARGET: timing.target},
        Watch.HALT: {Resource.STEP_WEIGHT: timing.step_weight, Resource.HALTING: timing.halting},
        Watch.BEST: {Resource.TOKEN: timing.best, Resource.LAST: timing.best + timing.last},
        Watch.DRAW: {Resource.TOKEN: timing.drawn, Resource.LAST: timing.drawn + timing.last},
        Watch.REPLY: {Resource.REPLY: timing.reply + 1},
        Watch.EXPONENT: {Resource.EXPONENT: timing.exponent},
        Watch.PEAK: {Resource.PEAK: timing.peak},
        Watch.SEAL: {},
        Watch.FOLLOWER: {Resource.FOLLOWER: FOLLOWER_LATENCY},
        Watch.SIFT: {Resource.CUTOFF: timing.cutoff},
    }


class Access(NamedTuple):
    """In `cycle` from the instruction's first beat it is read, or what is written can first be read.

    A word is known as if every counter but the layer were 0, and a K or V by its head alone. That can only
    make accesses meet that do not.
    """

    resource: Resource
    part: int
    cycle: int


class _Group(NamedTuple):
    head: int
    number: int  # in its head
    word: int  # of an operand in which each head starts one
    first_beat: int
    last_beat: int


@dataclass(frozen=True)
class Effects:
    """On a core where `group_size` heads share a K and V, for attentions that see so many `keys`."""

    geometry: Geometry
    timing: Timing
    group_size: int
    dynamic: bool
    keys: int = 1

    def cycles(self, instruction: Instruction) -> int:
        """For one slot, without the delay."""
        if isinstance(instruction, Control):
            return self.timing.overheads.control
        work = instruction
        rests = work.heads // work.turns(self.group_size) * work.groups(self.geometry, self.keys)
        return work.beats(self.geometry, self.keys) + (rests * self.timing.staging if work.stages else 0)

    def _group(self, work: Work, index: int) -> _Group:
        """That which is so far along in the order of issue."""
        groups, period = work.groups(self.geometry, self.keys), work.period(self.geometry, self.keys)
        turns = work.turns(self.group_size)
        shared, turn = divmod(index, turns)
        cache_head, group = divmod(shared, groups)
        first = shared * period * turns + turn
        banks = 1 if work.accumulates else self.geometry.banks
        word = (cache_head * ceiling(groups, banks) + group // banks) * turns + turn
        return _Group(cache_head * turns + turn, group, word, first, first + (period - 1) * turns)

    def _near(self, work: Work) -> int:
        """So many groups cover the horizon."""
        period = work.period(self.geometry, self.keys)
        near = ceiling(HORIZON, period) + work.turns(self.group_size) - 1
        return min(work.heads * work.groups(self.geometry, self.keys), near)

    def reads(self, instruction: Instruction, layer: int = 0) -> Iterator[Access]:
        if isinstance(instruction, Control):
            for resource in (
                *ACTION_READS.get(instruction.action, ()),
                CONDITION_READS.get(instruction.condition),
            ):
                if resource is not None:
                    yield Access(resource, WHOLE, 0)
            return
        work, timing = instruction, self.timing
        swaps_groups = work.swapped and self.geometry.rows == 1  # Then a pair is two groups.
        for index in range(self._near(work)):
            group = self._group(work, index)
            if group.number == 0:
                yield from self._head_reads(work, layer, group)
            cycle = group.last_beat + timing.vector_address
            if Port.SOURCE in work.addresses:
                yield Access(
                    Resource.VECTORS, _base(work, Port.SOURCE, layer) + (index ^ swaps_groups), cycle
                )
            if Port.RESIDUAL in work.addresses:
                yield Access(Resource.VECTORS, _base(work, Port.RESIDUAL, layer) + index, cycle)
            if work.passes_operand or (work.accumulates and not work.stages):
                cycle = cycle if work.passes_operand else group.first_beat + timing.address
                yield Access(Resource.OPERANDS, _base(work, Port.OPERAND, layer) + group.word, cycle)
        if Port.OPERAND in work.addresses and not work.passes_operand:
            yield Access(Resource.OPERAND_EXPONENTS, _base(work, Port.OPERAND, layer), timing.address)
            yield Access(Resource.OPERAND_PORT, WHOLE, timing.address)
        for watch, resource in WATCH_READS.items():
            if watch in work.watch:
                yield Access(resource, WHOLE, timing.result)

    def _head_reads(self, work: Work, layer: int, group: _Group) -> Iterator[Access]:
        """Of a head's first group. The others read the same again."""
        timing, period, head = self.timing, work.period(self.geometry, self.keys), group.head
        start, turns = group.first_beat + timing.address, work.turns(self.group_size)
        if work.feed in (Feed.KEYS, Feed.VALUES) or (work.feed is Feed.WEIGHTS and head == 0):
            first = _base(work, Port.OPERAND, layer) + head * period
            for word in range(min(period, HORIZON)):
                yield Access(Resource.OPERANDS, first + word, start + word * turns)
        cache = Resource.KEYS if work.feed is Feed.KEYS else Resource.VALUES
        cache_head = head // self.group_size if work.shares else head
        if work.reads_cache:
            yield Access(cache, cache_head, start)
        if work.scaling is Scaling.CACHE:
            yield Access(cache, cache_head, group.last_beat + timing.vector_address)
        if work.scalar in SCALAR_READS:
            for part in (head, WHOLE):
                yield Access(SCALAR_READS[work.scalar], part, group.last_beat + timing.command)

    def writes(self, instruction: Instruction, layer: int = 0) -> Iterator[Access]:
        """The lanes need not wait for the sums that are kept, and an operand that is staged is waited for."""
        if isinstance(instruction, Control) or instruction.accumulates:
            return
        work, timing, groups = instruction, self.timing, instruction.groups(self.geometry, self.keys)
        count = work.heads * groups
        for index in range(count - self._near(work), count):
            group = self._group(work, index)
            done = group.last_beat + timing.result
            if Port.VECTOR_TARGET in work.addresses:
                word = _base(work, Port.VECTOR_TARGET, layer) + index
                yield Access(Resource.VECTORS, word, done + timing.activation)
            if Port.WORD_TARGET in work.addresses and not work.is_cached:
                first = _base(work, Port.WORD_TARGET, layer)
                word = group.word if work.packing is Packing.BY_HEAD else index // self.geometry.banks
                yield Access(Resource.OPERANDS, first + word, done + timing.activation)
                if self.dynamic:
                    yield Access(Resource.OPERAND_EXPONENTS, first, done + timing.exponent)
            if group.number == groups - 1:
                yield from self._head_writes(work, group.head, done)
        if work.passes_operand:  # It reads as late as any vector is read.
            yield Access(Resource.OPERAND_PORT, WHOLE, count + timing.vector_address)

    def _head_writes(self, work: Work, head: int, done: int) -> Iterator[Access]:
        if work.is_cached:
            cache = Resource.KEYS if work.packing is Packing.KEY else Resource.VALUES
            yield Access(cache, head, done + self.timing.cache)
        for watch in work.watch:
            for resource, latency in findings(self.timing)[watch].items():
                serves_every_head = resource is Resource.MOMENTS and work.heads == 1
                part = head if resource in _BY_HEAD and not serves_every_head else WHOLE
                yield Access(resource, part, done + latency)


def _base(work: Work, port: Port, layer: int) -> int:
    address = work.addresses[port]
    return address.base + layer * address.stride(Counter.LAYER)


def is_shared(reader: Instruction, resource: Resource) -> bool:
    """Whether it reads there what other positions, and so other slots, have written."""
    if resource is Resource.VECTORS:
        return isinstance(reader, Work) and reader.tap != 0
    return resource in (Resource.KEYS, Resource.VALUES, Resource.OPERAND_PORT)


def successors(address: int, instruction: Instruction) -> set[int]:
    """Within a request. Address 0 waits for another, by when the pipeline is empty."""
    if isinstance(instruction, Work) or instruction.target is None:
        return {address + 1}
    ways = {instruction.target} if instruction.always_jumps else {instruction.target, address + 1}
    return ways - {0}


def ends_run(instruction: Instruction) -> bool:
    """A run is work that is always done together. A branch ends it, and so does a token that leaves."""
    return isinstance(instruction, Control) or Watch.REPLY in instruction.watch


def layer_counts(instructions: Sequence[Instruction]) -> list[int]:
    """How many turns each instruction's loop over layers takes."""
    counts = [1] * len(instructions)
    for end, control in enumerate(instructions):
        if isinstance(control, Control) and control.action is Action.NEXT_LAYER:
            for address in range(control.target or 0, end):
                counts[address] = control.last_layer + 1
    return counts


def distinct_layers(instruction: Instruction, count: int) -> range:
    """Of `count` turns, those whose accesses differ. Mostly the layers' activations share one place."""
    if isinstance(instruction, Work):
        for port in instruction.activation_ports:
            if instruction.addresses[port].stride(Counter.LAYER):
                return range(count)
    return range(1)
