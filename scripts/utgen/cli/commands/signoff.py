"""`utgen signoff`."""

from typing import Annotated

import typer
from rich.console import RenderableType

import utgen
from utgen.cli.arguments import CoreArgument, SeedOption
from utgen.cli.outcome import Outcome, table

_PARTS = "lint, equivalence, verify, coverage, proofs, tables, mutation, netlists or soak"


def signoff(
    core: CoreArgument,
    part: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Only this part: {_PARTS}. May be repeated.")
    ] = None,
    mutants: Annotated[int, typer.Option(metavar="N", help="Faults to plant.")] = 200,
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this target's netlist. May be repeated.")
    ] = None,
    shapes: Annotated[int, typer.Option(metavar="N", help="Random cores in the soak.")] = 20,
    itself: Annotated[
        bool, typer.Option("--itself", help="Cover, mutate and synthesize this core, and not the small ones.")
    ] = False,
    seed: SeedOption = 0,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Jobs at once. By default one for each processor.")
    ] = None,
) -> Outcome:
    """Gather all the evidence that a core is right."""
    result = utgen.signoff(
        core, parts=part, mutants=mutants, targets=target, shapes=shapes, itself=itself, seed=seed, jobs=jobs
    )
    rows = []
    for name, finding in result.parts.items():
        first, *others = finding.lines
        rows += [
            (name, "passed" if finding.passed else "FAILED", first),
            *(("", "", line) for line in others),
        ]
    text: list[RenderableType] = [table(None, rows)]
    if result.resumed:
        text.append(f"Kept from an earlier run: {', '.join(result.resumed)}.")
    if result.left_out:
        text.append(f"Not run: {', '.join(result.left_out)}.")
    shortfalls = [
        f"{name}: {shortfall}" for name, finding in result.parts.items() for shortfall in finding.shortfalls
    ]
    return Outcome(result, text, "\n".join(shortfalls) or None)
