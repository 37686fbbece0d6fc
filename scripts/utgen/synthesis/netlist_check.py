"""Synthesis can go wrong in silence, so each target's netlist is run in place of the RTL."""

from dataclasses import dataclass, replace

from utgen.synthesis.mapping import map_to_cells
from utgen.synthesis.simulation import netlist_verilog
from utgen_tb.signoff.fixture import Fixture
from utgen_tb.tools import toolchain
from utgen_tb.tools.simulator import Simulator


@dataclass(frozen=True)
class NetlistRun:
    target: str
    cells: int
    tokens_checked: int
    failures: list[str]


def run_netlist(fixture: Fixture, target: str, simulator: Simulator = "verilator") -> NetlistRun:
    """Synthesize as `synth` does, and compare the cells' tokens, steps and probabilities with the model's."""
    with toolchain.scratch(fixture.contents) as folder:
        cells = sum(map_to_cells(folder, fixture.top, target).netlist.census().values())
        gates = replace(fixture, files=netlist_verilog(folder, fixture.top, target))
    checked = gates.check(gates.suites[0], scenarios=["replies"], trace=False, simulator=simulator)
    return NetlistRun(target, cells, checked.tokens_checked, checked.simulation.failures)
