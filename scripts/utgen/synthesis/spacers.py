"""Idle LUTs that keep an ECP5's busiest logic apart while it is placed.

nextpnr fills tiles without regard to their pins, and a tile of wide multiplexers has more than can be routed.
"""

from utgen_hdl.export.netlist import Bit, Cell, Netlist, pins

_MARK = "spacer"
_SPACERS = {"LUT4": 0.75, "TRELLIS_DPR16X4": 3}  # for each cell whose inputs are all in use


def add_spacers(netlist: Netlist) -> None:
    """Each reads the shortest net of its cell, and so lies near it."""
    readers, owed = netlist.readers(), 0.0
    for cell in [*netlist.cells.values()]:
        if cell["type"] in _SPACERS and (nets := _busy_inputs(cell)):
            count, owed = divmod(owed + _SPACERS[cell["type"]], 1)
            for net in sorted(nets, key=lambda net: len(readers[net]))[: int(count)]:
                spacer = netlist.add_cell("LUT4", {"A": net}, {"Z": netlist.new_bit()}, INIT="10" * 8)
                spacer["attributes"][_MARK] = "1"


def remove_spacers(placed: Netlist) -> None:
    for name in [name for name, cell in placed.cells.items() if _MARK in cell["attributes"]]:
        del placed.cells[name]


def _busy_inputs(cell: Cell) -> list[Bit]:
    nets = [net for _, net in pins(cell, "input")]
    return nets if all(isinstance(net, int) for net in nets) else []
