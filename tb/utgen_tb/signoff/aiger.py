"""Circuits of AND gates, inverters and one-bit registers that start at 0, and their AIGER files.

A literal is twice a node's number, plus 1 if it is inverted. So 0 is false and 1 is true.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

FALSE, TRUE = 0, 1

Ports = dict[str, list[int]]  # the literals of each port's bits
Copy = Mapping[int, int]  # a circuit's literal for each node of a listing


class Register(NamedTuple):
    names: list[str]
    following: int


class Listing:
    """What an AIGER file of text holds."""

    def __init__(self, text: str) -> None:
        header, *lines = text.partition("\nc\n")[0].splitlines()
        rows = map(str.split, lines)
        inputs, registers, outputs, self.gates = (
            [tuple(map(int, next(rows))) for _ in range(int(count))] for count in header.split()[2:6]
        )
        names = {key: aliases for key, *aliases in rows}

        def ports(kind: str, bits: list[tuple[int, ...]]) -> Ports:
            found = defaultdict(list)
            for index, (literal,) in enumerate(bits):
                found[re.sub(r"\[\d+\]$", "", names[f"{kind}{index}"][0])].append(literal)
            return dict(found)

        self.inputs, self.outputs = ports("i", inputs), ports("o", outputs)
        self.registers = {
            node: Register(names.get(f"l{index}", [""]), following)
            for index, (node, following, *_) in enumerate(registers)
        }


def copied(copy: Copy, literal: int) -> int:
    return copy[literal & ~1] ^ literal & 1


class Circuit:
    """A gate's operands are older than it is, and no two gates have the same ones."""

    def __init__(self) -> None:
        self.following: dict[int, int] = {}  # each register's next value
        self._gates: dict[int, tuple[int, int]] = {}
        self._by_operands: dict[tuple[int, int], int] = {}
        self._newest = 0

    def node(self) -> int:
        """An input, until it is given a `following` value."""
        self._newest += 2
        return self._newest

    def both(self, one: int, other: int) -> int:
        operands = high, low = (one, other) if one > other else (other, one)
        if low in (FALSE, high ^ 1):
            return FALSE
        if low in (TRUE, high):
            return high
        if operands not in self._by_operands:
            self._by_operands[operands] = gate = self.node()
            self._gates[gate] = operands
        return self._by_operands[operands]

    def any(self, literals: Iterable[int]) -> int:
        return reduce(self.both, (literal ^ 1 for literal in literals), TRUE) ^ 1

    def differ(self, one: int, other: int) -> int:
        return self.any([self.both(one, other ^ 1), self.both(one ^ 1, other)])

    def copy(self, listing: Listing, sources: Copy) -> Copy:
        """Add its gates, with `sources` for its inputs and registers."""
        copy = {FALSE: FALSE, **sources}
        for gate, one, other in listing.gates:
            copy[gate] = self.both(copied(copy, one), copied(copy, other))
        return copy

    def file(self, output: int) -> bytes:
        """The binary AIGER file of all that `output` depends on."""
        cone = sorted(self._cone(output))
        inputs = [node for node in cone if node not in self._gates and node not in self.following]
        registers, gates = ([node for node in cone if node in kind] for kind in (self.following, self._gates))
        copy = {node: 2 * index for index, node in enumerate([FALSE, *inputs, *registers, *gates])}
        lines = [f"aig {len(cone)} {len(inputs)} {len(registers)} 1 {len(gates)}"]
        lines += [str(copied(copy, self.following[node])) for node in registers]
        file = bytearray("\n".join([*lines, str(copied(copy, output)), ""]).encode())
        for gate in gates:
            low, high = sorted(copied(copy, node) for node in self._gates[gate])
            for step in (copy[gate] - high, high - low):  # Seven bits to a byte, the lowest first.
                *first, last = [step >> low & 0x7F for low in range(0, step.bit_length() or 1, 7)]
                file += bytes([*(byte | 0x80 for byte in first), last])
        return bytes(file)

    def _cone(self, output: int) -> set[int]:
        found, waiting = {FALSE}, [output]
        while waiting:
            if (node := waiting.pop() & ~1) not in found:
                found.add(node)
                waiting += self._gates.get(node) or [self.following.get(node, FALSE)]
        return found - {FALSE}
