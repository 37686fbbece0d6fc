"""Synthesis can go wrong in silence, so each target's netlist is run in place of the RTL."""

from dataclasses import dataclass, replace

from utgen.synthesis.mapping import map_to_cells
from utgen.synthesis.simulation import netlist_verilog
from utgen_support import toolchain
from utgen_tb.signoff.specimen import Specimen
from utgen_tb.simulator import Simulator


@dataclass(frozen=True)
class NetlistRun:
    target: str
    cells: int
    tokens_checked: int
    failures: list[str]


def run_netlist(specimen: Specimen, target: str, simulator: Simulator = "verilator") -> NetlistRun:
    """Synthesize as `synth` does, and compare the cells' tokens, steps and probabilities with the model's."""
    with toolchain.scratch(specimen.contents) as folder:
        cells = sum(map_to_cells(folder, specimen.top, target).netlist.census().values())
        gates = replace(specimen, files=netlist_verilog(folder, specimen.top, target))
    checked = gates.check(scenarios=["replies"], trace=False, simulator=simulator)
    return NetlistRun(target, cells, checked.tokens_checked, checked.simulation.failures)
