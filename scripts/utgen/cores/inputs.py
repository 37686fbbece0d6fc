"""From what a user gives a model, or from its own samples, to ids."""

import random
import reprlib
from collections.abc import Sequence, Sized
from os import PathLike

from utgen.cores.prompts import as_prompt
from utgen.cores.recordings import recordings
from utgen_golden.model.sources import cut
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_inputs
from utgen_golden.support.errors import InputError, prefixed

Inputs = str | PathLike[str] | Sequence[str | PathLike[str] | Sequence[int]]

_RANDOM_LENGTH = 16


def listed(inputs: Inputs) -> list[str | PathLike[str] | Sequence[int]]:
    return [inputs] if isinstance(inputs, str | PathLike) else list(inputs)


def parse_inputs(model: Model, inputs: Inputs, ids: bool = False, chat: bool = False) -> list[list[int]]:
    """Each input is text in the model's symbols, or with `ids` numbers in text, or a list of ids.

    For a speech model it is a sound file, which gives a request for each of its pieces.
    """
    if model.options.speech:
        sounds = recordings(model, listed(inputs), ids or chat)
        return [source for sound in sounds for source in sound.sources()]
    parsed = []
    for given in listed(inputs):
        with prefixed(f"input {reprlib.repr(given)}"):
            if isinstance(given, str):
                parsed.append(model.parse(given, ids, chat))
            elif chat:
                raise InputError("a chat template takes text, and not ids")
            elif isinstance(given, Sized):
                parsed.append(model.check_input(given))
            else:
                raise InputError("give text or a list of ids for each input, as in [[1, 2, 3]]")
    return parsed


def sample_inputs(model: Model, count: int, seed: int = 0) -> list[list[int]]:
    """Up to `count` of the model's calibration inputs, or random ones if it has none."""
    if texts := model.calibration:
        drawn = parse_inputs(model, random.Random(seed).sample(texts, min(count, len(texts))))
        return [as_prompt(model, ids) for ids in drawn]
    return random_inputs(model, count, seed)


def short_inputs(model: Model, count: int, longest: int) -> list[list[int]]:
    """Samples cut to `longest`. Random ones stand for no real input, and so are shorter still."""
    length = longest if model.calibration else min(longest, _RANDOM_LENGTH)
    return [cut(model.options, ids, length) for ids in sample_inputs(model, count)]


def require_text(model: Model, command: str) -> None:
    """For a command that takes text and gives tokens."""
    if model.options.is_all_encoder:
        raise InputError(f"`utgen {command}` is for a model that writes text after text; {its_use(model)}")


def its_use(model: Model) -> str:
    options = model.options
    if options.pooling:
        return f"this one is for `utgen {'embed' if options.embeds else 'classify'}`"
    return f"this one {'takes speech' if options.speech else 'writes text'}, and is for `utgen decode`"
