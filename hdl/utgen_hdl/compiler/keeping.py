"""Finds the activations that must be kept for more than one position at a time."""

from utgen_golden.ir.fused import Fused
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Value
from utgen_hdl.compiler.emitter import Lowered
from utgen_hdl.config import ONE_SLOT, Slots
from utgen_hdl.isa.addresses import Counter, Term


class Keeping:
    """`per_position` outlive a loop over the source. The decoder's convolutions `reach` back."""

    def __init__(self, lowered: Lowered, slots: Slots = ONE_SLOT) -> None:
        tasks, self._slots = lowered.tasks, slots
        self.per_position: set[Value] = set()
        for loop in lowered.position_loops:
            made: set[tuple[Value, bool]] = set()
            for task in (tasks[address] for address in loop if address in tasks):
                self.per_position |= {value for value in task.vectors if (value, task.in_tail) not in made}
                made.add((task.target, task.in_tail))
        self.reach: dict[Value, int] = {}
        for task in tasks.values():
            if task.side.causal and task.operation.tap and (source := task.operation.source) in task.vectors:
                self.reach[source] = max(self.reach.get(source, 0), -task.operation.tap)

    def __contains__(self, value: Value) -> bool:
        return value in self.per_position or value in self.reach

    def copies(self, value: Value, side: Side[Fused], size: int) -> tuple[tuple[Term, ...], int]:
        """What picks the copy of a value that takes `size` words, and the words of them all."""
        if value in self.per_position:
            return (Term(Counter.POSITION, size),), side.max_length * size
        if value not in self.reach:
            return (), size
        # For each step, a ring of recent positions. Every slot writes its own before any reads.
        ring = 1 << (self.reach[value] + self._slots.count - 1).bit_length()
        terms = [Term(Counter.POSITION, size, ring)]
        words = ring * size
        if any(operation.target is value for operation in side.step):
            terms.insert(0, Term(Counter.STEP, words))
            words *= side.max_steps
        if self._slots.requests > 1:
            terms.insert(0, Term(Counter.REQUEST, words))
            words *= self._slots.requests
        return tuple(terms), words


def tapped(terms: tuple[Term, ...], tap: int) -> tuple[Term, ...]:
    return tuple(term._replace(tap=tap) if term.counter is Counter.POSITION else term for term in terms)
