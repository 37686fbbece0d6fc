"""The mending of a placement, on netlists as nextpnr writes them."""

import json

from utgen.synthesis.spacers import add_spacers, remove_spacers
from utgen.synthesis.tightening import tighten
from utgen_hdl.export.netlist import Netlist


def cell(kind, bel, inputs, outputs, **parameters):
    return {
        "type": f"TRELLIS_{kind}",
        "parameters": parameters,
        "attributes": {"NEXTPNR_BEL": bel},
        "port_directions": dict.fromkeys(inputs, "input") | dict.fromkeys(outputs, "output"),
        "connections": {port: [bit] for port, bit in (inputs | outputs).items()},
    }


def netlist_of(folder, cells):
    module = {"cells": cells, "ports": {}, "netnames": {}}
    (folder / "placed.json").write_text(json.dumps({"modules": {"top": module}}))
    return Netlist(folder / "placed.json", "top")


def tightened(folder, cells):
    netlist = netlist_of(folder, cells)
    tighten(netlist, "LFE5U-45F")
    return {name: found["attributes"]["NEXTPNR_BEL"] for name, found in netlist.cells.items()}


def detour(reset):
    """From a carry cell's flip-flop, to the far side of the part, and back."""
    return {
        "carry": cell("COMB", "X20/Y15/SLICEA.K0", {"A": 6}, {"F": 3}, MODE="CCU2"),
        "start": cell("FF", "X20/Y15/SLICEA.FF0", {"CLK": 2, "DI": 3}, {"Q": 4}),
        "far": cell("COMB", "X70/Y60/SLICEA.K0", {"A": 4}, {"F": 5}),
        "middle": cell("FF", "X70/Y60/SLICEA.FF0", {"CLK": 2, "DI": 5} | reset, {"Q": 7}),
        "back": cell("COMB", "X70/Y60/SLICEB.K0", {"A": 7}, {"F": 6}),
        "idle": cell("COMB", "X50/Y30/SLICEA.K0", {}, {"F": 8}),
    }


def tile(bel):
    column, row, _ = bel.split("/")
    return complex(int(column[1:]), int(row[1:]))


def test_a_detour_is_pulled_in_and_nothing_else_moves(tmp_path):
    bels = tightened(tmp_path, cells := detour({}))
    assert all(abs(tile(bels[name]) - tile(bels["start"])) < 5 for name in ("far", "middle", "back"))
    assert bels["far"].replace(".K", ".FF") == bels["middle"]
    assert len(set(bels.values())) == len(bels)
    assert all(bels[name] == cells[name]["attributes"]["NEXTPNR_BEL"] for name in ("carry", "start", "idle"))


def test_flip_flops_with_different_resets_do_not_share_a_tile(tmp_path):
    near = [(column, row) for column in range(15, 26) for row in range(12, 21)]
    others = {
        f"{x} {y}": cell("FF", f"X{x}/Y{y}/SLICED.FF1", {"CLK": 2}, {"Q": 100 * x + y}) for x, y in near
    }
    for reset, is_among_them in (({}, True), ({"LSR": 9}, False)):
        place = tile(tightened(tmp_path, detour(reset) | others)["middle"])
        assert ((place.real, place.imag) in near) == is_among_them


def test_spacers_read_the_short_nets_of_full_luts_and_leave_no_trace(tmp_path):
    def lut(number, last):
        inputs = {"A": 2, "B": 10 + number, "C": 3, "D": last}
        return cell("", "", inputs, {"Z": 30 + number}) | {"type": "LUT4"}

    cells = {str(number): lut(number, 4 if number < 4 else "0") for number in range(8)}
    netlist = netlist_of(tmp_path, cells)
    add_spacers(netlist)
    added = [found["connections"]["A"] for name, found in netlist.cells.items() if name not in cells]
    assert added == [[11], [12], [13]]
    remove_spacers(netlist)
    assert netlist.cells == cells
