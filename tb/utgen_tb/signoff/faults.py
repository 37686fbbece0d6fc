"""Faults of one bit, which Yosys draws and plants in a core.

All of them are in one build, each behind a bit that the Verilog reads from a file.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from utgen_golden.support.progress import stage
from utgen_hdl.export.netlist import Bit, Cell, Netlist, pins
from utgen_tb.signoff.fixture import Fixture
from utgen_tb.tools import toolchain

SELECTOR, SELECTOR_FILE = "mutant_{}", "mutants.hex"
_MEMORY_PORTS = ("RD_ADDR", "RD_DATA", "WR_ADDR", "WR_DATA", "WR_EN")  # The others have to be constant.
_FAULTS = {
    "inv": "inverted",
    "const0": "stuck at 0",
    "const1": "stuck at 1",
    "cnot0": "inverted while bit {} is 0",
    "cnot1": "inverted while bit {} is 1",
}


@dataclass(frozen=True)
class Fault:
    """At one pin of the cell that is written at `source` and drives `signal`, if that has a name."""

    effect: str
    signal: str
    source: str
    options: str  # of Yosys's `mutate`


@dataclass(frozen=True)
class Planted:
    """`fixture` and `rtlil` have all the `faults`, with none in effect."""

    fixture: Fixture
    faults: list[Fault]
    rtlil: bytes

    def gates(self) -> str:
        """An AIGER file of text. Each fault has an input, and all but the least RAMs are ports."""
        with toolchain.scratch({"planted.il": self.rtlil}) as folder:
            _yosys(
                folder,
                "read_rtlil planted.il; setattr -unset keep w:*",
                "memory_map -rom-only; memory_map r:SIZE<=8; expose -evert t:$mem_v2; opt_clean",
                "dffunmap; techmap; setundef -undriven -zero; aigmap; opt_clean",
                "write_aiger -ascii -symbols planted.aag",
            )
            return (folder / "planted.aag").read_text()


def selection(numbers: Iterable[int]) -> str:
    """The `SELECTOR_FILE` that puts those of the faults in effect."""
    return f"{sum(1 << number for number in numbers):x}\n"


def plant(fixture: Fixture, count: int, batch: range, seed: int) -> Planted:
    """One `batch` of the `count` that `seed` draws."""
    top = fixture.top
    with stage("Planting faults"), toolchain.scratch(fixture.contents) as folder:
        _yosys(
            folder,
            f"read_verilog -defer {' '.join(fixture.sources)}; hierarchy -check -top {top}; proc",
            # Registers power up in any state, but for the one that says that built-in weights stand.
            "setattr -unset init w:* w:overwritten %d; setattr -set keep 1 w:trace_*; flatten",
            # Logic that does nothing would only give faults that do nothing.
            "opt -fine; wreduce; opt -fine; memory_collect; opt_clean",
            "write_rtlil whole.il",
            # What only feeds the trace is no part of the core.
            "setattr -unset keep w:*; opt_clean; write_json core.json",
            f"mutate -list {3 * count + 30} -seed {seed} -o faults.ys",
        )
        drawn = _Drawn(Netlist(folder / "core.json", top))
        faults = [
            drawn.describe(fault) for fault in _read_faults(folder / "faults.ys") if drawn.counts(fault)
        ]
        faults = faults[batch.start : batch.stop]
        commands = [
            f"mutate -ctrl {SELECTOR.format(number)} 1 1 {fault.options}"
            for number, fault in enumerate(faults)
        ]
        written = "opt_clean; write_rtlil planted.il; write_verilog -noattr planted.out"
        _yosys(folder, "read_rtlil whole.il", *commands, written)
        rtlil = (folder / "planted.il").read_bytes()
        verilog = _behind_selector((folder / "planted.out").read_text(), len(faults))
    return Planted(replace(fixture, files={f"{top}.v": verilog, SELECTOR_FILE: selection([])}), faults, rtlil)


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
        port, index = fault["port"], int(fault["portbit"])
        bits = cell["connections"][port]
        bit, control = bits[index], bits[int(fault.get("ctrlbit", 0))]
        is_output = cell["port_directions"][port] == "output"
        matters = self._is_read(bit) if is_output else self._passes_on(cell, port, index)
        never = (fault["mode"], control) in (("cnot0", "1"), ("cnot1", "0"))
        return matters and not (never or bit == "x" or fault["mode"] == f"const{bit}")

    def _is_read(self, bit: Bit) -> bool:
        return any(
            cell is None
            or any(
                self._passes_on(cell, port, index)
                for index, connected in enumerate(cell["connections"][port])
                if connected == bit
            )
            for cell, port in self._readers[bit]
        )

    def _passes_on(self, cell: Cell, port: str, index: int) -> bool:
        """A word is delayed whole, though some bits are never used, and a RAM's lane writes only its own."""
        if (cell["type"], port) == ("$dff", "D"):
            return self._is_read(cell["connections"]["Q"][index])
        return port not in ("WR_DATA", "WR_EN") or cell["connections"]["WR_EN"][index] != "0"

    def describe(self, fault: dict[str, str]) -> Fault:
        cell = self._cells[fault["cell"]]
        outputs = [bit for _, bit in pins(cell, "output")]
        place = cell["attributes"].get("src", "").split("|")[-1]
        effect = _FAULTS[fault["mode"]].format(fault.get("ctrlbit"))
        return Fault(
            f"{fault['port']}[{fault['portbit']}] of a {cell['type']} {effect}",
            next((self._names[bit].partition("[")[0] for bit in outputs if bit in self._names), ""),
            re.sub(r"\.\d+-.*", "", place),
            " ".join(f"-{key} {value}" for key, value in fault.items()),
        )


def _behind_selector(verilog: str, count: int) -> str:
    """Give the core its own ports again, and its trace the names under which the harness knows it."""
    trace = re.findall(r"^  (?:wire|reg) (\[\d+:0\] |)\\engine\.(trace_\w+) ", verilog, re.MULTILINE)
    selectors = [SELECTOR.format(number) for number in range(count)]
    additions = [
        f'  reg [{count - 1}:0] chosen [0:0];\n  initial $readmemh("{SELECTOR_FILE}", chosen);',
        *(f"  assign {name} = chosen[0][{number}];" for number, name in enumerate(selectors)),
        "  if (1) begin : engine",
        *(f"    wire {width}{name} = \\engine.{name} ;" for width, name in trace),
        "  end\nendmodule",
    ]
    selector = SELECTOR.format(r"\d+")
    ports, _, body = verilog.partition(");")
    verilog = re.sub(rf"\s*,\s*{selector}", "", ports) + ");" + re.sub(rf"  input {selector};\n", "", body)
    return verilog.replace("endmodule", "\n".join(additions))
