"""`utgen.decode`: a model's replies, from the golden models or from the RTL."""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

from utgen.cores.choices import DesignChoices, takes_choices
from utgen.cores.decoding import Backend, Decoded, run_inputs, stream_inputs, token_limit
from utgen.cores.subject import Inputs, ModelLike, Subject, listed
from utgen_golden.model.settings import Settings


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
    settings = replace(Settings.sampling(temperature, seed), token_limit=token_limit(max_tokens))
    subject, given = Subject(model, **choices), listed(inputs)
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
