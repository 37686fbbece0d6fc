"""`utgen board`."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.cli.arguments import ModelArgument, SeedOption
from utgen.cli.outcome import Outcome
from utgen.cores.choices import LaneChoices


def board(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write.")],
    seed: SeedOption = 0,
    revision: Annotated[Literal["3.0", "3.1"], typer.Option(help="The one printed on the board.")] = "3.0",
    **choices: Unpack[LaneChoices],
) -> Outcome:
    """Build a bitstream that puts a model behind the serial port of a ULX3S-85F."""
    built = utgen.board(model, output, seed=seed, revision=revision, **choices)
    timing = f"routed at {built.fmax_mhz} MHz, for the board's {built.clock_mhz} MHz"
    if built.bitstream is None:
        return Outcome(
            built, [], f"The design is too slow: it {timing}. Try another --seed or fewer --lanes."
        )
    text = [
        f"Wrote {built.bitstream} for the ULX3S v{built.revision}: {built.lanes} lanes, {timing}.",
        f"Load it with `openFPGALoader -b ulx3s`, open the serial port at {built.baud} baud, and type.",
        "This design has been simulated and routed, but has not run on a board.",
    ]
    return Outcome(built, text)
