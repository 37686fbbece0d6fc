"""The cells of a placed ECP5 netlist in their slices, and where else they may go."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from utgen.synthesis.floorplan import tiles
from utgen.synthesis.placed_timing import WITHIN_A_TILE
from utgen_hdl.export.netlist import Cell, Netlist, pins

_PLACE = "NEXTPNR_BEL"
_BEL = re.compile(r"X(\d+)/Y(\d+)/(?:SLICE(.)\.)?(\D*)(.*)")


class _Bel(NamedTuple):
    """Such as the "K", which is a LUT, or the "FF" in half 1 of slice "A"."""

    letter: str
    kind: str
    half: str


@dataclass(eq=False)
class Cluster:
    """Cells that must stay together in a tile, each with its bel."""

    place: complex = 0
    cells: list[Cell] = field(default_factory=list)
    bels: list[_Bel] = field(default_factory=list)

    def add(self, cell: Cell) -> None:
        [(column, row, *bel)] = _BEL.findall(cell["attributes"][_PLACE])
        self.place = complex(int(column), int(row))
        self.cells.append(cell)
        self.bels.append(_Bel(*bel))

    def write(self) -> None:
        tile = f"X{self.place.real:.0f}/Y{self.place.imag:.0f}"
        for cell, bel in zip(self.cells, self.bels, strict=True):
            cell["attributes"][_PLACE] = f"{tile}/SLICE{bel.letter}.{bel.kind}{bel.half}"

    @property
    def is_movable(self) -> bool:
        """Carry chains, LUT RAMs and hard blocks stay."""
        kinds = {cell["parameters"].get("MODE", cell["type"]) for cell in self.cells}
        return kinds <= {"TRELLIS_COMB", "TRELLIS_FF"}

    def arrangements(self) -> Iterator[list[_Bel]]:
        """The wires between slices differ, so a cluster that spans several keeps its own."""
        yield self.bels
        if len({bel.letter for bel in self.bels}) == 1:
            halves = "01" if len({bel.half for bel in self.bels}) == 1 else [""]
            for letter in "ABCD":
                yield from (
                    [_Bel(letter, bel.kind, half or bel.half) for bel in self.bels] for half in halves
                )

    def claims(self, bels: list[_Bel]) -> Iterator[tuple[object, object]]:
        """Each thing in the tile that it would use, and for what. Two claims to one thing must agree."""
        for cell, bel in zip(self.cells, bels, strict=True):
            nets, parameters = cell["connections"], cell["parameters"]
            yield bel, self
            if nets.get("M"):
                yield bel._replace(kind="M"), self
            if cell["type"] == "TRELLIS_FF":
                yield ("enable", bel.letter), (nets.get("CE"), parameters.get("CEMUX"))
                yield "controls", (nets["CLK"], nets.get("LSR"), parameters.get("LSRMUX"))
            if cell["type"] == "TRELLIS_RAMW":
                yield "controls", self


def find_clusters(placed: Netlist) -> tuple[list[Cluster], dict[str, int]]:
    """And the number of each cell's."""
    cells = [*placed.cells.values()]
    makers = {bit: index for index, cell in enumerate(cells) for _, bit in pins(cell, "output")}
    joints = [
        (index, makers[bit])
        for index, cell in enumerate(cells)
        for port, bit in pins(cell, "input")
        if port in WITHIN_A_TILE and bit in makers
    ]
    ends = np.array(joints, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(joints)), ends), shape=(len(cells), len(cells)))
    count, numbers = sparse.csgraph.connected_components(graph, directed=False)
    clusters = [Cluster() for _ in range(count)]
    for cell, number in zip(cells, numbers, strict=True):
        clusters[number].add(cell)
    return clusters, dict(zip(placed.cells, numbers.tolist(), strict=True))


class Floor:
    """The clusters in each tile of logic."""

    def __init__(self, clusters: Iterable[Cluster], part: str) -> None:
        self._places = np.array([place for place, tile in tiles(part) if tile["type"] == "PLC2"])
        self._tenants = defaultdict[complex, list[Cluster]](list)
        for cluster in clusters:
            self._tenants[cluster.place].append(cluster)

    def move(self, wishes: Mapping[Cluster, complex]) -> None:
        """All leave at once, so that they can swap. Then each takes the nearest room, in their order."""
        for cluster in wishes:
            self._tenants[cluster.place].remove(cluster)
        for cluster, wish in wishes.items():
            nearest = self._places[np.argsort(abs(self._places - wish), kind="stable")].tolist()
            rooms = ((place, bels) for place in nearest for bels in self._rooms(cluster, place))
            cluster.place, cluster.bels = next(rooms)
            self._tenants[cluster.place].append(cluster)

    def _rooms(self, cluster: Cluster, place: complex) -> Iterator[list[_Bel]]:
        taken = dict(claim for tenant in self._tenants[place] for claim in tenant.claims(tenant.bels))
        for bels in cluster.arrangements():
            if all(taken.get(thing, use) == use for thing, use in cluster.claims(bels)):
                yield bels
