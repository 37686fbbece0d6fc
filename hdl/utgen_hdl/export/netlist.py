"""A flat netlist in Yosys's JSON form. A bit is a net's number, or one of the constants "0", "1" and "x"."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

Bit = int | str
Cell = dict[str, Any]


class Netlist:
    def __init__(self, path: Path, top: str) -> None:
        self._design = json.loads(path.read_bytes())
        self.top = top
        module = self._design["modules"][top]
        self.cells: dict[str, Cell] = module["cells"]
        self.ports: dict[str, Any] = module["ports"]
        self.wires: dict[str, Any] = module["netnames"]
        nets = [wire["bits"] for wire in self.wires.values()]
        nets += [bits for cell in self.cells.values() for bits in cell["connections"].values()]
        self._last_bit = max(bit for bits in nets for bit in bits if isinstance(bit, int))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._design))

    def census(self) -> dict[str, int]:
        counts = Counter(cell["type"] for cell in self.cells.values() if cell["type"] != "$scopeinfo")
        return dict(sorted(counts.items()))

    def of_type(self, kind: str) -> dict[str, Cell]:
        return {name: cell for name, cell in self.cells.items() if cell["type"] == kind}

    def new_bit(self) -> int:
        self._last_bit += 1
        return self._last_bit

    def add_cell(self, kind: str, inputs: dict[str, Bit], outputs: dict[str, Bit], **parameters: str) -> Cell:
        cell = self.cells[f"$added${len(self.cells)}${self._last_bit}"] = {
            "type": kind,
            "parameters": parameters,
            "attributes": {},
            "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
            "connections": {port: [bit] for port, bit in (inputs | outputs).items()},
        }
        return cell

    def replace_bits(self, replacements: Mapping[Bit, Bit]) -> None:
        nets = [bits for cell in self.cells.values() for bits in cell["connections"].values()]
        for bits in (*nets, *(wire["bits"] for wire in (*self.wires.values(), *self.ports.values()))):
            bits[:] = (replacements.get(bit, bit) for bit in bits)

    def readers(self) -> dict[Bit, list[tuple[Cell | None, str]]]:
        """For each bit, the cells and ports that read it. The design's outputs have the cell None."""
        readers: dict[Bit, list[tuple[Cell | None, str]]] = defaultdict(list)
        for cell in self.cells.values():
            for port, bit in pins(cell, "input"):
                readers[bit].append((cell, port))
        for name, port in self.ports.items():
            for bit in port["bits"] if port["direction"] == "output" else ():
                readers[bit].append((None, name))
        return readers

    def design_names(self) -> dict[Bit, str]:
        """For each bit that has one, the name that the design gave it, where it is made and not passed on."""
        names: dict[Bit, tuple[tuple[bool, int], str]] = {}
        for name, wire in self.wires.items():
            if match := re.fullmatch(r"([a-z][a-z0-9_.]*[a-z0-9_])(\$\d+)?", name):
                rank = ("register" in wire["attributes"], name.count("."))
                for index, bit in enumerate(wire["bits"]):
                    if bit not in names or rank > names[bit][0]:
                        names[bit] = (rank, f"{match[1]}[{index}]" if len(wire["bits"]) > 1 else match[1])
        return {bit: name for bit, (_, name) in names.items()}


def pins(cell: Cell, direction: str) -> Iterator[tuple[str, Bit]]:
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from ((port, bit) for bit in bits)
