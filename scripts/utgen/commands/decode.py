"""`utgen.decode`: a model's replies, from the golden models or from the RTL."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.decoding import Backend, Decoded, run_inputs, stream_inputs
from utgen.cores.subject import Inputs, ModelLike, Subject, listed
from utgen_golden.model.settings import Settings
from utgen_support.errors import InputError


@takes_choices()
def decode(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: Backend = "integer",
    ids: bool = False,
    chat: bool = False,
    max_tokens: int | None = None,
    temperature: float = 0,
    seed: int = 0,
    on_text: Callable[[str], object] | None = None,
    **choices: Unpack[DesignChoices],
) -> list[Decoded]:
    """Decode each input, which is text, or with `ids` numbers in text, or a list of ids.

    Decoding is greedy unless there is a `temperature`. On a simulator the replies come out of the RTL, and
    `CheckFailed` is raised unless they equal the integer model's. `chat` wraps each input in the model's chat
    template. If the model has a tokenizer and runs in float or in integers, `on_text` is given the text of
    each reply piece by piece, and then a line end.
    """
    settings = Settings.sampling(temperature, seed)
    if max_tokens is not None and not (isinstance(max_tokens, Integral) and max_tokens >= 1):
        raise InputError(f"max_tokens is {max_tokens!r}; give a whole number from 1")
    subject, given = Subject(model, **choices), listed(inputs)
    if max_tokens is not None and max_tokens < subject.model.options.decoder.max_length:
        settings = replace(settings, token_limit=int(max_tokens))
    parsed = subject.parse(given, ids, chat)
    if on_text and subject.model.tokenizer and on in ("float", "integer"):
        results = stream_inputs(subject, parsed, on, settings, on_text)
    else:
        results = run_inputs(subject, parsed, on, settings)
    if ids or subject.model.tokenizer is None:
        return results
    # Spelled from its ids, an input would come back with the template around it.
    return [
        replace(result, input=text) if isinstance(text, str) else result
        for text, result in zip(given, results, strict=True)
    ]
