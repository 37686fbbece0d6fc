"""Would the benches notice a fault? Each mutant is a core with one, and is run by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from utgen_support.errors import CheckFailed
from utgen_support.progress import listening, stage
from utgen_tb.signoff.faults import Fault, Planted, plant
from utgen_tb.signoff.specimen import Specimen

# Some faults cannot show at the ports: in a counter's highest bits, in a field that an instruction ignores,
# or in a step's weight under Ouro's rule, which only the halting unit's own bench sees.
LEAST_CAUGHT = 0.95
MOST_MUTANTS = 5000

_BENCH_SEEDS = 3  # A fault may need two rare things at once.


@dataclass(frozen=True)
class Mutant:
    """A fault at one pin of the cell that is written at `source` and drives `signal`, if that has a name.

    `caught_by` is the first test that failed, or None.
    """

    fault: str
    signal: str
    source: str
    caught_by: str | None = None


@dataclass(frozen=True)
class Mutation:
    passed: bool
    caught: int
    mutants: list[Mutant]

    @property
    def survivors(self) -> list[Mutant]:
        return [mutant for mutant in self.mutants if mutant.caught_by is None]


def mutate(specimens: Sequence[Specimen], count: int, seed: int = 0) -> Mutation:
    """The `count` mutants are shared out evenly."""
    mutants = []
    for index, specimen in enumerate(specimens[:count]):
        mutants += _try_mutants(plant(specimen, len(range(index, count, len(specimens))), seed))
    caught = sum(mutant.caught_by is not None for mutant in mutants)
    return Mutation(caught >= LEAST_CAUGHT * len(mutants), caught, mutants)


def _try_mutants(planted: Planted) -> list[Mutant]:
    """Raises `CheckFailed` if the benches fail with no fault chosen, since then they would catch anything."""
    caught: dict[Fault, str] = {}
    with stage("Running mutants", len(planted.faults)) as progress:
        for seed in range(_BENCH_SEEDS):
            left = [fault for fault in planted.faults if fault not in caught]
            if left and (failures := run_mutant(planted, None, seed)):
                raise CheckFailed(f"The core fails before it is mutated. {failures[0]}")
            for fault in left:
                if failures := run_mutant(planted, fault, seed):
                    caught[fault] = failures[0].partition(":")[0]
                progress.done = len(caught)
    return [Mutant(each.effect, each.signal, each.source, caught.get(each)) for each in planted.faults]


def run_mutant(planted: Planted, fault: Fault | None, seed: int) -> list[str]:
    """The benches' failures."""
    with listening(None):
        return planted.with_fault(fault).check(seed=seed, fail_fast=True, optimization=1).simulation.failures
