"""The energy of each cycle of a request, from how the standard cells switch.

The RTL runs in the core's own testbench, with its RAMs and any external memory. What it shows at the logic's
pins is played through the gates, whose reply and whose use of the RAMs must be the RTL's. Gates have no delay
there, so glitches are left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from utgen.synthesis.mapping import run_yosys, sources_in
from utgen.synthesis.standard_cells import LIBRARY_FILE, VERILOG_FILE, Logic, Prices
from utgen_golden.support.errors import CheckFailed
from utgen_golden.support.progress import stage
from utgen_tb.tools import toolchain


@dataclass(frozen=True)
class Run:
    """One request, from its first beat to its last token. Each array has an entry for each cycle."""

    joules: NDArray[np.float64]
    gives_token: NDArray[np.bool_]
    bits_read: NDArray[np.float64]  # from the RAMs
    bits_written: NDArray[np.float64]


class Meter:
    """The gates that lie in `folder`, built into the `benches`, which are the files of a core's testbench."""

    def __init__(self, folder: Path, logic: Logic, prices: Prices, benches: Sequence[bytes]) -> None:
        self.folder = folder
        self.logic = logic
        self.prices = prices
        self._write_gates()
        self._build(benches)

    def run(self, vectors: str, image: bytes) -> list[Run]:
        """A run for each reply to the testbench's `vectors`."""
        folder = self.folder
        (folder / "vectors.txt").write_text(vectors)
        (folder / "image.bin").write_bytes(image)
        with stage("Simulating the gates"):
            log = toolchain.run([folder / "meter" / "Vmeter"], folder).stdout
        if found := re.search(r"Output (\d+) differs in cycle (\d+)", log):
            pins = [f"{port}[{bit}]" for port, width in self._ports("output").items() for bit in range(width)]
            raise CheckFailed(f"In cycle {found[2]}, the gates differ from the RTL at {pins[int(found[1])]}.")
        if "PASS" not in log:
            raise CheckFailed(f"The core fails its own testbench:\n{toolchain.tail(log)}")

        switched, sent, given, last, read, written = np.loadtxt(folder / "cycles.txt", unpack=True)
        runs = []
        end = 0
        for ending in np.flatnonzero(given * last).tolist():
            span = slice(end + sent[end:].argmax(), ending + 1)
            runs.append(Run(switched[span] + self.prices.cycle, given[span] > 0, read[span], written[span]))
            end = span.stop
        return runs

    def _ports(self, direction: str) -> dict[str, int]:
        """Their widths, in the order of the gates' pins."""
        ports = self.logic.netlist.ports.items()
        return {name: len(port["bits"]) for name, port in ports if port["direction"] == direction}

    def _write_gates(self) -> None:
        """The netlist and the prices, as `gates.cpp` reads them."""
        folder = self.folder
        commands = [
            f"read_liberty -ignore_miss_func {LIBRARY_FILE}; read_verilog {VERILOG_FILE}",
            f"hierarchy -top {self.logic.netlist.top}",
            "aigmap; flatten -noscopeinfo; setundef -zero -undriven",
            "write_aiger -ascii -no-startoffset -vmap gates.map gates.aag",
        ]
        run_yosys(folder, "Taking the cells apart", commands)
        with (folder / "gates.aag").open() as netlist:
            prices = np.zeros(int(netlist.readline().split()[1]) + 1)
        for kind, number, _, name in map(str.split, (folder / "gates.map").read_text().splitlines()):
            if kind == "wire":
                prices[int(number) >> 1] += self.prices.change.get(name, 0)
        np.savetxt(folder / "prices.txt", prices, "%.6g")

    def _build(self, benches: Sequence[bytes]) -> None:
        folder = self.folder
        templates = resources.files(__package__)
        # A concatenation begins with its last part.
        inputs, outputs = (dict(reversed(self._ports(side).items())) for side in ("input", "output"))
        meter = jinja2.Template(templates.joinpath("meter.sv.jinja").read_text()).render(
            top=self.logic.netlist.top,
            inputs=inputs,
            outputs=outputs,
            matters={port: self._matters(port) for port in outputs},
            rams=self.logic.rams,
        )
        (folder / "meter.sv").write_bytes(b"\n".join([meter.encode(), *benches]))
        (folder / "gates.cpp").write_bytes(templates.joinpath("gates.cpp").read_bytes())
        flags = ["--binary", "--Mdir", "meter", "--top-module", "meter"]
        flags += ["-Wno-fatal", "-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0", "meter.sv", "gates.cpp"]
        with stage("Building with Verilator"):
            toolchain.check([toolchain.find("verilator").path, *flags, *sources_in(folder)], folder)

    def _matters(self, port: str) -> str:
        """When an output must be as in the RTL. At other times it may show a register that was never set."""
        path, _, pin = port.rpartition(".")
        if not path:
            return "bench.m_axis_tvalid" if port.startswith("m_axis_") else "0"
        if pin.endswith("enable"):
            return "1"
        enable = "write_enable" if pin.startswith("write") else "read_enable"
        return f"|bench.core.{path}.{enable}" if enable in self.logic.rams[path] else "0"
