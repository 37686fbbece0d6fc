"""`utgen.embed` and `utgen.classify`: what an encoder with no decoder makes of texts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

from utgen.choices import On, RunChoices, takes_choices
from utgen.cores.decoding import default_backend
from utgen.cores.inputs import Inputs, its_use, listed
from utgen.cores.results import Pooled
from utgen.cores.subject import ModelLike, Subject
from utgen.notebook import Shown, ShownList
from utgen.runtime.pooling import Text, pooled
from utgen_golden.support.errors import InputError


@dataclass(frozen=True)
class Embedded(Shown):
    """A text longer than the encoder takes is `truncated`. A simulator or a device counts `cycles`."""

    input: str
    vector: list[float]
    input_ids: list[int]
    truncated: bool
    cycles: int | None


@dataclass(frozen=True)
class Classified(Shown):
    """`probabilities` are in the order of the labels' ids. The rest is as in `Embedded`."""

    input: str
    label: str
    probabilities: list[float]
    input_ids: list[int]
    truncated: bool
    cycles: int | None


@takes_choices()
def embed(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: On | None = None,
    ids: bool = False,
    device: str | None = None,
    **choices: Unpack[RunChoices],
) -> list[Embedded]:
    """Each text's vector, pooled and normalised as the model's sentence-transformers files say.

    Without those it is the mean of the positions. `on`, `ids` and `device` are as for `decode`.
    """
    subject = Subject(model, **choices)
    if not subject.model.options.embeds:
        raise InputError(f"`utgen embed` is for an encoder with no head; {its_use(subject.model)}")
    return ShownList(
        Embedded(text.input, result.vector, text.ids, text.truncated, result.cycles)
        for text, result in _run(subject, inputs, on, ids, device)
    )


@takes_choices()
def classify(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: On | None = None,
    ids: bool = False,
    device: str | None = None,
    **choices: Unpack[RunChoices],
) -> list[Classified]:
    """Each text's label, and the probability of every label. `on`, `ids` and `device` are as for `decode`."""
    subject = Subject(model, **choices)
    if subject.model.options.embeds or not subject.model.options.pooling:
        raise InputError(
            "`utgen classify` is for a model that is saved ForSequenceClassification; "
            f"{its_use(subject.model)}"
        )
    return ShownList(
        Classified(text.input, result.text, _shares(result.vector), text.ids, text.truncated, result.cycles)
        for text, result in _run(subject, inputs, on, ids, device)
    )


def _run(
    subject: Subject, inputs: Inputs, on: On | None, ids: bool, device: str | None
) -> Iterator[tuple[Text, Pooled]]:
    texts = [Text.of(subject, given, ids) for given in listed(inputs)]
    on = on or default_backend(subject.choices, device)
    return zip(texts, pooled(subject, texts, on, device), strict=True)


def _shares(probabilities: list[float]) -> list[float]:
    """A core's reciprocal comes from a table, which leaves their sum up to 0.1% off."""
    total = sum(probabilities)
    return [probability / total for probability in probabilities]
