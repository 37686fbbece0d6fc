"""Would the benches notice a fault? Yosys plants faults of one bit, and each is run by itself.

All the mutants are in one build, behind a number that the Verilog reads from a file.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from utgen_hdl.export.netlist import Bit, Netlist, pins
from utgen_support import toolchain
from utgen_support.errors import CheckFailed
from utgen_support.progress import listening, stage
from utgen_tb.signoff.specimen import Specimen

# Some faults cannot show at the ports: in a counter's highest bits, or for a sum of powers that never occurs.
# Ouro's rule mixes a step's weight into no output either, so the halting unit's own bench checks it.
LEAST_CAUGHT = 0.95
MOST_MUTANTS = 5000

_SELECTOR, _SELECTOR_FILE = "mutant", "mutant.hex"
_MEMORY_PORTS = ("RD_ADDR", "RD_DATA", "WR_ADDR", "WR_DATA", "WR_EN")  # The others have to be constant.
_FAULTS = {
    "inv": "inverted",
    "const0": "stuck at 0",
    "const1": "stuck at 1",
    "cnot0": "inverted while bit {} is 0",
    "cnot1": "inverted while bit {} is 1",
}


@dataclass(frozen=True)
class Mutant:
    """A fault at one pin of the cell that is written at `source` and drives `signal`, if that has a name.

    `caught_by` is the first test that failed, or None.
    """

    fault: str
    signal: str
    source: str
    caught_by: str | None = None


@dataclass(frozen=True)
class Mutation:
    passed: bool
    caught: int
    mutants: list[Mutant]

    @property
    def survivors(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if mutant.caught_by is None]


def mutate(specimens: Sequence[Specimen], count: int, seed: int = 0) -> Mutation:
    """The `count` mutants are shared out evenly."""
    mutants = []
    for index, specimen in enumerate(specimens[:count]):
        mutants += _try_mutants(specimen, len(range(index, count, len(specimens))), seed)
    caught = sum(mutant.caught_by is not None for mutant in mutants)
    return Mutation(caught >= LEAST_CAUGHT * len(mutants), caught, mutants)


def _try_mutants(specimen: Specimen, count: int, seed: int) -> list[Mutant]:
    """Raises `CheckFailed` if the benches fail with no fault chosen, since then they would catch anything."""
    planted, mutants = plant(specimen, count, seed)
    with stage("Running mutants", len(mutants)) as progress:
        if failures := run_mutant(planted, 0):
            raise CheckFailed(f"The core fails before it is mutated. {failures[0]}")
        for index, mutant in enumerate(mutants):
            if failures := run_mutant(planted, index + 1):
                mutants[index] = replace(mutant, caught_by=failures[0].partition(":")[0])
            progress.done += 1
    return mutants


def run_mutant(planted: Specimen, number: int) -> list[str]:
    """The failures with that mutant, counted from 1, in effect."""
    chosen = replace(planted, files={**planted.files, _SELECTOR_FILE: f"{number:x}\n"})
    with listening(None):
        return chosen.check(fail_fast=True, optimization=1).simulation.failures


def plant(specimen: Specimen, count: int, seed: int) -> tuple[Specimen, list[Mutant]]:
    """The core, flattened, with `count` faults that Yosys drew."""
    top = specimen.top
    with stage("Planting faults"), toolchain.scratch(specimen.contents) as folder:
        _yosys(
            folder,
            f"read_verilog -defer {' '.join(specimen.sources)}; hierarchy -check -top {top}; proc",
            "setattr -unset init w:*; setattr -set keep 1 w:trace_*; flatten",
            # Logic that does nothing would only give faults that do nothing.
            "opt -fine; wreduce; opt -fine; memory_collect; opt_clean",
            "write_rtlil whole.il",
            # What only feeds the trace is no part of the core.
            "setattr -unset keep w:*; opt_clean; write_json core.json",
            f"mutate -list {3 * count + 30} -seed {seed} -o faults.ys",
        )
        drawn = _Drawn(Netlist(folder / "core.json", top))
        faults = [fault for fault in _read_faults(folder / "faults.ys") if drawn.counts(fault)][:count]
        commands = [
            f"mutate -ctrl {_SELECTOR} 16 {number} " + " ".join(f"-{key} {fault[key]}" for key in fault)
            for number, fault in enumerate(faults, start=1)
        ]
        _yosys(folder, "read_rtlil whole.il", *commands, "opt_clean; write_verilog -noattr planted.out")
        verilog = _behind_selector((folder / "planted.out").read_text())
    return replace(specimen, files={f"{top}.v": verilog}), [drawn.describe(fault) for fault in faults]


def _yosys(folder: Path, *commands: str) -> None:
    (folder / "script.ys").write_text("\n".join(commands))
    toolchain.check([toolchain.find("yosys").path, "-q", "-s", "script.ys"], folder)


def _read_faults(path: Path) -> list[dict[str, str]]:
    """The options of each `mutate` command that say what it does."""
    option = re.compile(r" -(mode|module|cell|port|portbit|ctrlbit) (\S+)")
    return [dict(option.findall(line)) for line in path.read_text().splitlines()]


class _Drawn:
    """Where in the netlist a drawn fault lies."""

    def __init__(self, netlist: Netlist) -> None:
        self._cells, self._readers, self._names = netlist.cells, netlist.readers(), netlist.design_names()

    def counts(self, fault: dict[str, str]) -> bool:
        """Not a clock, which any test would catch, nor a change that leaves the circuit as it was."""
        cell = self._cells[fault["cell"]]
        if fault["port"] == "CLK" or (cell["type"] == "$mem_v2" and fault["port"] not in _MEMORY_PORTS):
            return False
        bits = cell["connections"][fault["port"]]
        bit, control = bits[int(fault["portbit"])], bits[int(fault.get("ctrlbit", 0))]
        unread = cell["port_directions"][fault["port"]] == "output" and not self._is_read(bit)
        never = (fault["mode"], control) in (("cnot0", "1"), ("cnot1", "0"))
        return not (unread or never or bit == "x" or fault["mode"] == f"const{bit}")

    def _is_read(self, bit: Bit) -> bool:
        """A word is delayed whole, so some of its bits pass from register to register and are never used."""
        return any(
            cell is None
            or cell["type"] != "$dff"
            or port != "D"
            or any(
                self._is_read(q) for d, q in zip(*map(cell["connections"].get, "DQ"), strict=True) if d == bit
            )
            for cell, port in self._readers[bit]
        )

    def describe(self, fault: dict[str, str]) -> Mutant:
        cell = self._cells[fault["cell"]]
        outputs = [bit for _, bit in pins(cell, "output")]
        place = cell["attributes"].get("src", "").split("|")[-1]
        effect = _FAULTS[fault["mode"]].format(fault.get("ctrlbit"))
        return Mutant(
            f"{fault['port']}[{fault['portbit']}] of a {cell['type']} {effect}",
            next((self._names[bit].partition("[")[0] for bit in outputs if bit in self._names), ""),
            re.sub(r"\.\d+-.*", "", place),
        )


def _behind_selector(verilog: str) -> str:
    """Give the core its own ports again, and its trace the names under which the harness knows it."""
    trace = re.findall(r"^  (?:wire|reg) (\[\d+:0\] |)\\engine\.(trace_\w+) ", verilog, re.MULTILINE)
    additions = [
        f'  reg [15:0] chosen [0:0];\n  initial $readmemh("{_SELECTOR_FILE}", chosen);',
        f"  assign {_SELECTOR} = chosen[0];\n  if (1) begin : engine",
        *(f"    wire {width}{name} = \\engine.{name} ;" for width, name in trace),
        "  end\nendmodule",
    ]
    verilog = verilog.replace(f", {_SELECTOR});", ");", 1).replace(f"  input [15:0] {_SELECTOR};\n", "")
    return verilog.replace("endmodule", "\n".join(additions))
