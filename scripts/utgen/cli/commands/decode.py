"""`utgen decode`."""

import sys
from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.choices import DesignChoices
from utgen.cli.arguments import IdsOption, InputsArgument, ModelArgument, SeedOption
from utgen.cli.display import tell, write
from utgen.cli.outcome import JsonSwitch, Outcome
from utgen.cli.summaries import cut_short, replies_table


def decode(
    model: ModelArgument,
    inputs: InputsArgument,
    on: Annotated[
        Literal["float", "integer", "verilator", "icarus"],
        typer.Option(help="What runs the model. A simulator is checked against the integer model."),
    ] = "integer",
    ids: IdsOption = False,
    chat: Annotated[
        bool, typer.Option("--chat", help="Wrap each input in the model's chat template.")
    ] = False,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The most tokens in a reply.")] = None,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Sample at this temperature; 0 is greedy.")
    ] = 0,
    seed: SeedOption = 0,
    as_json: JsonSwitch = False,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Decode inputs, on a golden model or on the RTL."""
    shown = []

    def show(text: str) -> None:
        shown.append(text)
        write(sys.stdout, text)

    results = utgen.decode(
        model,
        inputs,
        on=on,
        ids=ids,
        chat=chat,
        max_tokens=max_tokens,
        temperature=temperature,
        seed=seed,
        on_text=None if as_json else show,
        **choices,
    )
    if not shown:
        return Outcome({"results": results}, [replies_table(results), *cut_short(results)])
    for line in cut_short(results):  # Standard output holds the replies alone.
        tell(line)
    return Outcome({"results": results}, [])
