"""From the SoC's Verilog to a placed and routed ECPIX-5."""

import json
from collections.abc import Sequence
from pathlib import Path

from utgen.store.folder import Core
from utgen.synthesis import mapping, routing
from utgen.system.plan import CLOCK_HZ, TOP
from utgen_golden.support.progress import stage
from utgen_hdl.export.netlist import Netlist
from utgen_tb.tools import toolchain

PART = routing.Part("LFE5UM5G-85F", "--um5g-85k", "CABGA554", routing.LARGEST.capacity)


def route(folder: Path, core: Core, options: Sequence[str], seed: int) -> tuple[float, bool]:
    """Of the SoC that lies in `folder`: the MHz of its slowest clock, and whether every clock is met."""
    device = ["--package", PART.package, "--speed", "8"]
    timing = routing.place_and_route(_map_to_cells(folder, core), folder, [*device, *options], seed, PART)
    clocks = json.loads((folder / "timing.json").read_bytes())["fmax"].values()
    is_met = all(clock["achieved"] >= clock["constraint"] for clock in clocks)
    return timing.fmax_mhz, is_met and timing.fmax_mhz * 1e6 >= CLOCK_HZ


def _map_to_cells(folder: Path, core: Core) -> Netlist:
    """The core is mapped as `synth` maps it, and the rest by Yosys's own script."""
    top = core.manifest.top
    sources = sorted(path.name for path in folder.glob("*.v"))
    with toolchain.scratch(core.rtl()) as inner:
        mapping.map_to_cells(inner, top, "ecp5").netlist.write(folder / "core.json")
        (folder / "core_ports.lib").write_bytes((inner / f"{top}.v").read_bytes())
        log = (inner / mapping.LOG_FILE).read_text(encoding="utf-8")
    commands = [
        "read_json core.json; design -stash core",
        f"read_verilog -lib core_ports.lib; read_verilog {' '.join(sources)}; synth_ecp5 -top {TOP}",
        f"delete ={top}; design -copy-from core {top}; flatten; hierarchy -check -top {TOP}; opt_clean",
        f"write_json {mapping.NETLIST_FILE}",
    ]
    with stage("Synthesizing the SoC around the core"):
        log += toolchain.check([toolchain.find("yosys").path, "-p", "; ".join(commands)], folder)
    (folder / mapping.LOG_FILE).write_text(log, encoding="utf-8")
    return Netlist(folder / mapping.NETLIST_FILE, TOP)
