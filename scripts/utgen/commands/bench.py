"""`utgen.bench`: runs workloads and studies by their names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from utgen.benchmarks import conversations, drafts, stopwatch, studies
from utgen.benchmarks.energy import energy
from utgen.benchmarks.measuring import Measurement, measure
from utgen.benchmarks.studies import Rows
from utgen.benchmarks.workloads import BENCHMARKS, SLOT_BENCHMARKS, STREAMING_BENCHMARKS
from utgen.reporting import charts
from utgen.reporting.plot_file import require_plot_file, write_plot
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import stage


@dataclass(frozen=True)
class Bench:
    """Each of the `studies` is a table, with a dictionary for each row."""

    workloads: list[Measurement]
    studies: dict[str, Rows]


def bench(
    names: str | Sequence[str] = (),
    *,
    simulate: bool = True,
    clock_mhz: float | None = None,
    liberty: PathLike | None = None,
    against: PathLike | None = None,
    text: str | Path | Sequence[PathLike] = (),
    output: PathLike | None = None,
) -> Bench:
    """Run the workloads and studies that are named, or else those with one slot and no memory port.

    A workload runs on the RTL under Verilator, and `CheckFailed` is raised unless its tokens and cycles are
    the expected ones. Without `simulate` its cycles are only predicted. The study "words" needs `clock_mhz`,
    and "energy" a `liberty` file. "savings" brings "depths" with it. "prose-halting" can hold that model
    `against` another. "llama.cpp" scores each file of `text`, and draws its plot in the SVG file `output`.
    """
    texts = [text] if isinstance(text, str | Path) else list(text)
    through_dram = {
        f"{name}-dram": partial(studies.through_dram, STREAMING_BENCHMARKS[name])
        for name in ("translate", "chat")
    }
    known: dict[str, Callable[[], Rows]] = {
        "savings": studies.savings,
        "depths": studies.depths,
        "energy": lambda: energy(liberty or ""),
        "context": lambda: studies.context(simulate=simulate),
        "words": lambda: stopwatch.words(clock_mhz or 0),
        "generator": stopwatch.generator,
        "published": stopwatch.published,
        "simulator": stopwatch.simulator,
        "chat-turn": conversations.turn,
        "chat-long": conversations.long,
        "chat-samplers": conversations.samplers,
        **{
            name: partial(drafts.gain, each, simulate=simulate)
            for name, each in drafts.DRAFT_BENCHMARKS.items()
        },
        "prose-halting": partial(drafts.with_halting, against),
        "llama.cpp": partial(_quality, texts, output),
        **through_dram,
    }
    workloads = BENCHMARKS | STREAMING_BENCHMARKS | SLOT_BENCHMARKS
    names = [names] if isinstance(names, str) else list(names or BENCHMARKS)
    if "savings" in names:
        names.append("depths")
    names = list(dict.fromkeys(names))
    for name in names:
        if name not in workloads | known:
            raise InputError(
                f"There is no benchmark {name!r}. Choose from {', '.join([*workloads, *known])}."
            )
        if name in through_dram and not simulate:
            raise InputError(f"LiteDRAM's cycles cannot be predicted. Run {name!r} without --no-simulate.")
    if "words" in names and not 1 <= (clock_mhz or 0) <= 10_000:
        raise InputError(
            "The study 'words' needs --clock: 1 to 10,000 MHz, as `utgen synth --route` reports it."
        )
    if "energy" in names and (liberty is None or not simulate):
        raise InputError(
            "The study 'energy' simulates standard cells. Give --liberty, and not --no-simulate."
        )
    if ("llama.cpp" in names) != bool(text) or (output and not text):
        raise InputError("The study 'llama.cpp' needs --text, and no other takes that or --output.")
    if output:
        require_plot_file(output)

    result = Bench([], {})
    for name in names:
        with stage(f"Measuring {name}"):
            if name in workloads:
                result.workloads.append(measure(name, workloads[name], simulate=simulate))
            else:
                result.studies[name] = known[name]()
    return result


def _quality(texts: Sequence[PathLike], output: PathLike | None) -> Rows:
    from utgen.benchmarks.quality import against_llama_cpp  # It needs an extra.

    rows = against_llama_cpp(texts)
    if output:
        write_plot(output, charts.divergence_against_bytes(rows))
    return rows
