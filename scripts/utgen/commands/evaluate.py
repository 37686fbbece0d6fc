"""`utgen.evaluate`: accuracy on a file of pairs, or perplexity on running text."""

from dataclasses import dataclass, replace
from statistics import fmean
from typing import Unpack

from utgen.analysis.scoring import accuracy, check_limit, first
from utgen.choices import DesignChoices, On, takes_choices
from utgen.cores.decoding import at_threshold, run_inputs
from utgen.cores.results import mean_cycles
from utgen.cores.subject import ModelLike, Subject
from utgen.notebook import Shown
from utgen.quality.perplexity import TextEvaluation, read_passages, score_passages
from utgen.runtime.scoring import EncoderEvaluation, SpeechEvaluation, score_encoder, score_speech
from utgen_golden.formats.samples import Answers, read_answers
from utgen_golden.model.options import Halted
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.output import PathLike


@dataclass(frozen=True)
class Evaluation(Shown):
    """`inputs` counts distinct inputs, for each of which any listed output is right.

    `symbol_accuracy` is 1 less the edits that would make the outputs right, for each symbol of the nearest
    right output. `mean_steps` is for each generated token, `mean_encoder_steps` for each source position and
    `mean_cycles`, which only a simulator counts, for each input. Where another rule for halted positions is
    tried, `own_sequence_accuracy` is that under the model's own.
    """

    on: On
    inputs: int
    tokens: int
    sequence_accuracy: float
    symbol_accuracy: float
    mean_steps: float
    mean_encoder_steps: float | None
    mean_cycles: float | None
    own_sequence_accuracy: float | None = None


@takes_choices()
def evaluate(
    model: ModelLike,
    pairs: PathLike | None = None,
    *,
    text: PathLike | None = None,
    on: On = "integer",
    ids: bool = False,
    limit: int | None = None,
    threshold: float | None = None,
    halted: Halted | None = None,
    **choices: Unpack[DesignChoices],
) -> Evaluation | TextEvaluation | SpeechEvaluation | EncoderEvaluation:
    """Decode and score the inputs of a file of tab-separated pairs, or its first `limit` distinct ones.

    Or score the file `text`, teacher-forced in windows of the context, as far as its first `limit` tokens.
    For a model with an encoder, each line of it is a source, perhaps with a tab and a target.
    For an embedder or a classifier each line is a text, whose result is held against the float model's.
    For a speech model, each pair is a sound file and its words.

    `threshold` replaces the model's. `halted` tries another rule, and compares it with the model's own.
    """
    check_limit(limit)
    if (pairs is None) == (text is None):
        raise InputError("give either a file of pairs, or --text and a file of running text")
    own = Subject.to_measure(model, **choices)
    options = own.model.options
    if options.is_all_encoder and (threshold, halted) == (None, None):
        if options.speech and pairs is not None:
            return score_speech(own, pairs, on, limit)
        if options.pooling and text is not None:
            return score_encoder(own, text, on, ids, limit)
        if options.speech or options.embeds:
            wanted = (
                "a file of pairs: sound files and their words"
                if options.speech
                else "--text and a file of texts"
            )
            raise InputError(f"this model is scored on {wanted}")
    if text is not None and on not in ("float", "integer"):
        raise InputError(f"running text is scored --on float or integer, and not on {on}")
    own, settings = at_threshold(own, Settings(), threshold, by_register=text is None and on != "float")
    with prefixed("--halted"):
        tried = own if halted is None else Subject(own.model.with_settings(halted=halted), **own.choices)
    if text is not None:
        passages = read_passages(text, own.model, ids, limit)
        return score_passages(own.model, tried.integer if on == "integer" else tried.model, passages)
    assert pairs is not None
    answers = first(limit, read_answers(pairs, own.model, ids))
    result = _on_pairs(tried, answers, on, settings)
    if tried is own:
        return result
    return replace(result, own_sequence_accuracy=_on_pairs(own, answers, on, settings).sequence_accuracy)


def _on_pairs(subject: Subject, answers: Answers, on: On, settings: Settings) -> Evaluation:
    results = run_inputs(subject, [list(given) for given in answers], on, settings)
    steps = [count for result in results for count in result.steps]
    encoder_steps = [count for result in results for count in result.encoder_steps]
    return Evaluation(
        on,
        len(results),
        len(steps),
        *accuracy(subject.model, [result.tokens for result in results], answers),
        mean_steps=fmean(steps),
        mean_encoder_steps=fmean(encoder_steps) if encoder_steps else None,
        mean_cycles=mean_cycles(results),
    )
