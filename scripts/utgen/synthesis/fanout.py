"""Copies the LUTs and flip-flops that drive too much, which neither Yosys nor nextpnr does.

One address reaches nearly every block RAM of the part, and as a single net it takes longer than any logic.
"""

import re
from copy import deepcopy
from itertools import accumulate, groupby

from utgen_hdl.export.netlist import Cell, Netlist
from utgen_hdl.isa.geometry import ceiling

MOST_LOAD = 48
# A hard block counts as several LUTs, since the next one is that much further away.
_LOADS = {"DP16KD": 6, "MULT18X18D": 4}

Sink = tuple[Cell, str]


def copy_busy_drivers(netlist: Netlist) -> None:
    # LUTs come first, because their copies load the flip-flops.
    _copy(netlist, "LUT4", "Z")
    _copy(netlist, "TRELLIS_FF", "Q")


def _copy(netlist: Netlist, kind: str, output: str) -> None:
    # Yosys names a cell after a signal beside it, so neighbours by name are likely to be placed together.
    rank = {id(netlist.cells[name]): rank for rank, name in enumerate(sorted(netlist.cells, key=_natural))}
    readers = netlist.readers()
    for name, driver in netlist.of_type(kind).items():
        [bit] = driver["connections"][output]
        sinks = sorted(
            ((cell, port) for cell, port in readers[bit] if cell), key=lambda sink: rank[id(sink[0])]
        )
        for index, group in enumerate(_even_groups(sinks)[1:], start=1):
            copy = netlist.cells[f"{name}_COPY_{index}"] = deepcopy(driver)
            [fresh] = copy["connections"][output] = [netlist.new_bit()]
            for cell, port in group:
                cell["connections"][port] = [
                    fresh if old == bit else old for old in cell["connections"][port]
                ]


def _even_groups(sinks: list[Sink]) -> list[list[Sink]]:
    loads = list(accumulate((_LOADS.get(cell["type"], 1) for cell, _ in sinks), initial=0))
    count = ceiling(loads[-1], MOST_LOAD)
    groups = groupby(zip(loads, sinks, strict=False), lambda pair: pair[0] * count // loads[-1])
    return [[sink for _, sink in group] for _, group in groups]


def _natural(name: str) -> list[str]:
    return [part.zfill(8) for part in re.split(r"(\d+)", name)]
