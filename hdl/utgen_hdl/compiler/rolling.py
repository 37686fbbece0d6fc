"""Turns layers that differ only in their addresses into one loop, so that logic does not grow with depth."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from utgen_hdl.isa.addresses import Counter, Port, Term
from utgen_hdl.isa.codes import Action, Condition
from utgen_hdl.isa.instructions import Control, Instruction, Work

Distances = list[dict[Port, int]]
"""For each instruction of a layer, how far on its addresses are in the next."""


def roll_layers(instructions: Sequence[Instruction], layers: Sequence[range]) -> list[Instruction]:
    loops = {run[0].start: (run, strides) for run, strides in _runs(instructions, layers)}
    rolled: list[Instruction] = []
    moved: dict[int, int] = {}
    address = 0
    while address < len(instructions):
        run, strides = loops.get(address, ([range(address, address + 1)], [{}]))
        for offset, by_port in enumerate(strides):
            moved[address + offset] = len(rolled)
            rolled.append(_in_loop([instructions[layer[offset]] for layer in run], by_port))
        if len(run) > 1:
            rolled.append(Control(Action.NEXT_LAYER, Condition.MORE_LAYERS, True, address, len(run) - 1))
        address = run[-1].stop
    return [
        replace(item, target=moved[item.target]) if isinstance(item, Control) and item.target else item
        for item in rolled
    ]


def _runs(
    instructions: Sequence[Instruction], layers: Sequence[range]
) -> Iterator[tuple[list[range], Distances]]:
    """Two or more layers in a row, each the same strides on from the one before. Long runs choose first."""
    by_strides = groupby(pairwise(layers), lambda pair: _strides(instructions, *pair))
    runs = [(_layers_in(list(pairs)), strides) for strides, pairs in by_strides if strides is not None]
    taken: set[range] = set()
    for run, strides in sorted(runs, key=lambda candidate: -len(candidate[0])):
        if len(free := [layer for layer in run if layer not in taken]) > 1:
            taken.update(free)
            yield free, strides


def _layers_in(pairs: list[tuple[range, range]]) -> list[range]:
    return [pairs[0][0], *(following for _, following in pairs)]


def _strides(instructions: Sequence[Instruction], layer: range, following: range) -> Distances | None:
    if following.start != layer.stop or len(following) != len(layer):
        return None
    pairs = [(instructions[one], instructions[other]) for one, other in zip(layer, following, strict=True)]
    if any(_form(one, layer.start) != _form(other, following.start) for one, other in pairs):
        return None
    return [
        {port: other.addresses[port].base - address.base for port, address in one.addresses.items()}
        if isinstance(one, Work) and isinstance(other, Work)
        else {}
        for one, other in pairs
    ]


def _form(instruction: Instruction, start: int) -> Instruction:
    """All but where it is. Every layer of a loop may as well publish what the last one does."""
    if isinstance(instruction, Control):
        return replace(instruction, target=instruction.target and instruction.target - start)
    addresses = {port: replace(address, base=0) for port, address in instruction.addresses.items()}
    return replace(instruction, addresses=addresses, region=None)


def _in_loop(turns: list[Instruction], strides: dict[Port, int]) -> Instruction:
    first = turns[0]
    if isinstance(first, Control):
        return first
    addresses = {
        port: replace(address, terms=(Term(Counter.LAYER, strides[port]), *address.terms))
        if strides.get(port)
        else address
        for port, address in first.addresses.items()
    }
    work = [turn for turn in turns if isinstance(turn, Work)]
    labels = tuple(label for turn in work for label in turn.note.labels)
    return replace(
        first, addresses=addresses, region=work[-1].region, note=replace(first.note, labels=labels)
    )
