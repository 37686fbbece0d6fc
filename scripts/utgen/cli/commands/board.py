"""`utgen board`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.choices import LaneChoices
from utgen.cli.arguments import ModelArgument, PlacerSeedOption
from utgen.cli.outcome import Outcome
from utgen.synthesis.targets import DEFAULT_SEED


def board(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The folder to write.")],
    seed: PlacerSeedOption = None,
    revision: Annotated[Literal["3.0", "3.1"], typer.Option(help="The one printed on a ULX3S.")] = "3.0",
    board: Annotated[
        Literal["ulx3s", "ecpix5"] | None,
        typer.Option(
            help="By default the ECPIX-5 for a published model or an external core, else the ULX3S."
        ),
    ] = None,
    **choices: Unpack[LaneChoices],
) -> Outcome:
    """Build a bitstream that puts a model behind the serial port of a ULX3S-85F or an ECPIX-5 85F."""
    seed = DEFAULT_SEED if seed is None else seed
    built = utgen.board(model, output, seed=seed, revision=revision, board=board, **choices)
    timing = f"routed at {built.fmax_mhz} MHz, for the board's {built.clock_mhz} MHz"
    if built.bitstream is None:
        return Outcome(
            built, [], f"The design is too slow: it {timing}. Try another --seed or fewer --lanes."
        )
    if built.board == "ulx3s":
        name = f"ULX3S v{built.revision}"
        loader = "`openFPGALoader -b ulx3s`"
        then = f"open the serial port at {built.baud} baud, and type"
    else:
        name, loader = "ECPIX-5", "`openFPGALoader -b ecpix5` for revision 02 or `-b ecpix5_r03` for 03"
        then = f"and run `utgen soc {shlex.quote(str(output / 'core'))} TEXT --port DEVICE`"
    text = [
        f"Wrote {built.bitstream} for the {name}: {built.lanes} lanes, {timing}.",
        f"Load it with {loader}, {then}.",
        "This design has been simulated and routed, but has not run on a board.",
    ]
    return Outcome(built, text)
