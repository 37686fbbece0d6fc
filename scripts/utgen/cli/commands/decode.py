"""`utgen decode`."""

import sys
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import SamplingChoices
from utgen.cli.arguments import (
    DEVICE,
    ChosenOnOption,
    IdsOption,
    InputsArgument,
    MaxTokensOption,
    ModelArgument,
    SeedOption,
    SystemOption,
    ThresholdOption,
)
from utgen.cli.display import tell, write
from utgen.cli.outcome import JsonSwitch, Outcome
from utgen.cli.summaries import cut_short, drafted, replies_table


def decode(
    model: ModelArgument,
    inputs: InputsArgument,
    on: ChosenOnOption = None,
    device: Annotated[str | None, DEVICE] = None,
    ids: IdsOption = False,
    chat: Annotated[
        bool, typer.Option("--chat", help="Wrap each input in the model's chat template.")
    ] = False,
    system: SystemOption = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The spoken language, such as en; by default it is detected."),
    ] = None,
    max_tokens: MaxTokensOption = None,
    seed: SeedOption = 0,
    threshold: ThresholdOption = None,
    as_json: JsonSwitch = False,
    **choices: Unpack[SamplingChoices],
) -> Outcome:
    """Give a model's reply to each input: in float, in integers, from the RTL or from a board."""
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
        seed=seed,
        threshold=threshold,
        system=system,
        language=language,
        device=device,
        on_text=None if as_json else show,
        **choices,
    )
    notes = [*drafted(results), *cut_short(results)]
    if not shown:
        return Outcome({"results": results}, [replies_table(results), *notes])
    for line in notes:  # Standard output holds the replies alone.
        tell(line)
    return Outcome({"results": results}, [])
