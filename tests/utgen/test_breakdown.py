"""Area by module and the deepest paths, on a netlist that is small enough to count by hand."""

import json

from utgen.synthesis.breakdown import Area, Breakdown, LogicPath
from utgen.synthesis.targets import TARGETS
from utgen_hdl.export.netlist import Netlist

CELLS = [  # type, inputs, output
    ("FDRE", [1], 2),
    ("LUT2", [1, 2], 3),
    ("CARRY4", [3], 4),
    ("LUT6", [4, 3], 5),
    ("MUXF7", [5], 6),
    ("LUT3", [6], 7),
    ("FDRE", [7], 8),
    ("SRL16E", [8], 9),
    ("LUT2", [9], 10),
    ("FDRE", [10], 11),
]
REGISTERS = {
    "host.taken": 2,
    "engine.datapath.vector_stage.table_1.upper": 8,
    "master01.late": 9,
    "master02.last": 11,
}


def test_logic_is_counted_with_the_register_that_it_leads_to(tmp_path):
    cells = {
        f"$cell{output}": {
            "type": kind,
            "port_directions": {"I": "input", "O": "output"},
            "connections": {"I": inputs, "O": [output]},
        }
        for kind, inputs, output in CELLS
    }
    wires = {name: {"bits": [bit], "attributes": {}} for name, bit in REGISTERS.items()}
    path = tmp_path / "netlist.json"
    path.write_text(json.dumps({"modules": {"top": {"cells": cells, "ports": {}, "netnames": wires}}}))
    breakdown = Breakdown(Netlist(path, "top"), TARGETS["xilinx"])

    areas = {"vector_stage": Area(3, 1, 0, 0), "master": Area(2, 1, 0, 0), "host": Area(0, 1, 0, 0)}
    assert breakdown.modules() == areas
    assert breakdown.deepest_paths()[:2] == [
        LogicPath(3, "host.taken", "engine.datapath.vector_stage.table_1.upper"),
        LogicPath(1, "master01.late", "master02.last"),
    ]
