"""`utgen generate`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import CoreChoices
from utgen.cli.arguments import BoardOption, ModelArgument
from utgen.cli.outcome import Outcome
from utgen.cli.summaries import against_float, token_cycles


def generate(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CORE", help="The folder to write.")],
    board: BoardOption = None,
    **choices: Unpack[CoreChoices],
) -> Outcome:
    """Quantize a model and write its core."""
    from utgen.store.folder import read_core  # It is slow to import, and `--help` does without it.

    folder = utgen.generate(model, output, board=board, **choices)
    core = read_core(folder).manifest
    summary = (
        f"Wrote {folder}: {core.top}, {core.lanes} lanes, in {len(core.sources)} Verilog files; "
        f"about {token_cycles(core)}."
    )
    data = {"core": folder, **core.model_dump(exclude={"files"})}
    text = [summary, f"Its {against_float(core)}."]
    if memory := core.memory:
        text.append(
            f"It needs {memory.bytes:,} bytes of external memory, with {memory.image} at their start."
        )
    if general := core.general:
        text.append(
            f"It is a general core, for models of a width up to {general.max_width:,} and a context up to "
            f"{core.context:,}. `utgen pack` gives the image of another."
        )
    return Outcome(data, text)
