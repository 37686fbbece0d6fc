"""The Verilog that lies in a core's folder, against the integer model that lies beside it."""

from dataclasses import dataclass, field
from pathlib import Path

from utgen.cores.decoding import Decoded, from_rtl, run_core
from utgen.cores.folder import Core, DamagedCore
from utgen.cores.subject import Subject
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
    """`results` came out of the RTL. A mismatch names the first token, step and tensor that differ."""

    passed: bool
    simulator: str
    seed: int
    failures: list[str]
    tests: int = 0
    tokens_checked: int = 0
    tensors_checked: int = 0
    results: list[Decoded] = field(default_factory=list)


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

    # No number of inputs is sure to reach every word of every table.
    changed = [f"{path} is not the image that was generated." for path in core.changed_images()]
    failures = [*checked.simulation.failures, *changed]
    return Verification(
        passed=not failures,
        simulator=simulator,
        seed=seed,
        failures=failures,
        tests=checked.simulation.tests,
        tokens_checked=checked.tokens_checked,
        tensors_checked=checked.tensors_checked,
        results=from_rtl(subject, inputs, checked),
    )


def _default_count(design: Design, simulator: Simulator) -> int:
    affordable = _EFFORT[simulator] // (typical_cycles(design) * max(16, design.geometry.lanes))
    return min(max(affordable, _DEFAULT_INPUTS[0]), _DEFAULT_INPUTS[-1])


def _inputs(subject: Subject, count: int, seed: int) -> list[list[int]]:
    samples = subject.samples(count - count // 3, seed)
    return samples + random_inputs(subject.model, count - len(samples), seed + 1)
