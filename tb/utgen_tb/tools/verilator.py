"""Verilator builds for cocotb, kept in the user's cache by a digest of everything that goes into them."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from cocotb_tools import config
from filelock import FileLock

from utgen_golden.support.progress import stage
from utgen_tb.tools import cache, toolchain

BUILDS_KEPT = 400
_JOBS = min(4, os.cpu_count() or 1)  # Each compiler may take half a gigabyte.
_TOGGLED_BITS = 4  # Counting the toggles of wider signals too makes a run four times as long.

# A build outlives the environment that made it, so it is told at each run where cocotb's libraries are.
VARIABLES = {
    "COCOTB_TRUST_INERTIAL_WRITES": "1",
    **{
        name: os.pathsep.join(filter(None, [str(config.libs_dir), os.environ.get(name)]))
        for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    },
}

_FLAGS = (
    *("--cc", "--exe", "--prefix", "Vtop", "--Mdir", ".", "--timescale", "1ns/1ps"),
    *("-O3", "--no-timing", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    # One file reads the headers once, and a compiler takes far longer over one function than over its parts.
    *("--output-split", "0", "--output-split-cfuncs", "1500"),
)
# A later C++ has larger headers, which every build would pay for.
_COCOTB_FLAGS = ("--vpi", "-CFLAGS", "-std=gnu++14", "-LDFLAGS", "-Lcocotb -lcocotbvpi_verilator")
_COASTING = Path(__file__).with_name("coasting.cpp").read_text()
_HEADERS = "".join(f'#include "verilated{part}.h"\n' for part in ("", "_dpi", "_vpi"))
_PORT = re.compile(r"^\s*(?:input|output)\b(?:\s+(?:wire|reg|signed))*\s*(?:\[.*?\])?\s*(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Build:
    """Everything but the sources that decides what is built."""

    top: str
    optimization: int = 0
    waves: bool = False
    coverage: bool = False
    main: str | None = None  # C++ that drives the model, in place of cocotb


def executable(sources: Mapping[str, bytes], build: Build) -> Path:
    """The simulator for `sources`, which is built unless the cache has it."""

    def make(folder: Path) -> Path:
        with stage("Building with Verilator"):
            return _build(folder, sources, build)

    return cache.kept("builds", _digest(build, _COASTING, sorted(sources.items())), make, BUILDS_KEPT)


def _digest(*parts: object) -> str:
    return cache.digest((toolchain.find("verilator"), version("cocotb"), _FLAGS, _COCOTB_FLAGS), parts)


def _build(folder: Path, sources: Mapping[str, bytes], build: Build) -> Path:
    for name, text in sources.items():
        (folder / name).write_bytes(text)
    # Everything goes by a relative name, since make cannot take a path with a space.
    options = ["--trace"] if build.waves else []
    if build.coverage:
        options += ["--coverage-line", "--coverage-toggle", "--coverage-max-width", str(_TOGGLED_BITS)]
    if build.main is None:
        options += _join_to_cocotb(folder, _ports(sources, build.top), build)
    else:
        (folder / "main.cpp").write_text(build.main)
        options.append("main.cpp")

    verilator = toolchain.find("verilator").path
    toolchain.check([verilator, *_FLAGS, *options, "--top-module", build.top, *sources], folder)
    _compile(folder, toolchain.companion(verilator, "make"), build)
    return folder / "Vtop"


def _join_to_cocotb(folder: Path, ports: list[str], build: Build) -> list[str]:
    """Write what cocotb needs in a build, and return Verilator's arguments for it."""
    (folder / "public.vlt").write_text(_public_signals(ports, build))
    (folder / "cocotb").symlink_to(config.libs_dir)
    shutil.copy(config.share_dir / "lib" / "verilator" / "verilator.cpp", folder / "cocotb_main.cpp")
    coasts = "coast" in ports and not build.waves  # A waveform needs a time for every cycle.
    (folder / "main.cpp").write_text(_COASTING if coasts else '#include "cocotb_main.cpp"\n')
    return [*_COCOTB_FLAGS, "public.vlt"]


def _compile(folder: Path, make: Path, build: Build) -> None:
    """Verilator's library and headers take longer than a small design, so they are compiled only once."""
    command = [str(make), "-f", "Vtop.mk", f"-j{_JOBS}", "OPT_GLOBAL=-O1"]
    if build.main is None:  # In the design's own file, it need not read the headers again.
        command.append("--eval=VM_SLOW += main")
    level = f"OPT_FAST=-O{build.optimization}"
    runtime = toolchain.cache_folder() / "runtime" / _digest(build.main is None)
    runtime.mkdir(parents=True, exist_ok=True)
    with FileLock(runtime / "lock"):
        _share_library(folder, command, runtime)
        if build.optimization == 0:
            _share_headers(folder, [*command, level], runtime / f"{_digest(build.waves, build.coverage)}.gch")
            level += " $(if $(CFG_GCH_IF_CLANG),,-include shared.h)"  # Clang's cannot be moved.
    toolchain.check([*command, level], folder)


def _share_library(folder: Path, make: list[str], runtime: Path) -> None:
    for kept in runtime.glob("*.o"):
        shutil.copy(kept, folder)
    (folder / "library.mk").write_text("library: $(VK_GLOBAL_OBJS)\n")
    toolchain.check([*make, "-f", "library.mk", "library"], folder)
    for made in folder.glob("verilated*.o"):
        if not (runtime / made.name).exists():
            cache.put(made, runtime / made.name)


def _share_headers(folder: Path, make: list[str], compiled: Path) -> None:
    if not compiled.exists():
        (folder / "headers.h").write_text(_HEADERS)
        toolchain.check([*make, "headers.h.fast.gch"], folder)
        cache.put(folder / "headers.h.fast.gch", compiled)
    (folder / "shared.h").write_text(_HEADERS)
    (folder / "shared.h.gch").symlink_to(compiled)


def _ports(sources: Mapping[str, bytes], top: str) -> list[str]:
    text = b"\n".join(sources.values()).decode(errors="replace")
    module = re.search(rf"\bmodule\s+{re.escape(top)}\b.*?\bendmodule\b", text, re.DOTALL)
    return _PORT.findall(module[0] if module else "")


def _public_signals(ports: list[str], build: Build) -> str:
    """A signal that cocotb can reach cannot be optimized away, so it reaches only the ports."""
    lines = ["`verilator_config"]
    lines += [f'public_flat_rw -module "{build.top}" -var "{port}"' for port in ports]
    return "\n".join([*lines, ""])
