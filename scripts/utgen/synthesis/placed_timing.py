"""An estimate of the paths of an ECP5 netlist that nextpnr has packed, for any places of its cells."""

from collections.abc import Iterator, Mapping
from graphlib import TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from utgen_hdl.export.netlist import Bit, Cell, Netlist, pins

Places = NDArray[np.complex128]
"""Columns are real, and rows imaginary."""

# Inputs that have wires of their own.
WITHIN_A_TILE = ("F1", "FXA", "FXB", "DI")
_DEDICATED = (*WITHIN_A_TILE, "FCI", "WD", "WAD0", "WAD1", "WAD2", "WAD3")

# In nanoseconds, at speed grade 8:
_THROUGH_LUT = {"F": 0.18, "OFX": 0.31, "FCO": 0.35}
_THROUGH = {("FCI", "FCO"): 0.03, ("FCI", "F"): 0.35} | {
    (mux, "OFX"): 0.18 for mux in ("F1", "FXA", "FXB", "M")
}
_FROM_CLOCK = {"TRELLIS_FF": 0.4, "MULT18X18D": 1.3, "DP16KD": 1.0}
_UNREGISTERED_RAM = 4.3
_SETUP = {"TRELLIS_FF": 0.1, "MULT18X18D": 0.6, "DP16KD": 0.3, "TRELLIS_COMB": 0.3, "TRELLIS_RAMW": 0.3}
_A_TILE, _A_WIRE, _SLOW_TILES = 0.062, 0.37, 5

_CONSTANTS = ("$PACKER_GND", "$PACKER_VCC")
_END = 0  # Where every path ends. Yosys gives no net this number.


class PlacedTiming:
    """Each arc is a wire from one of the `drivers` to one of the `readers`, and the way through that."""

    def __init__(self, netlist: Netlist, clusters: Mapping[str, int]) -> None:
        """`drivers` and `readers` are the numbers that `clusters` gives to their cells."""
        cells = {
            name: cell
            for name, cell in netlist.cells.items()
            if cell["type"] in _SETUP and not name.startswith(_CONSTANTS)
        }
        makers = {bit: name for name, cell in cells.items() for _, bit in pins(cell, "output")}
        arcs = [
            (source, target, delay, port not in _DEDICATED, clusters[makers[source]], clusters[name])
            for name, cell in cells.items()
            for port, source in pins(cell, "input")
            if source in makers
            for target, delay in _ways_on(cell, port)
        ]
        columns = map(np.array, zip(*arcs, strict=True))
        self._sources, self._targets, self._delays, self._is_routed, self.drivers, self.readers = columns
        self._launches = np.zeros(max(nets := [*map(int, makers)]) + 1)
        self._launches[nets] = [_from_clock(cells[name]) for name in makers.values()]
        self._levels = self._by_level()

    def longest_through(self, places: Places) -> NDArray[np.float64]:
        """For each arc, the longest path that it is on."""
        spans = places[self.drivers] - places[self.readers]
        tiles = sum(abs(span) + np.minimum(abs(span), _SLOW_TILES) for span in (spans.real, spans.imag))
        delays = self._delays + self._is_routed * (_A_WIRE + _A_TILE * tiles)
        before, after = self._launches.copy(), np.zeros_like(self._launches)
        for arcs in self._levels:
            np.maximum.at(before, self._targets[arcs], before[self._sources[arcs]] + delays[arcs])
        for arcs in reversed(self._levels):
            np.maximum.at(after, self._sources[arcs], after[self._targets[arcs]] + delays[arcs])
        return np.asarray(before[self._sources] + delays + after[self._targets])

    def _by_level(self) -> list[NDArray[np.intp]]:
        """The arcs, each after all that lead to it."""
        nets = TopologicalSorter[int]()
        for source, target in zip(self._sources.tolist(), self._targets.tolist(), strict=True):
            nets.add(target, source)
        nets.prepare()
        levels = []
        while ready := nets.get_ready():
            levels.append(np.flatnonzero(np.isin(self._targets, ready)))
            nets.done(*ready)
        return levels


def _ways_on(cell: Cell, port: str) -> Iterator[tuple[Bit, float]]:
    """The nets that follow from an input, each with its delay."""
    if cell["type"] != "TRELLIS_COMB" or port.startswith("W"):
        yield _END, _SETUP[cell["type"]]
        return
    for output, bit in pins(cell, "output"):
        if port in ("A", "B", "C", "D"):
            yield bit, _THROUGH_LUT[output]
        elif (port, output) in _THROUGH:
            yield bit, _THROUGH[port, output]


def _from_clock(cell: Cell) -> float:
    is_slow = cell["type"] == "DP16KD" and cell["parameters"].get("REGMODE_B") != "OUTREG"
    return _UNREGISTERED_RAM if is_slow else _FROM_CLOCK.get(cell["type"], 0)
