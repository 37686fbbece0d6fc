"""Turns layers that differ only in their addresses into loops, so that logic does not grow with depth.

Where layers alternate in a pattern, a turn of the loop is one period of it.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import sub
from typing import NamedTuple

from utgen_hdl.isa.addresses import Counter, Term
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control, Instruction, Work

LONGEST_PERIOD = 8  # layers


class _Layer(NamedTuple):
    span: range
    form: int  # the same for layers that differ only in their bases
    bases: tuple[int, ...]


Turn = tuple[_Layer, ...]
Loop = list[Turn]


def roll_layers(instructions: Sequence[Instruction], layers: Sequence[range]) -> list[Instruction]:
    loops = {loop[0][0].span.start: loop for loop in _best_loops(_described(instructions, layers))}
    rolled: list[Instruction] = []
    moved: dict[int, int] = {}
    address = 0
    while address < len(instructions):
        turns = list(map(_span, loops[address])) if address in loops else [range(address, address + 1)]
        for addresses in zip(*turns, strict=True):
            moved[addresses[0]] = len(rolled)
            rolled.append(_in_loop([instructions[each] for each in addresses]))
        if len(turns) > 1:
            rolled.append(Control(Action.NEXT_LAYER, Condition.MORE_LAYERS, True, address, len(turns) - 1))
        address = turns[-1].stop
    return [
        replace(item, target=moved[item.target]) if isinstance(item, Control) and item.target else item
        for item in rolled
    ]


def _described(instructions: Sequence[Instruction], spans: Sequence[range]) -> list[_Layer]:
    forms: list[list[Instruction]] = []
    layers = []
    for span in spans:
        own = instructions[span.start : span.stop]
        if (form := [_form(instruction, span.start) for instruction in own]) not in forms:
            forms.append(form)
        work = [each for each in own if isinstance(each, Work)]
        bases = tuple(each.addresses[port].base for each in work for port in sorted(each.addresses))
        layers.append(_Layer(span, forms.index(form), bases))
    return layers


def _best_loops(layers: list[_Layer]) -> list[Loop]:
    """Loops do not nest. So each period is tried from each start, with loops of single layers around it."""
    singles = _runs(layers, 1)
    plans = [_without_overlap(singles)]
    for period in range(2, LONGEST_PERIOD + 1):
        for start in range(period):
            plans.append(_without_overlap(_runs(layers[start:], period) + singles))
    return max(plans, key=lambda loops: sum((len(loop) - 1) * len(_span(loop[0])) - 1 for loop in loops))


def _runs(layers: list[_Layer], period: int) -> list[Loop]:
    """Two or more turns in a row, each the same strides on from the one before. The longest come first."""
    turns = [tuple(layers[first : first + period]) for first in range(0, len(layers) - period + 1, period)]
    by_strides = groupby(pairwise(turns), lambda pair: _strides(*pair))
    runs = [list(pairs) for strides, pairs in by_strides if strides is not None]
    return [[pairs[0][0], *(turn for _, turn in pairs)] for pairs in sorted(runs, key=len, reverse=True)]


def _without_overlap(runs: list[Loop]) -> list[Loop]:
    """Each keeps the turns that those before it have left."""
    taken: set[range] = set()
    loops = []
    for run in runs:
        for is_free, turns in groupby(run, lambda turn: taken.isdisjoint(layer.span for layer in turn)):
            if is_free and len(loop := list(turns)) > 1:
                loops.append(loop)
                taken.update(layer.span for turn in loop for layer in turn)
    return loops


def _strides(turn: Turn, following: Turn) -> list[int] | None:
    """How far on each address is in the following turn, if nothing else differs."""
    pairs = list(zip(turn, following, strict=True))
    if any(one.span.stop != other.span.start for one, other in pairwise(turn + following)):
        return None
    if any(one.form != other.form for one, other in pairs):
        return None
    return [stride for one, other in pairs for stride in map(sub, other.bases, one.bases)]


def _span(turn: Turn) -> range:
    return range(turn[0].span.start, turn[-1].span.stop)


def _form(instruction: Instruction, start: int) -> Instruction:
    """All but where it is. Every layer of a loop may as well publish what the last one does."""
    if isinstance(instruction, Control):
        return replace(instruction, target=instruction.target and instruction.target - start)
    addresses = {port: replace(address, base=0) for port, address in instruction.addresses.items()}
    return replace(instruction, addresses=addresses, region=None)


def _in_loop(turns: list[Instruction]) -> Instruction:
    first = turns[0]
    if isinstance(first, Control) or len(turns) == 1:
        return first
    work = [turn for turn in turns if isinstance(turn, Work)]
    addresses = {
        port: replace(address, terms=(Term(Counter.LAYER, stride), *address.terms))
        if (stride := work[1].addresses[port].base - address.base)
        else address
        for port, address in first.addresses.items()
    }
    labels = tuple(label for turn in work for label in turn.note.labels)
    return replace(
        first, addresses=addresses, region=work[-1].region, note=replace(first.note, labels=labels)
    )
