"""A reply as a user gets it, wherever it was run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from utgen.cores.drafts import Drafts
from utgen.notebook import Shown
from utgen_golden.model.options import MAX_STEPS
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import first_positions, reply_room
from utgen_golden.reference.model import Model
from utgen_hdl.perf.estimate import Workload

Finish = Literal["end", "limit", "context"]

_ELEMENTS_SHOWN = 4


@dataclass(frozen=True)
class Decoded(Shown):
    """`tokens` has the end symbol and `text` does not. Only a simulator or a device counts `cycles`.

    `finish` is what ended the reply: an end symbol, the limit on its tokens, or a full context. With any
    `saturations`, which counts the integers that were clipped enough to do harm, the reply may be wrong.
    `drafts` is there for a core that makes them.
    """

    input: str
    text: str
    tokens: list[int]
    steps: list[int]
    probabilities: list[float]
    encoder_steps: list[int]
    cycles: int | None = None
    input_ids: list[int] = field(default_factory=list)
    finish: Finish = "end"
    saturations: int = 0
    drafts: Drafts | None = None


@dataclass(frozen=True)
class Transcribed(Decoded):
    """Of speech. `tokens` follow those that name the `language` and the task."""

    language: str | None = None


@dataclass(frozen=True)
class Pooled(Decoded):
    """Of an encoder with no decoder. `vector` is its embedding, or the probability of each label."""

    vector: list[float] = field(default_factory=list)


def decoded(model: Model, given: list[int], reply: Reply, settings: Settings) -> Decoded:
    # A stored core may not know the end of a chat's turn, and goes on past it.
    ends = (count for count, token in enumerate(reply.tokens, 1) if token in model.options.decoder.ends)
    kept = slice(model.options.preamble_length, next(ends, None))
    result = Decoded(
        input=model.source_symbols.spell(given),
        text=model.spell(reply.tokens[kept]),
        tokens=reply.tokens[kept],
        steps=reply.steps[kept],
        probabilities=reply.probabilities[kept],
        encoder_steps=reply.encoder_steps,
        input_ids=given,
        finish=_finish(model, given, reply.tokens[: kept.stop], settings),
        saturations=reply.saturations,
    )
    if speech := model.options.speech:
        language = next((code for code, id_ in speech.languages.items() if id_ == reply.tokens[0]), None)
        return Transcribed(**vars(replace(result, input_ids=[])), language=language)
    if model.options.pooling:
        text = _opening_of(reply.vector) if model.options.embeds else result.text
        return Pooled(**vars(replace(result, text=text, finish="end")), vector=reply.vector)
    return result


def mean_cycles(results: Sequence[Decoded]) -> float | None:
    cycles = [result.cycles for result in results if result.cycles is not None]
    return fmean(cycles) if cycles else None


def workload_of(model: Model, result: Decoded, kept: int = 0) -> Workload:
    """A prompt's positions are taken to be as deep as the reply's deepest."""
    source = result.input_ids if model.encoder else []
    given = first_positions(model.options, result.input_ids)
    depths = [*[max(result.steps)] * (len(given) - kept - 1), *result.steps]
    encoder_steps = result.encoder_steps or [MAX_STEPS] * len(source)
    return Workload(encoder_steps, depths, len(given) - kept, kept, [*given, *result.tokens], source)


def _finish(model: Model, given: list[int], tokens: list[int], settings: Settings) -> Finish:
    if tokens[-1] in model.options.decoder.ends:
        return "end"
    is_full = len(tokens) >= reply_room(model.options, given)
    return "context" if is_full and len(tokens) != settings.token_limit else "limit"


def _opening_of(vector: Sequence[float]) -> str:
    shown = " ".join(f"{element:.4f}" for element in vector[:_ELEMENTS_SHOWN])
    return f"{shown} ..." if len(vector) > _ELEMENTS_SHOWN else shown
