"""The parts of a sign-off: the jobs of each, and what their results amount to."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from utgen.cores.inputs import sample_inputs
from utgen.cores.journal import Job
from utgen.cores.linting import Lint, lint_core
from utgen.cores.subject import Subject
from utgen.cores.verifying import Verification, verify_core
from utgen.store.folder import read_core
from utgen.synthesis.netlist_check import NetlistRun, run_netlist
from utgen_golden.reference.random_model import random_inputs
from utgen_golden.support.output import PathLike
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import core_rtl
from utgen_tb.formal import proofs
from utgen_tb.formal.proofs import Proof
from utgen_tb.signoff import coverage, mutation
from utgen_tb.signoff.coverage import Coverage, Share
from utgen_tb.signoff.fixture import THOROUGH_INPUTS, Fixture, Suite
from utgen_tb.signoff.mutation import Mutant, Mutation
from utgen_tb.signoff.small_cores import SMALL_CORES, small_core
from utgen_tb.signoff.soak import Soaked, soak
from utgen_tb.signoff.table_bounds import TableCheck, check_tables
from utgen_tb.signoff.translation import Translation, prove_translation

Details = TypeVar("Details", covariant=True)
Specimen = str | Path
"""The name of a small core, or the folder of the user's."""

_SHAPES_A_JOB = 5
_NETLIST_INPUTS = 2


@dataclass(frozen=True)
class Finding(Generic[Details]):
    """One part's result. It has passed if it has no `shortfalls`. `details` has the figures of `lines`."""

    lines: list[str]
    shortfalls: list[str]
    details: Details | None = None
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "passed", not self.shortfalls)


class Part(NamedTuple):
    """`judge` takes the result of each of the `jobs`."""

    jobs: list[Job]
    judge: Callable[..., Finding[Any]]


@dataclass(frozen=True)
class Evidence:
    """A method for each part."""

    core: Path
    mutants: int
    targets: Sequence[str]
    shapes: int
    itself: bool
    seed: int

    def lint(self) -> Part:
        def judge(result: Lint) -> Finding[Lint]:
            faults = [f"{tool}: {message}" for tool, message in result.messages.items() if message]
            verdict = "clean" if result.passed else "not clean"
            return Finding([f"{verdict} under Verilator, Icarus and Yosys"], faults, result)

        return Part([_on(self.core, _lint)], judge)

    def equivalence(self) -> Part:
        def judge(found: tuple[Translation, bool]) -> Finding[Translation]:
            result, is_same = found
            proved = result.modules - len(result.failures)
            lines = [f"{proved} of {result.modules} modules are proved equal to Amaranth's RTLIL"]
            if not is_same:
                lines.append(
                    "These are the modules that `generate` would write now, and not this older core's."
                )
            shortfalls = [f"{module}.v is not proved: {log}" for module, log in result.failures.items()]
            return Finding(lines, shortfalls, result)

        return Part([_on(self.core, _translate)], judge)

    def verify(self) -> Part:
        def judge(result: Verification) -> Finding[Verification]:
            counts = f"{result.tokens_checked:,} tokens and {result.tensors_checked:,} tensors"
            return Finding([f"{counts} equal the integer model's"], result.failures, result)

        return Part([_on(self.core, _verify, self.seed)], judge)

    def coverage(self) -> Part:
        def judge(*results: Coverage) -> Finding[Coverage]:
            lines, shortfalls = [], []
            for name, result in zip(map(_title, self._specimens), results, strict=True):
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

        return Part([_on(specimen, _cover, self.seed) for specimen in self._specimens], judge)

    def proofs(self) -> Part:
        def judge(*results: Proof | None) -> Finding[list[Proof]]:
            found = [proof for proof in results if proof]
            lines = [
                f"{proof.name}: {'unbounded' if proof.unbounded else f'bounded at {proof.depth} cycles'}, "
                f"{proof.covers_reached} of {proof.covers} covers reached"
                for proof in found
            ]
            if not read_core(self.core).is_current:
                lines.append(
                    "These are of the units that `generate` would write now, and not of this older core's."
                )
            return Finding(
                lines, [f"{proof.name}: {proof.failure}" for proof in found if not proof.passed], found
            )

        return Part([_on(self.core, _prove, harness) for harness in proofs.HARNESSES], judge)

    def tables(self) -> Part:
        def judge(tables: list[TableCheck]) -> Finding[list[TableCheck]]:
            lines = [
                f"{table.name}: worst error {table.worst_error:.3g} {table.unit} (bound {table.bound:g}) "
                f"on {table.inputs:,} inputs"
                for table in tables
            ]
            return Finding(
                lines, [f"{table.name} is past its bound." for table in tables if not table.passed], tables
            )

        return Part([Job(check_tables)], judge)

    def mutation(self) -> Part:
        """The mutants are shared out evenly."""
        specimens = self._specimens[: self.mutants]

        def judge(*batches: list[Mutant]) -> Finding[Mutation]:
            result = Mutation.of([*chain(*batches)])
            caught = Share(result.caught, len(result.mutants) - result.equivalent)
            lines = [
                f"{caught} mutants caught, in {', '.join(map(_title, specimens))}",
                f"{result.equivalent:,} more are proved equivalent to their cores",
            ]
            lines += [f"survived: {mutant.source}, {mutant.fault}" for mutant in result.survivors[:10]]
            shortfall = f"Fewer than {mutation.LEAST_CAUGHT:.0%} of the mutants were caught."
            return Finding(lines, [] if result.passed else [shortfall], result)

        jobs = []
        for index, specimen in enumerate(specimens):
            count = len(range(index, self.mutants, len(specimens)))
            batches = _split(range(count), mutation.MUTANTS_A_BUILD)
            jobs += [_on(specimen, _mutate, count, batch, self.seed) for batch in batches]
        return Part(jobs, judge)

    def netlists(self) -> Part:
        pairs = [(specimen, target) for specimen in self._specimens for target in self.targets]

        def judge(*runs: NetlistRun) -> Finding[list[NetlistRun]]:
            lines = [
                f"{target}: {_title(specimen)} in {run.cells:,} cells, {run.tokens_checked} tokens right"
                for (specimen, target), run in zip(pairs, runs, strict=True)
            ]
            failures = [f"{run.target}: {failure}" for run in runs for failure in run.failures]
            return Finding(lines, failures, [*runs])

        return Part([_on(specimen, _synthesize, target, self.seed) for specimen, target in pairs], judge)

    def soak(self) -> Part:
        def judge(*batches: list[Soaked]) -> Finding[list[Soaked]]:
            runs = [*chain(*batches)]
            right = f"{sum(not run.failures for run in runs):,} of {len(runs):,}"
            line = f"{right} cores of random shapes equal their models, in the predicted cycles"
            return Finding(
                [line], [f"shape {run.seed}: {failure}" for run in runs for failure in run.failures], runs
            )

        seeds = range(self.seed * self.shapes, (self.seed + 1) * self.shapes)
        return Part([Job(_soak, batch) for batch in _split(seeds, _SHAPES_A_JOB)], judge)

    @property
    def _specimens(self) -> list[Specimen]:
        return [self.core] if self.itself else [*SMALL_CORES]


def own_core(folder: PathLike, seed: int) -> Fixture:
    """The core as it lies in `folder`, with its model's samples and random inputs."""
    core, subject = read_core(folder), Subject(folder)
    inputs = sample_inputs(subject.model, THOROUGH_INPUTS // 2, seed)
    inputs += random_inputs(subject.model, THOROUGH_INPUTS - len(inputs), seed + 1)
    manifest = core.manifest
    return Fixture(core.rtl(), manifest.top, manifest.weights == "builtin", [Suite.of(core.design(), inputs)])


def _on(specimen: Specimen, work: Callable[..., object], *arguments: object) -> Job:
    return Job(work, specimen, *arguments, core=specimen if isinstance(specimen, Path) else None)


def _split(numbers: range, most: int) -> list[range]:
    return [numbers[first : first + most] for first in range(0, len(numbers), most)]


def _title(specimen: Specimen) -> str:
    return "this core" if isinstance(specimen, Path) else f"the small {specimen} core"


def _fixture(specimen: Specimen, seed: int, *, builtin: bool, inputs: int) -> Fixture:
    if isinstance(specimen, Path):
        return own_core(specimen, seed)
    return small_core(specimen, builtin=builtin, inputs=inputs)


def _present_design(folder: Path) -> Design:
    core = read_core(folder)
    return core.design() if core.is_current else Subject(folder).new_design()


# The jobs. Each may run in a process of its own.


def _lint(folder: Path) -> Lint:
    return lint_core(read_core(folder))


def _translate(folder: Path) -> tuple[Translation, bool]:
    """No RTLIL is stored, so it can be had again only if this release would write the same core."""
    core = read_core(folder)
    manifest = core.manifest
    is_asic = manifest.macros is not None
    written = core_rtl(_present_design(folder), manifest.top, manifest.weights, manifest.reset, asic=is_asic)
    is_same = all(
        manifest.files.get(f"rtl/{name}") == hashlib.sha256(text).hexdigest()
        for name, text in written.files.items()
        if name.endswith(".v")
    )
    return prove_translation(core.rtl() if is_same else written.files, written.rtlil), is_same


def _verify(folder: Path, seed: int) -> Verification:
    return verify_core(read_core(folder), "verilator", seed)


def _prove(folder: Path, harness: type[proofs.Harness]) -> Proof | None:
    design = _present_design(folder)
    return proofs.prove_one(harness, design) if harness.applies(design) else None


def _cover(specimen: Specimen, seed: int) -> Coverage:
    return coverage.measure_coverage(_fixture(specimen, seed, builtin=True, inputs=THOROUGH_INPUTS), seed)


def _mutate(specimen: Specimen, count: int, batch: range, seed: int) -> list[Mutant]:
    # With no initial contents anywhere, a fault in a reset shows too.
    return mutation.try_mutants(
        _fixture(specimen, seed, builtin=False, inputs=THOROUGH_INPUTS), count, batch, seed
    )


def _synthesize(specimen: Specimen, target: str, seed: int) -> NetlistRun:
    return run_netlist(_fixture(specimen, seed, builtin=True, inputs=_NETLIST_INPUTS), target)


def _soak(seeds: range) -> list[Soaked]:
    return [soak(seed) for seed in seeds]
