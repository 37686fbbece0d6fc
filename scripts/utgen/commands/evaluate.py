"""`utgen.evaluate`: accuracy on a file of inputs and their right outputs."""

from dataclasses import dataclass
from statistics import fmean
from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.decoding import Backend, run_inputs
from utgen.cores.scoring import accuracy, first
from utgen.cores.subject import ModelLike, Subject
from utgen_golden.formats.samples import read_answers
from utgen_golden.model.settings import Settings
from utgen_support.output import PathLike


@dataclass(frozen=True)
class Evaluation:
    """`inputs` counts distinct inputs, for each of which any listed output is right.

    `symbol_accuracy` is 1 less the edits that would make the outputs right, for each symbol of the nearest
    right output. `mean_steps` is for each generated token, `mean_encoder_steps` for each source position and
    `mean_cycles`, which only a simulator counts, for each input.
    """

    on: Backend
    inputs: int
    tokens: int
    sequence_accuracy: float
    symbol_accuracy: float
    mean_steps: float
    mean_encoder_steps: float | None
    mean_cycles: float | None


@takes_choices()
def evaluate(
    model: ModelLike,
    pairs: PathLike,
    *,
    on: Backend = "integer",
    ids: bool = False,
    limit: int | None = None,
    **choices: Unpack[DesignChoices],
) -> Evaluation:
    """Decode and score the inputs of a file of tab-separated pairs, or its first `limit` distinct ones."""
    subject = Subject(model, **choices)
    answers = first(limit, read_answers(pairs, subject.model, ids))
    results = run_inputs(subject, [list(given) for given in answers], on, Settings())
    steps = [count for result in results for count in result.steps]
    encoder_steps = [count for result in results for count in result.encoder_steps]
    cycles = [result.cycles for result in results if result.cycles is not None]
    return Evaluation(
        on,
        len(results),
        len(steps),
        *accuracy(subject.model, [result.tokens for result in results], answers),
        mean_steps=fmean(steps),
        mean_encoder_steps=fmean(encoder_steps) if encoder_steps else None,
        mean_cycles=fmean(cycles) if cycles else None,
    )
