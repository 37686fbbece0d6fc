"""The Verilog that lies in a core's folder, against the integer model that lies beside it."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

from utgen.cores.decoding import from_rtl, run_core
from utgen.cores.planning import Plan, make_plan
from utgen.cores.results import Decoded
from utgen.cores.subject import Subject
from utgen.integration.image import image_bytes, image_path
from utgen.notebook import Shown
from utgen.quality.agreement import warn_of
from utgen.store.folder import Core, DamagedCore
from utgen.store.integrity import changes
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import cut
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import replay
from utgen_tb.core import SCENARIOS, Checked
from utgen_tb.core.checking import CROWDS, DAMAGE, DRAFTS, MEMORY_FAULTS, MISFITS, SECOND_TURN
from utgen_tb.dram.model import Conditions
from utgen_tb.tools.simulator import Simulator

_UNSTEADY_INPUTS, _UNSTEADY_TOKENS = 3, 8


@dataclass(frozen=True)
class Verification(Shown):
    """`results` came out of the RTL. A mismatch names the first token, step and tensor that differ.

    `drift` repeats the warning of `generate`, if the integer model itself does not follow the float model.
    With external memory, `cycles_off` is the share by which the cycles on the ideal memory pass the
    prediction, which is no fault of the core's. `recovered_from` has what it bore on a memory that stalls,
    and `left_out` the checks that would take too long on a core of this size. A core that has not stored its
    program is checked only at its ports, and has no `tensors_checked`.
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
    cycles_off: float | None = None
    left_out: list[str] = field(default_factory=list)
    recovered_from: list[str] = field(default_factory=list)


def verify_core(
    core: Core, simulator: Simulator, seed: int, count: int | None = None, waves: Path | None = None
) -> Verification:
    try:
        subject = Subject(core.folder)
        design = subject.design()
        plan = make_plan(subject, design, simulator, seed, count)
        checked = run_core(
            subject,
            design,
            plan.inputs,
            simulator,
            scenarios=[*_first_scenarios(design, plan), *(SECOND_TURN if _converses(design) else ())],
            settings=Settings(token_limit=plan.token_limit),
            trace=True,
            seed=seed,
            waves=waves,
        )
        runs = [checked]
        if design.window and plan.thorough and checked.simulation.passed:
            runs.append(_run_unsteadily(subject, design, plan, simulator, seed))
    except DamagedCore as damage:
        return Verification(False, simulator, seed, [str(damage)])

    warn_of(core.manifest.drift)
    failures = [*(failure for run in runs for failure in run.simulation.failures), *_damage(core, design)]
    memory_passed = design.window is not None and all(run.simulation.passed for run in runs)
    return Verification(
        passed=not failures,
        simulator=simulator,
        seed=seed,
        failures=failures,
        tests=sum(run.simulation.tests for run in runs),
        tokens_checked=sum(run.tokens_checked for run in runs),
        tensors_checked=sum(run.tensors_checked for run in runs),
        results=from_rtl(subject, plan.inputs, checked),
        drift=core.manifest.drift,
        cycles_off=_cycles_off(design, checked) if memory_passed else None,
        left_out=plan.left_out,
        recovered_from=["a failed write", "a failed read", "an abort"] if memory_passed else [],
    )


def _first_scenarios(design: Design, plan: Plan) -> list[str]:
    """A large core has no second run, which would load its model and its image again."""
    if design.window is None:
        return _scenarios(design, plan)
    return ["replies"] if plan.thorough else ["replies", "mishaps"]


def _converses(design: Design) -> bool:
    return design.model.encoder is None and design.executable.has_conversations


def _scenarios(design: Design, plan: Plan) -> list[str]:
    return [*SCENARIOS, *(CROWDS if design.slots.several else ()), *(DAMAGE if plan.damages_image else ())]


def _run_unsteadily(subject: Subject, design: Design, plan: Plan, simulator: Simulator, seed: int) -> Checked:
    """Every test, on a memory that pauses at random."""
    assert design.window is not None
    tokens = min(_UNSTEADY_TOKENS, design.model.options.decoder.max_length)
    drafts = DRAFTS if design.config.guesses else ()
    return run_core(
        subject,
        design,
        [cut(design.model.options, ids, _UNSTEADY_TOKENS) for ids in plan.inputs[:_UNSTEADY_INPUTS]],
        simulator,
        scenarios=[*_scenarios(design, plan), *MEMORY_FAULTS, *(MISFITS if design.capacity else ()), *drafts],
        trace=True,
        settings=Settings(token_limit=tokens),
        seed=seed,
        memory=Conditions.unsteady(design.window),
    )


def _cycles_off(design: Design, checked: Checked) -> float:
    predicted = sum(replay(design, workload).cycles for workload in checked.workloads)
    return round(sum(checked.cycles) / predicted - 1, 4)


def _damage(core: Core, design: Design) -> list[str]:
    """What no simulation shows: the driver, the image for a host, a word of a table that no input reached."""
    changed = changes(core.folder, core.manifest.files)
    if (image := image_path(core.manifest.top)) not in core.manifest.files:
        file = core.folder / image
        if not file.is_file() or file.read_bytes() != image_bytes(design):
            changed[image] = f"{file} is missing, changed or cut short."
    # Verilog may be edited, to bring in a vendor's RAM for one, and the simulation judges that.
    for source in changed.keys() & core.manifest.sources:
        warnings.warn(f"{changed.pop(source)} It was simulated as it is.", stacklevel=1)
    # An image has a digest of its own, which is of its words alone.
    images = [f"{path} is not the image that was generated." for path in core.changed_images()]
    return [*images, *(damage for path, damage in changed.items() if path not in core.manifest.images)]
