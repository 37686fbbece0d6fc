"""Pulls the slowest paths of an ECP5 placement straight. nextpnr leaves a few that cross the part and return.

Each wire becomes a spring, which stiffens for as long as it is on a slow path, and each cell is held to its
old place by a weak one. Whatever they move then takes the nearest room that is free.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from utgen.synthesis.placed_timing import PlacedTiming, Places
from utgen.synthesis.slices import Floor, find_clusters
from utgen_hdl.export.netlist import Netlist

_ROUNDS, _PULLS = 13, 20
_NEARLY = 0.3  # A path that is so many nanoseconds short of the longest stiffens e times less.
_STIFFENING, _SLACK_SPRING = 0.5, 0.02  # against the spring that holds a cell
_LEAST_MOVE = 2  # tiles


def tighten(placed: Netlist, part: str) -> None:
    """`placed` is as nextpnr writes it, and gets the best of several rounds."""
    clusters, numbers = find_clusters(placed)
    timing, floor = PlacedTiming(placed, numbers), Floor(clusters, part)
    is_movable = np.array([cluster.is_movable for cluster in clusters])
    places = np.array([cluster.place for cluster in clusters])
    shortest = timing.longest_through(places).max()
    for _ in range(_ROUNDS):
        wanted, urgency = _pull(timing, places, is_movable)
        movers = np.flatnonzero(abs(wanted - places) > _LEAST_MOVE)
        floor.move({clusters[number]: wanted[number] for number in movers[np.argsort(-urgency[movers])]})
        places = np.array([cluster.place for cluster in clusters])
        if (longest := timing.longest_through(places).max()) < shortest:
            shortest = longest
            for number in np.flatnonzero(is_movable):
                clusters[number].write()


def _pull(timing: PlacedTiming, places: Places, is_movable: NDArray[np.bool_]) -> tuple[Places, NDArray]:
    """Where the springs come to rest, and how stiff each cluster's are."""
    wanted, stiffness = places.copy(), np.zeros(len(timing.drivers))
    for _ in range(_PULLS):
        paths = timing.longest_through(wanted)
        stiffness += _STIFFENING * np.exp((paths - paths.max()) / _NEARLY)
        taut = stiffness > _SLACK_SPRING
        ends = timing.drivers[taut], timing.readers[taut]
        graph = sparse.csr_array((stiffness[taut], ends), shape=(len(places), len(places)))
        springs = sparse.csgraph.laplacian(graph + graph.T).tocsr()
        free = np.flatnonzero(is_movable & (springs.diagonal() > 0))
        held = springs[free][:, free] + sparse.eye_array(len(free))
        wanted[free] = places[free] - sparse.linalg.spsolve(held.tocsc(), springs[free] @ places)
    return wanted, springs.diagonal()
