"""Texts through an encoder that has no decoder."""

import reprlib
import warnings
from collections.abc import Sequence
from typing import NamedTuple, cast

from utgen.cores.decoding import run_inputs
from utgen.cores.inputs import parse_inputs
from utgen.cores.results import Pooled
from utgen.cores.subject import Subject
from utgen.runtime.completion import Completion
from utgen.runtime.opening import open_backend
from utgen.runtime.scheduler import Scheduler
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import prefixed
from utgen_golden.support.progress import track


class Text(NamedTuple):
    """It is `truncated` if it was longer than the encoder takes."""

    input: str
    ids: list[int]
    truncated: bool

    @classmethod
    def of(cls, subject: Subject, given: object, ids: bool = False) -> "Text":
        model = subject.model
        if not isinstance(given, str):
            [found] = parse_inputs(subject.model, [given])  # type: ignore[list-item]
            return cls(model.source_symbols.spell(found), found, False)
        with prefixed(f"input {reprlib.repr(given)}"):
            return cls(given, *model.parse_within(given, ids))


def pooled(subject: Subject, texts: Sequence[Text], on: str, device: str | None = None) -> list[Pooled]:
    if on == "integer" and device is None:
        found = run_inputs(subject, [text.ids for text in texts], "integer", Settings())
    else:
        found = []
        with open_backend(subject, on, device) as backend, Scheduler(backend) as scheduler:
            for text in track(texts, "Encoding"):
                (completion := Completion(subject, text.ids, Settings())).run(scheduler)
                found.append(completion.result())
    results = cast("list[Pooled]", found)
    if saturated := [text for text, result in zip(texts, results, strict=True) if result.saturations]:
        warnings.warn(
            f"the integers saturate on input {reprlib.repr(saturated[0].input)}, so its result may be wrong; "
            "compare it with that from --on float",
            stacklevel=1,
        )
    return results
