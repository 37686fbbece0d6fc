"""The one way that a bench runs: build the Verilog, run cocotb in a scratch folder, and read its results."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import find_libpython
from cocotb_tools import config

from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import stage
from utgen_tb.tools import toolchain, verilator
from utgen_tb.tools.job import ANSWER_FILE, JOB_FILE, PROGRESS_MARK, to_json

Simulator = Literal["verilator", "icarus"]
SIMULATORS: tuple[Simulator, ...] = ("verilator", "icarus")
WAVES_MARK = "$comment Written by utgen. $end\n"

RESULTS_FILE = "results.xml"
_WAVES_FILE = "dump.vcd"
_COVERAGE_FILE = "coverage.dat"
_ENTRY_POINTS = (  # Ours, and then cocotb's own.
    "utgen_tb.tools.job:collect_seldom",
    "cocotb.logging:_configure",
    "cocotb._init:init_package_from_simulation",
    "cocotb.regression:_run_regression",
)
_TEST_STARTS = re.compile(r"running \S+\.(\S+ \(\d+/\d+\))")


@dataclass(frozen=True)
class Simulation:
    """How a run ended. Code that does not compile, a crash and a run of no tests are all `failures`."""

    tests: int
    failures: list[str]
    answer: Any  # What the bench gave to `job.write_answer`, or None.
    log: str

    @property
    def passed(self) -> bool:
        return not self.failures

    def check(self) -> Any:
        """The bench's answer, if it passed."""
        if not self.passed:
            raise AssertionError("\n".join([*self.failures, "", toolchain.tail(self.log, 60)]))
        return self.answer


def simulate(
    files: Mapping[str, str | bytes | Path],
    top: str,
    bench: str | Path,
    *,
    simulator: Simulator = "verilator",
    job: object = None,
    tests: str | None = None,
    seed: int = 0,
    optimization: int = 0,
    random_state: bool = False,
    system_verilog: bool = False,
    waves: Path | None = None,
    coverage: Path | None = None,
) -> Simulation:
    """Run the cocotb tests of `bench`, a module's name or a file, on the module `top`.

    files: Contents by name, or data to copy. Those named `*.v` are compiled; all lie where the bench runs.
    job: Anything that JSON can hold, for the bench's `job.read_job`.
    tests: A regular expression that picks tests by name.
    optimization: The C++ compiler's level under Verilator: 0 builds soonest and 2 runs fastest.
    random_state: Verilator starts whatever has no initial value at random, by `seed`. Icarus starts it at X.
    system_verilog: Icarus reads the files as SystemVerilog, as other people's cocotb benches will have it.
    waves, coverage: Where to leave a VCD file, and Verilator's line and toggle counts.
    """
    require_simulator(simulator)
    contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    sources = {
        name: text for name, text in contents.items() if name.endswith(".v") and isinstance(text, bytes)
    }
    with toolchain.scratch(contents | {JOB_FILE: to_json(job).encode()}) as folder:
        variables = _cocotb_variables(top, bench, tests, seed)
        try:
            if simulator == "verilator":
                build = verilator.Build(top, optimization, bool(waves), bool(coverage))
                command = [str(verilator.executable(sources, build)), *(["--trace"] if waves else [])]
                if random_state:
                    command += ["+verilator+rand+reset+2", f"+verilator+seed+{seed % (2**31 - 1) + 1}"]
                variables |= verilator.VARIABLES
            else:
                command = _compile_for_icarus(folder, list(sources), top, system_verilog, bool(waves))
        except toolchain.ToolFailure as failure:
            return Simulation(0, [f"The Verilog does not compile: {failure}"], None, failure.log)

        simulation = _run(command, folder, variables, f"Simulating under {simulator.title()}")
        if waves and (folder / _WAVES_FILE).exists():
            with (folder / _WAVES_FILE).open("rb") as dump, waves.open("wb") as kept:
                kept.write(WAVES_MARK.encode())
                shutil.copyfileobj(dump, kept)
        if coverage and (folder / _COVERAGE_FILE).exists():
            shutil.move(folder / _COVERAGE_FILE, coverage)
        return simulation


def require_simulator(simulator: str) -> None:
    if simulator not in SIMULATORS:
        raise InputError(f"There is no simulator {simulator!r}. Choose {' or '.join(SIMULATORS)}.")


def _compile_for_icarus(
    folder: Path, sources: list[str], top: str, system_verilog: bool, waves: bool
) -> list[str]:
    (folder / "options.f").write_text("+timescale+1ns/1ps\n")
    arguments = ["-g2012" if system_verilog else "-g2005", "-f", "options.f", "-s", top, *sources]
    if waves:
        (folder / "dump-waves.v").write_text(
            f'module \\dump-waves ; initial begin $dumpfile("{_WAVES_FILE}"); $dumpvars(0, {top}); end '
            "endmodule\n"
        )
        arguments += ["-s", "dump-waves", "dump-waves.v"]
    toolchain.check([toolchain.find("iverilog").path, "-o", "design.vvp", *arguments], folder)
    return [str(toolchain.find("vvp").path), "-n", "-m", config.lib_entry("vpi", "icarus"), "design.vvp"]


def _cocotb_variables(top: str, bench: str | Path, tests: str | None, seed: int) -> dict[str, str]:
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if libpython is None:
        raise InputError(
            f"cocotb needs Python's shared library, and {sys.executable} has none. Install it (libpython3 on "
            "Debian), or use a Python that was built with --enable-shared."
        )
    path = [*sys.path, *([str(bench.parent)] if isinstance(bench, Path) else [])]
    return {
        "GPI_USERS": f"{libpython};{config.pygpi_entry_point()}",
        "PYGPI_USERS": ",".join(_ENTRY_POINTS),
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in path),
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": bench.stem if isinstance(bench, Path) else bench,
        "COCOTB_TEST_FILTER": tests or "",
        "COCOTB_RANDOM_SEED": str(seed),
        "COCOTB_RESULTS_FILE": RESULTS_FILE,
        "COCOTB_ANSI_OUTPUT": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "*bench.py",  # By default every library is rewritten, at each run.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Rewriting would also import whichever plugins are installed.
    }


def _run(command: list[str], folder: Path, variables: dict[str, str], description: str) -> Simulation:
    with stage(description) as current:

        def follow(line: str) -> None:
            if line.startswith(PROGRESS_MARK):
                current.done, current.total = map(int, line.split()[-2:])
            elif started := _TEST_STARTS.search(line):
                current.total = None
                current.note = started[1]

        process = toolchain.run(command, folder, variables, follow=follow)

    tests, failures = read_results(folder / RESULTS_FILE)
    if not failures and (process.returncode or not tests):
        cause = (
            f"The simulator stopped with status {process.returncode}" if process.returncode else "No test ran"
        )
        failures.append(f"{cause}:\n{toolchain.tail(process.stdout)}")
    answer = json.loads((folder / ANSWER_FILE).read_text()) if (folder / ANSWER_FILE).exists() else None
    return Simulation(tests, failures, answer, process.stdout)


def read_results(path: Path) -> tuple[int, list[str]]:
    if not path.exists():
        return 0, []
    cases = [case for case in ElementTree.parse(path).iter("testcase") if case.find("skipped") is None]
    failures = [
        f"{case.get('name')}: {fault.get('message') or fault.text}"
        for case in cases
        for fault in case
        if fault.tag in ("failure", "error")
    ]
    return len(cases), failures
