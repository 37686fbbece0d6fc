"""Where a flat netlist's cells belong, and where its logic is deepest."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter

from utgen.synthesis.targets import Target, weight_of
from utgen_hdl.export.netlist import Bit, Netlist, pins

_DEEPEST_PATHS = 8
_PARENTS = {"engine", "datapath", "streamer", "controller"}  # These only wire other modules together.


@dataclass(frozen=True)
class Area:
    luts: int
    flip_flops: int
    dsps: int
    block_rams: int


@dataclass(frozen=True)
class LogicPath:
    """From one register, RAM, DSP or port to another. A carry chain is not counted among the `luts`."""

    luts: int
    start: str
    end: str


class Breakdown:
    """Synthesis merges the modules, so logic is counted with a register that it leads to."""

    def __init__(self, netlist: Netlist, target: Target) -> None:
        self._target, self._names = target, netlist.design_names()
        self._cells = {name: cell for name, cell in netlist.cells.items() if cell["type"] != "$scopeinfo"}
        self._logic = {name for name, cell in self._cells.items() if target.is_logic(cell["type"])}
        self._drivers = {bit: name for name, cell in self._cells.items() for _, bit in pins(cell, "output")}

    def modules(self) -> dict[str, Area]:
        """The largest first."""
        owners = {name: _module(self._label(name)) for name in self._cells if name not in self._logic}
        for name in list(owners):
            waiting = self._feeders(name)
            while waiting:
                if (feeder := waiting.pop()) not in owners:
                    owners[feeder] = owners[name]
                    waiting += self._feeders(feeder)
        cells: dict[str, Counter[str]] = defaultdict(Counter)
        for name, cell in self._cells.items():
            cells[owners.get(name, "ports")][cell["type"]] += 1
        target = self._target
        resources = target.luts, target.flip_flops, target.dsps, target.block_rams
        areas = {
            module: Area(*(weight_of(census, kinds) for kinds in resources))
            for module, census in cells.items()
        }
        return dict(sorted(areas.items(), key=lambda item: -item[1].luts))

    def deepest_paths(self) -> list[LogicPath]:
        """That of each module, for those that have the deepest."""
        arrivals: dict[str, tuple[int, str]] = {}

        def latest(name: str) -> tuple[int, str]:
            return max((self._arrival(bit, arrivals) for bit in self._inputs(name)), default=(0, ""))

        for name in TopologicalSorter({name: self._feeders(name) for name in self._logic}).static_order():
            luts, start = latest(name)
            arrivals[name] = luts + weight_of({self._cells[name]["type"]: 1}, self._target.luts), start
        paths = [LogicPath(*latest(name), self._label(name)) for name in self._cells.keys() - self._logic]
        paths.sort(key=lambda path: (path.luts, path.end))
        deepest = {_module(path.end): path for path in paths}
        return sorted(deepest.values(), key=lambda path: (-path.luts, path.end))[:_DEEPEST_PATHS]

    def _arrival(self, bit: Bit, arrivals: dict[str, tuple[int, str]]) -> tuple[int, str]:
        driver = self._drivers.get(bit)
        if driver in arrivals:
            return arrivals[driver]
        return 0, self._label(driver) if driver else self._names.get(bit, "")

    def _inputs(self, name: str) -> list[Bit]:
        return [bit for _, bit in pins(self._cells[name], "input")]

    def _feeders(self, name: str) -> list[str]:
        return [driver for bit in self._inputs(name) if (driver := self._drivers.get(bit, "")) in self._logic]

    def _label(self, name: str) -> str:
        """A RAM or a DSP keeps its module's path in its own name, and a flip-flop has its register's."""
        if path := re.match(r"(?:\$flatten\\)?((?:\\?[a-z][a-z0-9_]*\.)+)(ram_words|\$mul)", name):
            return path[1].replace("\\", "") + path[2].lstrip("$")
        named = (self._names[bit] for _, bit in pins(self._cells[name], "output") if bit in self._names)
        return next(named, "unnamed")


def _module(label: str) -> str:
    """Those that differ only in a number, as the masters do, count as one."""
    *path, _ = label.split(".")
    own = [part for part in path if part not in _PARENTS] or path[-1:] or ["ports"]
    return re.sub(r"_?\d+$", "", own[0])
