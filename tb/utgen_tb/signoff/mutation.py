"""Would the benches notice a fault? Each mutant is a core with one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from utgen_golden.support.errors import CheckFailed
from utgen_tb.signoff.equivalence import Prover
from utgen_tb.signoff.faults import Fault, Planted, plant
from utgen_tb.signoff.fixture import Fixture, Suite

LEAST_CAUGHT = 0.98  # of those that are not proved equivalent
MOST_MUTANTS = 5000
MUTANTS_A_BUILD = 100

_PATIENCE = 150  # seconds of longer proofs, for each mutant that no bench has caught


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

    @classmethod
    def of(cls, mutants: list[Mutant]) -> Self:
        caught = sum(mutant.caught_by is not None for mutant in mutants)
        equivalent = sum(mutant.equivalent for mutant in mutants)
        return cls(caught >= LEAST_CAUGHT * (len(mutants) - equivalent), caught, mutants, equivalent)

    @property
    def survivors(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if not (mutant.caught_by or mutant.equivalent)]


def try_mutants(fixture: Fixture, count: int, batch: range, seed: int) -> list[Mutant]:
    """One `batch` of the `count` that `seed` draws."""
    planted = plant(fixture, count, batch, seed)
    caught: dict[Fault, str] = {}
    # A fault may need two rare things at once, so the first suite runs again with another seed.
    for bench_seed, suite in enumerate([*fixture.suites, fixture.suites[0]]):
        if left := [fault for fault in planted.faults if fault not in caught]:
            caught |= catch(planted, left, suite, bench_seed)
    prover = cache(lambda: Prover(planted))
    return [
        Mutant(
            fault.effect,
            fault.signal,
            fault.source,
            caught.get(fault),
            fault not in caught and prover().is_equivalent(fault, _PATIENCE),
        )
        for fault in planted.faults
    ]


def catch(planted: Planted, faults: Sequence[Fault], suite: Suite, seed: int) -> dict[Fault, str]:
    """Gives the test that each fails. Raises `CheckFailed` if one fails with no fault, and so on any."""
    job = {"faults": [*map(planted.faults.index, faults)], "scenarios": suite.scenarios}
    hunt = "utgen_tb.signoff.hunt"
    simulation = planted.fixture.check(suite, job, seed=seed, optimization=1, last_bench=hunt).simulation
    if simulation.failures:
        raise CheckFailed(f"The core fails before it is mutated. {simulation.failures[0]}")
    suffix = suite.name and f" ({suite.name})"
    return {planted.faults[number]: test + suffix for number, test in simulation.answer["caught"]}
