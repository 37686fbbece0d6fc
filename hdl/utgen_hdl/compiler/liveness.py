"""Gives each activation room in the vectors or the operands for just as long as something will read it."""

from collections import defaultdict
from dataclasses import dataclass, field

from utgen_golden.ir.fused import Feed
from utgen_golden.ir.values import Keys, Value
from utgen_hdl.compiler.emitter import Branch, Lowered, Task
from utgen_hdl.compiler.keeping import Keeping, tapped
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.addresses import Address, Counter, Memory, Term
from utgen_hdl.isa.geometry import Geometry, ceiling


@dataclass(eq=False)
class Buffer:
    """A value's room in one memory, between two addresses of the program. A host's is there from 0."""

    value: Value
    memory: Memory
    accesses: list[int] = field(default_factory=list)
    by_head: bool = False  # whether each head starts a word, as a product for each head needs
    terms: tuple[Term, ...] = ()
    words: int = 0
    base: int = 0
    lead: int = 0  # unused words before it

    def address(self, tap: int = 0) -> Address:
        return Address(self.base + self.lead, tapped(self.terms, tap))


def memory_of(task: Task, value: Value) -> Memory:
    if value is task.operation.source and (task.operation.feed.is_product or _is_in_place(task, value)):
        return Memory.OPERANDS
    return Memory.VECTORS


def _is_in_place(task: Task, value: Value) -> bool:
    """Whether it is of an attention whose passes each write over what they read, in the operands."""
    attention = task.attention
    return attention is not None and attention.memory is Memory.OPERANDS and value in attention.vectors


class Activations:
    """`reads` and `writes` have the buffers of each task, and `depths` each memory's words."""

    def __init__(
        self, lowered: Lowered, geometry: Geometry, most_keys: dict[Keys, int], slots: Slots = ONE_SLOT
    ) -> None:
        self.lowered, self.geometry, self.most_keys = lowered, geometry, most_keys
        self.tasks, self.keeping = lowered.tasks, Keeping(lowered, slots)
        self.reads: dict[Task, dict[tuple[Value, Memory], Buffer]] = defaultdict(dict)
        self.writes: dict[Task, dict[Memory, Buffer]] = defaultdict(dict)
        self._reused = self.tasks[max(self.tasks)].side.reused  # The last task is the decoder's.
        self.buffers = self._connect()
        self.depths = {memory: self._place(memory, slots) for memory in (Memory.OPERANDS, Memory.VECTORS)}

    def _connect(self) -> list[Buffer]:
        """A step and its tail each have buffers of their own, unless the value must be found in one place."""
        makers: dict[Value, list[tuple[int, Task]]] = defaultdict(list)
        buffers: dict[tuple[Value, Memory, int], Buffer] = {}
        links: list[tuple[Buffer, list[tuple[int, Task]]]] = []
        for address, task in self.tasks.items():
            operation = task.operation
            for value in task.vectors:
                memories = {memory_of(task, value)}
                if value is operation.residual:
                    memories.add(Memory.VECTORS)
                for memory in memories:
                    whole = value.variable or value in self.keeping
                    key = value, memory, -1 if whole else makers[value][-1][0]
                    if key not in buffers:
                        buffers[key] = Buffer(value, memory)
                        links.append((buffers[key], makers[value] if whole else makers[value][-1:]))
                    buffers[key].accesses.append(address)
                    buffers[key].by_head |= operation.feed in (Feed.KEYS, Feed.VALUES) or _is_in_place(
                        task, value
                    )
                    self.reads[task][value, memory] = buffers[key]
            makers[task.target].append((address, task))
        for buffer, writers in links:
            buffer.accesses += [address for address, _ in writers] or [0]
            for _, task in writers:
                self.writes[task][buffer.memory] = buffer
            self._size(buffer, self.tasks[buffer.accesses[0]])
        return list(buffers.values())

    def _size(self, buffer: Buffer, reader: Task) -> None:
        value, banks = buffer.value, self.geometry.banks
        groups = self.geometry.groups(value.head_size or self.most_keys[value.keys])
        size = value.heads * groups
        if buffer.memory is Memory.OPERANDS:
            size = value.heads * ceiling(groups, banks) if buffer.by_head else ceiling(size, banks)
        buffer.words = size
        if reader.attention and _is_in_place(reader, value):
            # Each pass writes a little before where it reads, as no word can be read while it is written.
            vectors, step = reader.attention.vectors, reader.attention.turns
            buffer.words += (len(vectors) - 1) * step
            buffer.lead = vectors[::-1].index(value) * step
        if value in self.keeping.per_position or self._is_history(buffer):
            buffer.terms, buffer.words = self.keeping.copies(value, reader.side, size)

    def _is_history(self, buffer: Buffer) -> bool:
        return buffer.memory is Memory.VECTORS and buffer.value in self.keeping.reach

    def _is_reused(self, buffer: Buffer) -> bool:
        """Whether a step leaves it for the tail. Such lie side by side, so the layers can still be a loop."""
        if buffer.value not in self._reused:
            return False
        return len({self.tasks[address].in_tail for address in buffer.accesses}) > 1

    def _place(self, memory: Memory, slots: Slots) -> int:
        """Each of several slots has room of its own, and what other positions read lies after them all."""
        buffers = [buffer for buffer in self.buffers if buffer.memory is memory]
        if not slots.several:
            return self._pack(buffers)
        own = [buffer for buffer in buffers if not buffer.terms]
        shared = [buffer for buffer in buffers if buffer.terms]
        room = self._pack(own)
        for buffer in own:
            buffer.terms = (Term(Counter.SLOT, room),)
        return self._pack(shared, start=slots.count * room)

    def _pack(self, buffers: list[Buffer], start: int = 0) -> int:
        """First fit, in the order of birth. So layers of one shape get the same addresses."""
        loops = [
            range(item.target.address, address + 1)
            for address, item in enumerate(self.lowered.items)
            if isinstance(item, Branch) and item.target and 0 < item.target.address <= address
        ]
        lives = {buffer: self._life(buffer, loops + self.lowered.step_loops) for buffer in buffers}
        alive: list[Buffer] = []
        depth = start
        for buffer in sorted(lives, key=lambda buffer: (lives[buffer].start, -lives[buffer].stop)):
            alive = [other for other in alive if lives[other].stop > lives[buffer].start]
            buffer.base = start
            if (spent := self._spent_input(buffer, lives)) and spent in alive:
                alive.remove(spent)
                buffer.base = spent.base
            else:
                for other in sorted(alive, key=lambda other: other.base):
                    if buffer.base + buffer.words > other.base:
                        buffer.base = max(buffer.base, other.base + other.words)
            alive.append(buffer)
            depth = max(depth, buffer.base + buffer.words)
        return depth

    def _spent_input(self, buffer: Buffer, lives: dict[Buffer, range]) -> Buffer | None:
        """A vector pass reads each group before it writes it, so it can write over what it reads last."""
        birth = lives[buffer].start
        task = self.tasks.get(birth)
        if task is None or self.writes[task].get(buffer.memory) is not buffer or buffer.terms:
            return None
        if task.operation.feed is not Feed.VECTOR or task.operation.swapped:
            return None
        inputs = (read for read in self.reads[task].values() if read in lives and not read.terms)
        return next(
            (read for read in inputs if (lives[read].stop, read.words) == (birth + 1, buffer.words)), None
        )

    def _life(self, buffer: Buffer, loops: list[range]) -> range:
        """It spans every loop that it enters, and every one whose turns hand it on to each other."""
        if self._is_history(buffer) or self._is_reused(buffer):
            return range(len(self.lowered.items))
        first, last = min(buffer.accesses), max(buffer.accesses)
        spanned = [loop for loop in loops if first not in loop and last in loop]
        if buffer.value.variable or buffer.terms:
            around = loops if buffer.value.variable else self.lowered.position_loops
            spanned += [loop for loop in around if first in loop or last in loop]
        return range(
            min([first, *(loop.start for loop in spanned)]), max([last + 1, *(loop.stop for loop in spanned)])
        )
