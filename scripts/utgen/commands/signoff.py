"""`utgen.signoff`: every kind of evidence about a core, and whether each meets its target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib

from utgen.cores.evidence import Evidence, Finding, Part
from utgen.cores.journal import Job, Journal, Outcome
from utgen.store.folder import read_core
from utgen.synthesis.targets import SIMULATED_TARGETS, require_target
from utgen_golden.support.errors import InputError, flag
from utgen_golden.support.output import PathLike
from utgen_tb.formal.proofs import find_provers
from utgen_tb.signoff.mutation import MOST_MUTANTS

PARTS = ("lint", "equivalence", "verify", "coverage", "proofs", "tables", "mutation", "netlists", "soak")
MOST_SHAPES, MOST_JOBS = 10_000, 1024
_LONGEST = ("mutation", "netlists", "proofs")  # These begin first, so that none runs alone at the end.


@dataclass(frozen=True)
class Signoff:
    """`passed` speaks only of the `parts` that were run, and `left_out` names the others.

    The findings of those that are `resumed` come from an earlier run: one that was cut short or, where no
    core changes them, any. `cpu_seconds` has what each part took when it ran.
    """

    passed: bool
    seed: int
    parts: dict[str, Finding[object]]
    left_out: list[str]
    resumed: list[str] = field(default_factory=list)
    cpu_seconds: dict[str, int] = field(default_factory=dict, compare=False)


def signoff(
    core: PathLike,
    *,
    parts: Sequence[str] | None = None,
    mutants: int = 200,
    targets: Sequence[str] | None = None,
    shapes: int = 20,
    itself: bool = False,
    seed: int = 0,
    jobs: int | None = None,
) -> Signoff:
    """Gather the evidence on a core.

    The parts are lint, equivalence, verify, coverage, proofs, tables, mutation, netlists and soak.
    Coverage and mutation judge the benches, and the netlists judge synthesis, so they take four small cores
    that have every unit. With `itself` they take this core, which may need hours. `shapes` counts the soak's
    random cores. `parts` and the netlists' `targets` are by default all, and `jobs` one for each processor.

    A part that no core changes is not run again once it has passed. After a crash or an interruption, the
    same call takes up whatever was finished.
    """
    parts, targets = PARTS if parts is None else parts, SIMULATED_TARGETS if targets is None else targets
    jobs = joblib.cpu_count() if jobs is None else jobs
    _require_known(parts, targets)
    counts = {"mutants": (mutants, MOST_MUTANTS), "shapes": (shapes, MOST_SHAPES), "jobs": (jobs, MOST_JOBS)}
    for name, (count, most) in counts.items():
        if not 1 <= count <= most:
            raise InputError(f"{flag(name)} is {count}; give 1 to {most:,}")
    read_core(core)
    if "proofs" in parts:
        find_provers()  # A refusal should not wait for the long parts.

    evidence = Evidence(Path(core).resolve(), mutants, targets, shapes, itself, seed)
    plans: dict[str, Part] = {name: getattr(evidence, name)() for name in PARTS if name in parts}
    journal = Journal()
    order = sorted(plans, key=lambda name: name not in _LONGEST)
    outcomes = journal.run([job for name in order for job in plans[name].jobs], jobs)
    findings = {name: _finding(part, outcomes) for name, part in plans.items()}
    for name, part in plans.items():
        for job in part.jobs:
            if job.core or not findings[name].passed:
                journal.forget(job)
    return Signoff(
        passed=all(finding.passed for finding in findings.values()),
        seed=seed,
        parts=findings,
        left_out=[name for name in PARTS if name not in parts],
        resumed=[name for name, part in plans.items() if journal.recalled.issuperset(part.jobs)],
        cpu_seconds={
            name: round(sum(outcomes[job].cpu_seconds for job in part.jobs)) for name, part in plans.items()
        },
    )


def _finding(part: Part, outcomes: dict[Job, Outcome[Any]]) -> Finding[object]:
    if failures := [failure for job in part.jobs if (failure := outcomes[job].failure)]:
        return Finding(["no evidence, since the core fails"], [*dict.fromkeys(failures)])
    return part.judge(*(outcomes[job].result for job in part.jobs))


def _require_known(parts: Sequence[str], targets: Sequence[str]) -> None:
    if not parts or not targets:
        raise InputError("There is nothing to do. Give at least one --part and one --target.")
    for part in parts:
        if part not in PARTS:
            raise InputError(f"There is no --part {part!r}. Choose from {', '.join(PARTS)}.")
    for target in targets:
        require_target(target)
        if target not in SIMULATED_TARGETS:
            raise InputError(f"Some cells of --target {target} have no model. Give --target xilinx.")
