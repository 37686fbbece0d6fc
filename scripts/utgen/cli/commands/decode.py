"""`utgen decode`."""

from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.cli.arguments import IdsOption, InputsArgument, ModelArgument, SeedOption
from utgen.cli.outcome import Outcome
from utgen.cli.summaries import replies_table
from utgen.cores.choices import DesignChoices


def decode(
    model: ModelArgument,
    inputs: InputsArgument,
    on: Annotated[
        Literal["float", "integer", "verilator", "icarus"],
        typer.Option(help="What runs the model. A simulator is checked against the integer model."),
    ] = "integer",
    ids: IdsOption = False,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Sample at this temperature; 0 is greedy.")
    ] = 0,
    seed: SeedOption = 0,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Decode inputs, on a golden model or on the RTL."""
    results = utgen.decode(model, inputs, on=on, ids=ids, temperature=temperature, seed=seed, **choices)
    return Outcome({"results": results}, [replies_table(results)])
