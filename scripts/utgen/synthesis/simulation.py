"""A synthesized netlist as Verilog that a bench can run in place of the RTL."""

from importlib import resources
from pathlib import Path

import jinja2

from utgen.synthesis.mapping import NETLIST_FILE
from utgen_tb.tools import toolchain

# Yosys's own models of each target's cells.
_CELL_MODELS = {
    "ecp5": "+/lattice/cells_sim_ecp5.v",
    "xilinx": "+/xilinx/cells_sim.v",
    "ice40": "+/ice40/cells_sim.v",
}
# Those that have only ports. A template beside this file stands in for them.
_EMPTY_MODELS = {"ecp5": "DP16KD", "xilinx": "RAMB??E1"}


def netlist_verilog(folder: Path, top: str, target: str) -> dict[str, str]:
    """The files for `simulate`, from the netlist that `map_to_cells` left in `folder`."""
    commands = [f"read_json {NETLIST_FILE}"]
    files = {}
    if target in _CELL_MODELS:
        commands += ["delete =A:blackbox", f"read_verilog -defer -overwrite {_CELL_MODELS[target]}"]
    if target in _EMPTY_MODELS:
        template = resources.files(__package__).joinpath(f"{target}_cells.v.jinja").read_text()
        files[f"{target}_cells.v"] = jinja2.Template(template).render()
        commands.append(f"delete =$abstract\\{_EMPTY_MODELS[target]}")
    commands += [f"hierarchy -top {top}", "proc", "flatten -wb", "opt_expr", "opt_clean -purge"]
    # Yosys writes a LUT as a shift of its table, which is X if any input is, even one that does not matter.
    commands.append("lut2mux; opt_expr -keepdc; opt_clean -purge")
    if target == "ice40":  # A RAM never writes its unused bits, but their address of X crashes Verilator.
        commands.append("opt_expr -mux_undef; opt_expr; opt_mem; opt_clean -purge")
    commands.append(f"select {top}; write_verilog -selected -noattr netlist.out")
    toolchain.check([toolchain.find("yosys").path, "-q", "-p", "; ".join(commands)], folder)
    return files | {f"{top}.v": (folder / "netlist.out").read_text()}
