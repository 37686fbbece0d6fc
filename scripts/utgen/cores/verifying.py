"""The Verilog that lies in a core's folder, against the integer model that lies beside it."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from utgen.cores.agreement import warn_of
from utgen.cores.decoding import Decoded, from_rtl, run_core
from utgen.cores.folder import Core, DamagedCore
from utgen.cores.integrity import changes
from utgen.cores.subject import Subject
from utgen.integration.image import image_bytes, image_path
from utgen.integration.vectors import vectors_path
from utgen_golden.reference.random_model import random_inputs
from utgen_hdl.compiler.design import Design
from utgen_tb.core import SCENARIOS
from utgen_tb.core.effort import typical_cycles
from utgen_tb.simulator import Simulator

# By default, as many inputs are tried as take about this many cycles times lanes.
_EFFORT = {"verilator": 200_000_000, "icarus": 500_000}
_DEFAULT_INPUTS = range(1, 25)


@dataclass(frozen=True)
class Verification:
    """`results` came out of the RTL. A mismatch names the first token, step and tensor that differ.

    `drift` repeats the warning of `generate`, if the integer model itself does not follow the float model.
    """

    passed: bool
    simulator: str
    seed: int
    failures: list[str]
    tests: int = 0
    tokens_checked: int = 0
    tensors_checked: int = 0
    results: list[Decoded] = field(default_factory=list)
    drift: str | None = None


def verify_core(
    core: Core, simulator: Simulator, seed: int, count: int | None = None, waves: Path | None = None
) -> Verification:
    try:
        subject = Subject(core.folder)
        design = subject.design()
        inputs = _inputs(subject, count or _default_count(design, simulator), seed)
        checked = run_core(
            subject,
            design,
            inputs,
            simulator,
            scenarios=SCENARIOS,
            trace=True,
            seed=seed,
            waves=waves,
        )
    except DamagedCore as damage:
        return Verification(False, simulator, seed, [str(damage)])

    warn_of(core.manifest.drift)
    failures = [*checked.simulation.failures, *_damage(core, design)]
    return Verification(
        passed=not failures,
        simulator=simulator,
        seed=seed,
        failures=failures,
        tests=checked.simulation.tests,
        tokens_checked=checked.tokens_checked,
        tensors_checked=checked.tensors_checked,
        results=from_rtl(subject, inputs, checked),
        drift=core.manifest.drift,
    )


def _damage(core: Core, design: Design) -> list[str]:
    """What no simulation shows: the driver, the image for a host, a word of a table that no input reached."""
    changed = changes(core.folder, core.digests) if core.digests else _plain_damage(core, design)
    # Verilog may be edited, to bring in a vendor's RAM for one, and the simulation judges that.
    for source in changed.keys() & core.manifest.sources:
        warnings.warn(f"{changed.pop(source)} It was simulated as it is.", stacklevel=1)
    # An image has a digest of its own, which is of its words alone.
    images = [f"{path} is not the image that was generated." for path in core.changed_images()]
    return [*images, *(damage for path, damage in changed.items() if path not in core.manifest.images)]


def _plain_damage(core: Core, design: Design) -> dict[str, str]:
    """For a core of the first release that has lost `.utgen`, only the contents can tell."""
    top = core.manifest.top
    endings = {
        "DATASHEET.md": rb"\n",
        f"{top}.f": rb"\.v\s+",
        f"{top}.core": rb"\n",
        core.manifest.waivers: rb'"\s+',
        f"driver/{top}.h": rb"#endif.*\s+",
        f"driver/{top}.c": rb"\n}\s+",
        f"driver/{top}_symbols.c": rb"\n",
        f"testbench/{top}_testbench.v": rb"endmodule\s+",
        vectors_path(top): rb"\nend 0 0 0\s+",
    }

    def contents(path: str) -> bytes:
        return core.read(path) if (core.folder / path).is_file() else b""

    damaged = [path for path, ending in endings.items() if not re.search(ending + rb"\Z", contents(path))]
    damaged += [image_path(top)] if contents(image_path(top)) != image_bytes(design) else []
    return {path: f"{core.folder / path} is missing, changed or cut short." for path in damaged}


def _default_count(design: Design, simulator: Simulator) -> int:
    affordable = _EFFORT[simulator] // (typical_cycles(design) * max(16, design.geometry.lanes))
    return min(max(affordable, _DEFAULT_INPUTS[0]), _DEFAULT_INPUTS[-1])


def _inputs(subject: Subject, count: int, seed: int) -> list[list[int]]:
    samples = subject.samples(count - count // 3, seed)
    return samples + random_inputs(subject.model, count - len(samples), seed + 1)
