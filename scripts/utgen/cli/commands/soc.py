"""`utgen soc`."""

from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import SocChoices
from utgen.cli.arguments import IdsOption, InputsArgument, ModelArgument
from utgen.cli.outcome import Outcome
from utgen.cli.summaries import cut_short, replies_table


def soc(
    model: ModelArgument,
    inputs: InputsArgument,
    ids: IdsOption = False,
    chat: Annotated[
        bool, typer.Option("--chat", help="Wrap each input in the model's chat template.")
    ] = False,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="The most tokens in a reply.")] = None,
    port: Annotated[
        str | None, typer.Option(metavar="DEVICE", help="An ECPIX-5's serial port, in place of a simulation.")
    ] = None,
    **choices: Unpack[SocChoices],
) -> Outcome:
    """Decode inputs on a whole LiteX SoC with DRAM, in simulation or on a board."""
    results = utgen.soc(model, inputs, ids=ids, chat=chat, max_tokens=max_tokens, port=port, **choices)
    return Outcome({"results": results}, [replies_table(results), *cut_short(results)])
