"""A core's logic in the cells of a Liberty file: its area from Yosys, its delays and energies from OpenSTA.

The RAMs are cut out, and their pins become ports that are named by their paths. Wires cost nothing.
"""

import json
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from utgen.synthesis.mapping import LOG_FILE, NETLIST_FILE, run_yosys, sources_in
from utgen.synthesis.routing import Timing
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import stage
from utgen_hdl.export.netlist import Netlist, pins
from utgen_tb.tools import toolchain

LIBRARY_FILE = "cells.lib"
VERILOG_FILE = "netlist.verilog"  # Not `.v`, which would pass for a source.
STA_LOG_FILE = "sta.log"
NO_OPENSTA = "The clock and the energy need OpenSTA's `sta` on PATH. Install it with `apt install opensta`."

_PERIOD_NS = 100  # Any clock that the logic meets will do.
_MAP_AND_BUFFER = "+strash;&get,-n;&dch;&nf;&put;topo;buffer,-p;upsize;dnsize"

# Debian's OpenSTA takes no activity for a single pin. So it prices every cell at rest and in full swing.
_ANALYSIS = """
read_liberty {library}
read_verilog {verilog}
link_design {top}
set_cmd_units -time ns
create_clock -name clk -period {period} clk
set_input_delay 0 -clock clk [lsearch -all -inline -not -exact [all_inputs] [get_ports clk]]
set_output_delay 0 -clock clk [all_outputs]
report_checks -digits 3
puts "Version [sta::version]"
foreach activity {{0 1}} {{
  set_power_activity -global -activity $activity
  set file [open power_$activity.txt w]
  foreach cell [get_cells *] {{
    puts $file "[get_full_name $cell] [sta::instance_power $cell [sta::cmd_corner]]"
  }}
  close $file
}}
"""


@dataclass(frozen=True)
class Logic:
    """`area` is in the library's unit. `rams` has the width of each pin of each RAM, by its path."""

    netlist: Netlist
    area: float
    flip_flops: int
    rams: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Prices:
    """In joules. A cycle costs what the flip-flops' clock pins take, and what leaks at the fastest clock."""

    cycle: float
    change: dict[str, float]  # of each cell's output, by `CELL.PIN`


def read_library(path: PathLike) -> bytes:
    try:
        text = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give a Liberty file.") from None
    if not re.search(rb"\bff\s*\(", text) or not _inverter(text):
        raise InputError(f"{path} has no flip-flop or no inverter. Give a Liberty file of standard cells.")
    return text


def _inverter(library: bytes) -> str | None:
    for cell in re.split(rb"\bcell\s*\(", library)[1:]:
        functions = b"".join(re.findall(rb'\bfunction\s*:\s*"([^"]*)"', cell))
        name = re.match(rb'[\s"]*(\w+)', cell)
        if name and re.fullmatch(rb"[( ]*(![( ]*\w+|\w+')[) ]*", functions) and b"three_state" not in cell:
            return name[1].decode()
    return None


def map_to_library(folder: Path, top: str) -> Logic:
    """From the Verilog and the library that lie in `folder`. The netlist and the log are left there."""
    library = f"-liberty {LIBRARY_FILE}"
    # ABC buffers a flip-flop's loads only if it is told of a cell that drives them.
    inverter = _inverter((folder / LIBRARY_FILE).read_bytes())
    (folder / "drivers.txt").write_text(f"set_driving_cell {inverter}\nset_load 0\n")
    rams = [Path(name).stem for name in sources_in(folder) if b" ram_words " in (folder / name).read_bytes()]
    commands = [
        f"read_liberty -lib {LIBRARY_FILE}; read_verilog {' '.join(sources_in(folder))}",
        *(f"blackbox {module}" for module in rams),
        f"hierarchy -check -top {top}; proc",
        # Cells have no initial values. But without this one, Yosys would take built-in weights for lost.
        "setattr -unset init w:* w:overwritten %d",
        "setattr -set register 1 t:$dff %co:+[Q] w:* %i; flatten -noscopeinfo",
        "expose -evert t:* t:$* %d; delete -output o:*.clk",
        f"synth -top {top} -noabc; dfflibmap {library}; tee -q -o flip_flops.json stat -json",
        f"abc {library} -constr drivers.txt -script {_MAP_AND_BUFFER}",
        "setundef -zero; opt_clean; check -assert; rename -hide c:*; rename -enumerate -pattern cell_% c:*",
        f"tee -q -o area.json stat -json {library}; json -o {NETLIST_FILE} {top}",
        f"splitnets; opt_clean -purge; write_verilog -noattr -noexpr -simple-lhs {VERILOG_FILE}",
    ]
    log = run_yosys(folder, "Synthesizing for standard cells", commands)
    (folder / LOG_FILE).write_text(log, encoding="utf-8")
    netlist = Netlist(folder / NETLIST_FILE, top)
    pins_of_rams: dict[str, dict[str, int]] = defaultdict(dict)
    for name, port in netlist.ports.items():
        if "." in name:
            path, pin = name.rsplit(".", 1)
            pins_of_rams[path][pin] = len(port["bits"])
    area = json.loads((folder / "area.json").read_bytes())["design"].get("area", 0.0)
    # Before the logic is mapped, the library's only cells are flip-flops. Mapping may find some of them idle.
    kinds = json.loads((folder / "flip_flops.json").read_bytes())["design"]["num_cells_by_type"]
    flip_flops = sum(count for kind, count in netlist.census().items() if kind in kinds)
    return Logic(netlist, area, flip_flops, dict(pins_of_rams))


def find_opensta() -> str | None:
    return shutil.which("sta")


def analyse(folder: Path, netlist: Netlist, opensta: str) -> tuple[Timing, Prices]:
    script = _ANALYSIS.format(library=LIBRARY_FILE, verilog=VERILOG_FILE, top=netlist.top, period=_PERIOD_NS)
    (folder / "analysis.tcl").write_text(script)
    with stage("Timing with OpenSTA"):
        log = toolchain.check([opensta, "-no_init", "-no_splash", "-exit", "analysis.tcl"], folder)
    (folder / STA_LOG_FILE).write_text(log, encoding="utf-8")
    path = re.search(r"Startpoint: (\S+).*?Endpoint: (\S+).*?(\S+) +slack", log, re.DOTALL)
    if path is None or re.search("^Error", log, re.MULTILINE):  # It exits with 0 even so.
        raise toolchain.ToolFailure("sta", log)
    period = _PERIOD_NS - float(path[3])
    names = netlist.design_names()

    def signal(point: str) -> str:
        outputs = pins(netlist.cells[point], "output") if point in netlist.cells else ()
        return next((names[bit] for _, bit in outputs if bit in names), point)

    timing = Timing(round(1000 / period, 1), [(signal(path[1]), 0.0), (signal(path[2]), round(period, 2))])
    # Debian's release charges a cell's rise and its fall for each change, which is only one of the two.
    return timing, _prices(folder, netlist, period, inner_share=0.5 if "Version 2.0." in log else 1)


def _prices(folder: Path, netlist: Netlist, period: float, inner_share: float) -> Prices:
    def watts(activity: int) -> dict[str, tuple[float, float]]:
        """What each cell takes to switch, and what it leaks."""
        rows = map(str.split, (folder / f"power_{activity}.txt").read_text().splitlines())
        return {
            cell: (inner_share * float(inner) + float(load), float(leak))
            for cell, inner, load, leak, _ in rows
        }

    resting = watts(0)
    swinging = watts(1)
    change = {}
    for name, (power, _) in swinging.items():
        outputs = [pin for pin, _ in pins(netlist.cells[name], "output")]
        for pin in outputs:
            change[f"{name}.{pin}"] = (power - resting[name][0]) * _PERIOD_NS * 1e-9 / len(outputs)
    return Prices(sum(clock * _PERIOD_NS + leak * period for clock, leak in resting.values()) * 1e-9, change)
