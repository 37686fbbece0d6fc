"""`utgen embed` and `utgen classify`."""

from collections.abc import Sequence
from typing import Annotated, Unpack

import typer

import utgen
from utgen.choices import RunChoices
from utgen.cli.arguments import DEVICE, ChosenOnOption, IdsOption, ModelArgument
from utgen.cli.display import tell
from utgen.cli.outcome import Outcome, table

TextsArgument = Annotated[list[str], typer.Argument(metavar="TEXT...", help="Each is encoded by itself.")]


def embed(
    model: ModelArgument,
    inputs: TextsArgument,
    on: ChosenOnOption = None,
    device: Annotated[str | None, DEVICE] = None,
    ids: IdsOption = False,
    **choices: Unpack[RunChoices],
) -> Outcome:
    """Give each text's embedding, as a line of numbers."""
    results = utgen.embed(model, inputs, on=on, ids=ids, device=device, **choices)
    _tell_of_cuts(results)
    lines = [" ".join(f"{element:.6g}" for element in result.vector) for result in results]
    return Outcome({"results": results}, [*lines])


def classify(
    model: ModelArgument,
    inputs: TextsArgument,
    on: ChosenOnOption = None,
    device: Annotated[str | None, DEVICE] = None,
    ids: IdsOption = False,
    **choices: Unpack[RunChoices],
) -> Outcome:
    """Give each text's label and its probability."""
    results = utgen.classify(model, inputs, on=on, ids=ids, device=device, **choices)
    _tell_of_cuts(results)
    columns = 3 if results[0].cycles is None else 4
    rows = [
        (each.input, each.label, f"{max(each.probabilities):.4f}", each.cycles)[:columns] for each in results
    ]
    return Outcome({"results": results}, [table(("input", "label", "probability", "cycles")[:columns], rows)])


def _tell_of_cuts(results: "Sequence[utgen.Embedded | utgen.Classified]") -> None:
    for number, result in enumerate(results, 1):
        if result.truncated:
            tell(
                f"Text {number} is longer than the encoder takes, and was cut to {len(result.input_ids)} ids."
            )
