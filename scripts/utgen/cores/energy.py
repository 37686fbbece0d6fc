"""The energy that a core's logic takes for a token, on the model's sample inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from utgen.cores.folder import Core
from utgen.cores.subject import Subject
from utgen.integration.image import image_path
from utgen.integration.vectors import CANDIDATES, LONGEST, Sample, vectors_text
from utgen.synthesis.switching import Meter, Run
from utgen_golden.model.settings import Settings

MOST_CYCLES_A_TOKEN = 100_000  # Gates run at about a thousand cycles a second.
_ENOUGH_CYCLES = 20_000


@dataclass(frozen=True)
class Energy:
    """For each token. The nanojoules are the logic's; the RAMs' follow from the bits and their datasheets."""

    nanojoules: float
    clock_nanojoules: float  # of those, what the flip-flops' clock pins take and what leaks
    ram_bits_read: int
    ram_bits_written: int
    cycles: int
    tokens_simulated: int

    @classmethod
    def of(cls, meter: Meter, runs: Sequence[Run]) -> "Energy":
        tokens, cycles = sum(int(run.gives_token.sum()) for run in runs), sum(len(run.joules) for run in runs)
        return cls(
            nanojoules=round(float(sum(run.joules.sum() for run in runs)) * 1e9 / tokens, 1),
            clock_nanojoules=round(meter.prices.cycle * cycles * 1e9 / tokens, 1),
            ram_bits_read=round(sum(run.bits_read.sum() for run in runs) / tokens),
            ram_bits_written=round(sum(run.bits_written.sum() for run in runs) / tokens),
            cycles=round(cycles / tokens),
            tokens_simulated=tokens,
        )


def testbench_files(core: Core) -> list[bytes]:
    parts = ["testbench", "memory"] if core.manifest.memory else ["testbench"]
    return [core.read(f"testbench/{core.manifest.top}_{part}.v") for part in parts]


def measure_energy(core: Core, meter: Meter) -> Energy:
    design, samples = core.design(), list[Sample]()
    for ids in Subject(core.folder).short_samples(CANDIDATES, LONGEST):
        if sum(sample.cycles for sample in samples) < _ENOUGH_CYCLES:
            samples.append(Sample.of(design, ids, Settings(token_limit=LONGEST)))
    runs = meter.run(vectors_text(design, samples), core.read(image_path(core.manifest.top)))
    return Energy.of(meter, runs[: len(samples)])  # The vectors end with a request that is refused.
