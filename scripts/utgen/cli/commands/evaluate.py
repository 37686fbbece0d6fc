"""`utgen evaluate`."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

import utgen
from utgen.choices import DesignChoices, On
from utgen.cli.arguments import LIMIT, IdsOption, ModelArgument, ThresholdOption
from utgen.cli.outcome import Outcome, table

_PAIRS = "A file of rows with an input, a tab and a right output."
_TEXT = "Score running text, teacher-forced, in place of pairs. --limit then counts tokens."


def evaluate(
    model: ModelArgument,
    pairs: Annotated[Path | None, typer.Argument(metavar="[PAIRS]", help=_PAIRS)] = None,
    text: Annotated[Path | None, typer.Option(metavar="FILE", help=_TEXT)] = None,
    on: Annotated[On, typer.Option(help="What runs the model. A simulator also counts cycles.")] = "integer",
    ids: IdsOption = False,
    limit: Annotated[int | None, LIMIT] = None,
    threshold: ThresholdOption = None,
    halted: Annotated[
        Literal["copy", "evolve", "reuse"] | None,
        typer.Option(help="Try this rule for halted positions, beside the model's own."),
    ] = None,
    **choices: Unpack[DesignChoices],
) -> Outcome:
    """Measure accuracy and depth on a file of pairs, or perplexity on running text."""
    result = utgen.evaluate(
        model, pairs, text=text, on=on, ids=ids, limit=limit, threshold=threshold, halted=halted, **choices
    )
    shown = [(name, format(value, style)) for name, value, style in _figures(result) if value is not None]
    return Outcome(result, [table(None, [("on", result.on), *shown])])


def _figures(
    result: "utgen.Evaluation | utgen.TextEvaluation | utgen.SpeechEvaluation | utgen.EncoderEvaluation",
) -> list[tuple[str, float | None, str]]:
    if isinstance(result, utgen.SpeechEvaluation):
        return [
            ("recordings", result.inputs, ","),
            ("words", result.words, ","),
            ("word error rate", result.word_error_rate, ".2%"),
            ("in float", result.float_word_error_rate, ".2%"),
            ("tokens", result.tokens, ","),
            ("top token is float's", result.agreement, ".2%"),
            ("cycles an input", result.mean_cycles, ",.0f"),
        ]
    if isinstance(result, utgen.EncoderEvaluation):
        return [
            ("inputs", result.inputs, ","),
            ("least cosine with float", result.least_cosine, ".6f"),
            ("mean cosine", result.mean_cosine, ".6f"),
            ("label is float's", result.agreement, ".2%"),
            ("cycles an input", result.mean_cycles, ",.0f"),
        ]
    if isinstance(result, utgen.TextEvaluation):
        return [
            ("tokens", result.tokens, ","),
            ("perplexity", result.perplexity, ",.3f"),
            ("in float", result.float_perplexity, ",.3f"),
            ("top token is right", result.accuracy, ".2%"),
            ("top token is float's", result.agreement, ".2%"),
            ("divergence, in nats", result.divergence, ".5f"),
            ("steps a token", result.mean_steps, ".2f"),
        ]
    return [
        ("inputs", result.inputs, ","),
        ("sequence accuracy", result.sequence_accuracy, ".2%"),
        ("under the model's own rule", result.own_sequence_accuracy, ".2%"),
        ("symbol accuracy", result.symbol_accuracy, ".2%"),
        ("steps a token", result.mean_steps, ".2f"),
        ("steps a source symbol", result.mean_encoder_steps, ".2f"),
        ("cycles an input", result.mean_cycles, ",.0f"),
    ]
