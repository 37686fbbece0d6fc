"""A speech model's inputs."""

import os
import reprlib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from utgen_golden.formats.sound import read_sound
from utgen_golden.model.mel import Sound, log_mel_pieces
from utgen_golden.model.options import Options
from utgen_golden.model.sources import speech_source
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed


@dataclass(frozen=True, eq=False)
class Recording:
    options: Options
    name: str
    sound: Sound

    def sources(self, language: int = 0, *, rounded: bool = True) -> Iterator[list[int]]:
        """A request for each piece."""
        for frames in log_mel_pieces(self.options, self.sound):
            yield speech_source(frames, language, rounded=rounded)


def recordings(model: Model, paths: Sequence[object], has_text_flags: bool = False) -> list[Recording]:
    """All are read at once, so that a bad file is refused before any long work."""
    assert model.options.speech is not None
    if has_text_flags:
        raise InputError("the model takes sound files; leave out --ids, --chat and --system")
    found = []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"the model takes speech; give the path of a sound file, and not {reprlib.repr(path)}"
            )
        with prefixed(name := os.fspath(path)):
            found.append(Recording(model.options, name, read_sound(path, model.options.speech.sample_rate)))
        if not len(found[-1].sound):
            warnings.warn(f"{name} has no samples, and is taken as silence", stacklevel=1)
    return found


def language_id(options: Options, code: str | None) -> int:
    """0 has it detected. A model without languages knows only English."""
    assert options.speech is not None
    languages = options.speech.languages or {"en": 0}
    if code is None:
        return 0
    if (plain := str(code).strip().strip("<|>").lower()) not in languages:
        raise InputError(
            f"the model has no language {code!r:.40}; give one of {', '.join(sorted(languages))}"
        )
    return languages[plain]
