"""`utgen.signoff`: every kind of evidence about a core, and whether each meets its target."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Generic, TypeVar

from utgen.cores.inputs import sample_inputs
from utgen.cores.journal import Journal
from utgen.cores.linting import Lint, lint_core
from utgen.cores.subject import Subject
from utgen.cores.verifying import Verification, verify_core
from utgen.store.folder import DamagedCore, read_core
from utgen.synthesis.netlist_check import NetlistRun, run_netlist
from utgen.synthesis.targets import SIMULATED_TARGETS, require_target
from utgen_golden.reference.random_model import random_inputs
from utgen_golden.support.errors import CheckFailed, InputError, flag
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import listening, stage
from utgen_hdl.export.files import core_rtl
from utgen_tb.formal.proofs import Proof, find_provers, prove
from utgen_tb.signoff import coverage, mutation
from utgen_tb.signoff.coverage import Coverage
from utgen_tb.signoff.fixture import THOROUGH_INPUTS, Fixture, small_cores
from utgen_tb.signoff.mutation import Mutation
from utgen_tb.signoff.soak import Soaked, soak
from utgen_tb.signoff.table_bounds import TableCheck, check_tables
from utgen_tb.signoff.translation import Translation, prove_translation
from utgen_tb.tools import toolchain

PARTS = ("lint", "equivalence", "verify", "coverage", "proofs", "tables", "mutation", "netlists", "soak")
MOST_SHAPES = 10_000
_WITHOUT_TOOLS = ("proofs", "tables")  # Theirs are Python packages.

Details = TypeVar("Details", covariant=True)


@dataclass(frozen=True)
class Finding(Generic[Details]):
    """One part's result. It has passed if it has no `shortfalls`. `details` has the figures of `lines`."""

    lines: list[str]
    shortfalls: list[str]
    details: Details | None = None
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "passed", not self.shortfalls)


@dataclass(frozen=True)
class Signoff:
    """`passed` speaks only of the `parts` that were run, and `left_out` names the others.

    The findings of those that are `resumed` come from a run that was cut short.
    """

    passed: bool
    seed: int
    parts: dict[str, Finding[object]]
    left_out: list[str]
    resumed: list[str] = field(default_factory=list)


def signoff(
    core: PathLike,
    *,
    parts: Sequence[str] | None = None,
    mutants: int = 200,
    targets: Sequence[str] | None = None,
    shapes: int = 20,
    itself: bool = False,
    seed: int = 0,
) -> Signoff:
    """Gather the evidence on a core.

    The parts are lint, equivalence, verify, coverage, proofs, tables, mutation, netlists and soak.
    Coverage and mutation judge the benches, and the netlists judge synthesis, so they take four small cores
    that have every unit. With `itself` they take this core, which may need hours. `shapes` counts the soak's
    random cores. `parts` and the netlists' `targets` are by default all.

    After a crash or an interruption, the same call takes up the parts that were finished.
    """
    parts, targets = PARTS if parts is None else parts, SIMULATED_TARGETS if targets is None else targets
    _require_known(parts, targets)
    for name, count, most in (("mutants", mutants, mutation.MOST_MUTANTS), ("shapes", shapes, MOST_SHAPES)):
        if not 1 <= count <= most:
            raise InputError(f"{flag(name)} is {count}; give 1 to {most:,}")
    read_core(core)
    if "proofs" in parts:
        find_provers()  # A refusal should not wait for the long parts.
    evidence = _Evidence(core, mutants, targets, shapes, itself, seed)
    journal = Journal(Path(core))
    findings = {part: evidence.finding(part, journal) for part in PARTS if part in parts}
    journal.close()
    passed = all(finding.passed for finding in findings.values())
    return Signoff(passed, seed, findings, [part for part in PARTS if part not in parts], journal.resumed)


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


@dataclass
class _Evidence:
    """A method for each of `PARTS`."""

    core: PathLike
    mutants: int
    targets: Sequence[str]
    shapes: int
    itself: bool
    seed: int

    def finding(self, part: str, journal: Journal) -> Finding[object]:
        amount = {"mutation": self.mutants, "netlists": list(self.targets), "soak": self.shapes}.get(part)
        tools = [] if part in _WITHOUT_TOOLS else [toolchain.find(name) for name in toolchain.NEEDS]
        try:
            return journal.result(part, getattr(self, part), amount, self.itself, self.seed, tools)
        except (CheckFailed, DamagedCore) as failure:
            return Finding(["no evidence, since the core fails"], [str(failure)])

    @cached_property
    def _own(self) -> Fixture:
        return own_core(self.core, self.seed)

    def _fixtures(self, *, builtin: bool, inputs: int) -> dict[str, Fixture]:
        if self.itself:
            return {"this core": self._own}
        cores = small_cores(builtin=builtin, inputs=inputs)
        return {f"the small {name} core": fixture for name, fixture in cores.items()}

    def lint(self) -> Finding[Lint]:
        result = lint_core(read_core(self.core))
        faults = [f"{tool}: {message}" for tool, message in result.messages.items() if message]
        verdict = "clean" if result.passed else "not clean"
        return Finding([f"{verdict} under Verilator, Icarus and Yosys"], faults, result)

    def equivalence(self) -> Finding[Translation]:
        core = read_core(self.core)
        manifest = core.manifest
        design = core.design() if core.is_current else Subject(self.core).new_design()
        is_asic = manifest.macros is not None
        written = core_rtl(design, manifest.top, manifest.weights, manifest.reset, asic=is_asic)
        # No RTLIL is stored, so it can be had again only for a core that this release would write.
        is_same = all(
            manifest.files.get(f"rtl/{name}") == hashlib.sha256(text).hexdigest()
            for name, text in written.files.items()
            if name.endswith(".v")
        )
        result = prove_translation(core.rtl() if is_same else written.files, written.rtlil)
        proved = result.modules - len(result.failures)
        lines = [f"{proved} of {result.modules} modules are proved equal to Amaranth's RTLIL"]
        if not is_same:
            lines.append("These are the modules that `generate` would write now, and not this older core's.")
        shortfalls = [f"{module}.v is not proved: {log}" for module, log in result.failures.items()]
        return Finding(lines, shortfalls, result)

    def verify(self) -> Finding[Verification]:
        result = verify_core(read_core(self.core), "verilator", self.seed)
        counts = f"{result.tokens_checked:,} tokens and {result.tensors_checked:,} tensors"
        return Finding([f"{counts} equal the integer model's"], result.failures, result)

    def coverage(self) -> Finding[Coverage]:
        lines, shortfalls, results = [], [], []
        for name, fixture in self._fixtures(builtin=True, inputs=THOROUGH_INPUTS).items():
            results.append(result := coverage.measure_coverage(fixture, self.seed))
            lines += [
                f"lines of {name} {result.lines}, and {result.waived_lines:,} waived",
                f"toggles {result.toggles}",
                f"functional bins {result.bins}",
            ]
            shortfalls += [f"The bin {missed!r} was never hit." for missed in result.missed_bins]
            if result.lines.hit < (coverage.LEAST_LINES if self.itself else 1) * result.lines.total:
                file, numbers = next(iter(result.missed_lines.items()))
                shortfalls.append(
                    f"Too few of the lines of {name} ran. One that did not: {file}:{numbers[0]}"
                )
        return Finding(lines, shortfalls, reduce(add, results))

    def proofs(self) -> Finding[list[Proof]]:
        is_current = read_core(self.core).is_current
        proofs = prove(self._own.design if is_current else Subject(self.core).new_design())
        lines = [
            f"{proof.name}: {'unbounded' if proof.unbounded else f'bounded at {proof.depth} cycles'}, "
            f"{proof.covers_reached} of {proof.covers} covers reached"
            for proof in proofs
        ]
        if not is_current:
            lines.append(
                "These are of the units that `generate` would write now, and not of this older core's."
            )
        return Finding(
            lines, [f"{proof.name}: {proof.failure}" for proof in proofs if not proof.passed], proofs
        )

    def tables(self) -> Finding[list[TableCheck]]:
        tables = check_tables()
        lines = [
            f"{table.name}: worst error {table.worst_error:.3g} {table.unit} (bound {table.bound:g}) "
            f"on {table.inputs:,} inputs"
            for table in tables
        ]
        return Finding(
            lines, [f"{table.name} is past its bound." for table in tables if not table.passed], tables
        )

    def mutation(self) -> Finding[Mutation]:
        # With no initial contents anywhere, a fault in a reset shows too.
        fixtures = self._fixtures(builtin=False, inputs=2)
        result = mutation.mutate(list(fixtures.values()), self.mutants, self.seed)
        caught = coverage.Share(result.caught, len(result.mutants) - result.equivalent)
        lines = [
            f"{caught} mutants caught, in {', '.join(fixtures)}",
            f"{result.equivalent:,} more are proved equivalent to their cores",
        ]
        lines += [f"survived: {mutant.source}, {mutant.fault}" for mutant in result.survivors[:10]]
        shortfall = f"Fewer than {mutation.LEAST_CAUGHT:.0%} of the mutants were caught."
        return Finding(lines, [] if result.passed else [shortfall], result)

    def netlists(self) -> Finding[list[NetlistRun]]:
        lines, runs = [], []
        for name, fixture in self._fixtures(builtin=True, inputs=2).items():
            for target in self.targets:
                runs.append(run := run_netlist(fixture, target))
                lines.append(f"{target}: {name} in {run.cells:,} cells, {run.tokens_checked} tokens right")
        return Finding(lines, [f"{run.target}: {failure}" for run in runs for failure in run.failures], runs)

    def soak(self) -> Finding[list[Soaked]]:
        runs = []
        with stage("Soaking random cores", self.shapes) as progress, listening(None):
            for seed in range(self.seed * self.shapes, (self.seed + 1) * self.shapes):
                runs.append(soak(seed))
                progress.done += 1
        right = sum(not run.failures for run in runs)
        line = (
            f"{right:,} of {len(runs):,} cores of random shapes equal their models, in the predicted cycles"
        )
        return Finding(
            [line], [f"shape {run.seed}: {failure}" for run in runs for failure in run.failures], runs
        )


def own_core(folder: PathLike, seed: int) -> Fixture:
    """The core as it lies in `folder`, with its model's samples and random inputs."""
    core, subject = read_core(folder), Subject(folder)
    inputs = sample_inputs(subject.model, THOROUGH_INPUTS // 2, seed)
    inputs += random_inputs(subject.model, THOROUGH_INPUTS - len(inputs), seed + 1)
    manifest = core.manifest
    return Fixture(core.rtl(), manifest.top, core.design(), manifest.weights == "builtin", inputs)
