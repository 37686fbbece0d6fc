"""Would the benches notice a fault? Each mutant is a core with one, and is run by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from utgen_golden.support.errors import CheckFailed
from utgen_golden.support.progress import listening, stage
from utgen_tb.signoff.equivalence import Prover
from utgen_tb.signoff.faults import Fault, Planted, plant
from utgen_tb.signoff.fixture import Fixture

LEAST_CAUGHT = 0.98  # of those that are not proved equivalent
MOST_MUTANTS = 5000

_BENCH_SEEDS = 4  # A fault may need two rare things at once.
_PATIENCE = 150  # seconds of longer proofs, for each mutant that is left at the end


@dataclass(frozen=True)
class Mutant:
    """A fault at one pin of the cell that is written at `source` and drives `signal`, if that has a name.

    `caught_by` is the first test that failed, or None. Of an `equivalent` one it is proved that none could.
    """

    fault: str
    signal: str
    source: str
    caught_by: str | None = None
    equivalent: bool = False


@dataclass(frozen=True)
class Mutation:
    passed: bool
    caught: int
    mutants: list[Mutant]
    equivalent: int = 0

    @property
    def survivors(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if not (mutant.caught_by or mutant.equivalent)]


def mutate(fixtures: Sequence[Fixture], count: int, seed: int = 0) -> Mutation:
    """The `count` mutants are shared out evenly."""
    mutants = []
    for index, fixture in enumerate(fixtures[:count]):
        mutants += _try_mutants(plant(fixture, len(range(index, count, len(fixtures))), seed))
    caught = sum(mutant.caught_by is not None for mutant in mutants)
    equivalent = sum(mutant.equivalent for mutant in mutants)
    return Mutation(caught >= LEAST_CAUGHT * (len(mutants) - equivalent), caught, mutants, equivalent)


def _try_mutants(planted: Planted) -> list[Mutant]:
    """The cheapest way to settle a mutant comes first."""
    caught, equivalent = dict[Fault, str](), set[Fault]()
    prover = cache(lambda: Prover(planted))

    def unsettled() -> list[Fault]:
        return [fault for fault in planted.faults if fault not in caught and fault not in equivalent]

    def prove(patience: float) -> None:
        with stage("Proving survivors equivalent"):
            equivalent.update(fault for fault in unsettled() if prover().is_equivalent(fault, patience))

    caught |= _catch(planted, unsettled(), 0)
    prove(0)
    for seed in range(1, _BENCH_SEEDS):
        caught |= _catch(planted, unsettled(), seed)
    prove(_PATIENCE)
    return [
        Mutant(fault.effect, fault.signal, fault.source, caught.get(fault), fault in equivalent)
        for fault in planted.faults
    ]


def _catch(planted: Planted, faults: list[Fault], seed: int) -> dict[Fault, str]:
    """Raises `CheckFailed` if the benches fail with no fault chosen, since then they would catch anything."""
    caught = {}
    with stage("Running mutants", len(faults)) as progress:
        for fault in faults:
            if failures := run_mutant(planted, fault, seed):
                caught[fault] = failures[0].partition(":")[0]
            progress.done += 1
        if caught and (failures := run_mutant(planted, None, seed)):
            raise CheckFailed(f"The core fails before it is mutated. {failures[0]}")
    return caught


def run_mutant(planted: Planted, fault: Fault | None, seed: int) -> list[str]:
    """The benches' failures."""
    with listening(None):
        return planted.with_fault(fault).check(seed=seed, fail_fast=True, optimization=1).simulation.failures
