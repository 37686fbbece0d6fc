"""`utgen.evaluate`: accuracy on a file of pairs, or perplexity on running text."""

from dataclasses import dataclass
from statistics import fmean
from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.decoding import Backend, run_inputs
from utgen.cores.perplexity import TextEvaluation, read_passages, score_passages
from utgen.cores.scoring import accuracy, check_limit, first
from utgen.cores.subject import ModelLike, Subject
from utgen_golden.formats.samples import Answers, read_answers
from utgen_golden.model.settings import Settings
from utgen_support.errors import InputError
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
    pairs: PathLike | None = None,
    *,
    text: PathLike | None = None,
    on: Backend = "integer",
    ids: bool = False,
    limit: int | None = None,
    **choices: Unpack[DesignChoices],
) -> Evaluation | TextEvaluation:
    """Decode and score the inputs of a file of tab-separated pairs, or its first `limit` distinct ones.

    Or score the file `text`, teacher-forced in windows of the context, as far as its first `limit` tokens.
    For a model with an encoder, each line of it is a source, perhaps with a tab and a target.
    """
    check_limit(limit)
    if pairs is not None and text is None:
        subject = Subject(model, **choices)
        return _on_pairs(subject, first(limit, read_answers(pairs, subject.model, ids)), on)
    if pairs is not None or text is None:
        raise InputError("give either a file of pairs, or --text and a file of running text")
    if on not in ("float", "integer"):
        raise InputError(f"running text is scored on float or integer, and not on {on}")
    subject = Subject(model, **choices)
    passages = read_passages(text, subject.model, ids, limit)
    return score_passages(subject.model, subject.integer if on == "integer" else None, passages)


def _on_pairs(subject: Subject, answers: Answers, on: Backend) -> Evaluation:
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
