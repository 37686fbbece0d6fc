"""`utgen bench`."""

from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer
from rich.console import RenderableType

import utgen
from utgen.cli.outcome import Outcome, table

_NAMES = (
    "Workloads (tiny, small, wide, g2p-64, g2p-128; by default all of these), "
    "workloads with external memory (translate, chat, chat-6, chat-5, chat-4, "
    "looped, chat-ports, wide-ports, 7b-layers, "
    "translate-general, chat-general, looped-general), "
    "workloads with four slots (tiny-queued, small-queued, g2p-queued, looped-slots, chat-first, "
    "translate-first, chat-queued) "
    "and studies (savings, depths, energy, context, words, generator, published, simulator, "
    "chat-turn, chat-long, chat-samplers, translate-dram, chat-dram, "
    "prose, prose-wrong, prose-halting, chat-open, chat-grounded, chat-wrong, llama.cpp)."
)


def bench(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help=_NAMES)] = None,
    simulate: Annotated[bool, typer.Option(help="Run the RTL, or else only predict its cycles.")] = True,
    clock: Annotated[float | None, typer.Option(metavar="MHZ", help="A routed clock, for `words`.")] = None,
    liberty: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Standard cells, for `energy`.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="A model that does not loop, for `prose-halting`.")
    ] = None,
    text: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Text to score, for `llama.cpp`. Repeat it for more."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.svg", help="The plot of `llama.cpp`.")
    ] = None,
) -> Outcome:
    """Count the RTL's cycles on fixed workloads, beside other designs'."""
    result = utgen.bench(
        names or (),
        simulate=simulate,
        clock_mhz=clock,
        liberty=liberty,
        against=against,
        text=text or (),
        output=output,
    )
    lines = _workloads(result.workloads) if result.workloads else []
    for name, rows in result.studies.items():
        headings = [key.replace("_per_", " a ") for key in rows[0]]
        lines += ["", f"{name}:", table(headings, [list(row.values()) for row in rows])]
    return Outcome(result, lines if result.workloads else lines[1:])


def _workloads(measured: "list[utgen.Measurement]") -> list[RenderableType]:
    headings: tuple[str, ...] = (
        "workload",
        "lanes",
        "DSPs",
        "bits",
        "tokens",
        "cycles",
        "a token",
        "multiplier use",
    )
    ours = [
        (
            run.name,
            run.lanes,
            run.dsps,
            run.operands,
            run.tokens,
            run.cycles,
            round(run.cycles_per_token),
            f"{run.multiplier_use:.1%}",
        )
        for run in measured
    ]
    how = (
        "Simulated under Verilator; every token equals the integer model's."
        if measured[0].simulated
        else "Predicted, and not simulated."
    )
    text: list[RenderableType] = [how, "", table(headings, ours)]

    headings = ("workload", "baseline", "DSPs", "bits", "cycles a token", "multiplier use", "our speed")
    theirs = [
        (
            run.name,
            peer.name,
            peer.dsps or "",
            peer.operands,
            peer.cycles_per_token,
            f"{peer.multiplier_use:.1%}",
            f"{run.speedup:.2f}x",
        )
        for run in measured
        if (peer := run.baseline)
    ]
    if theirs:
        text += ["", table(headings, theirs)]

    streamed = [
        (
            run.name,
            run.bus_bits,
            f"{run.bus_use:.1%}",
            f"{run.bus_use_with_scales:.1%}",
            run.predicted_cycles,
            *astuple(run.split),
        )
        for run in measured
        if run.split
    ]
    if streamed:
        source = "by the core's counters" if measured[0].simulated else "predicted"
        cycles = ("predicted cycles", f"{source}: waiting for memory", "computing", "waiting for the host")
        text += ["", table(("on the ideal memory", "bus bits", "bus use", "with scales", *cycles), streamed)]

    shared = [
        (run.name, run.slots, alone, f"{alone / run.cycles:.2f}x")
        for run in measured
        if (alone := run.one_slot_cycles)
    ]
    if shared:
        text += ["", table(("workload", "slots", "predicted cycles with one", "speed"), shared)]

    operations = dict.fromkeys(operation for run in measured for operation in run.by_operation)
    shares = [
        (operation, *(round(run.by_operation.get(operation, 0) / run.tokens) for run in measured))
        for operation in operations
    ]
    return [*text, "", table(("cycles a token", *(run.name for run in measured)), shares)]
