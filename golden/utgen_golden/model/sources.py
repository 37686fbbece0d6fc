"""What a model is given: ids, or for a speech model log-mel frames.

Frames are a flat list of numbers too, in the order of a request's beats: the id of the language, or 0 to have
it detected, and then each frame's bands, where `FRAME_UNIT` is 1. Two frames make a position.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden.model.options import FRAMES_A_POSITION, Options, SpeechOptions
from utgen_golden.model.weights import Array
from utgen_golden.numbers import OPERAND_BITS, to_integers
from utgen_golden.support.errors import InputError

FRAME_UNIT = 1 << 13
FRAME_LIMIT = 1 << OPERAND_BITS - 1  # Sound at full scale reaches less than half of this.


def length_of(options: Options, source: Sequence[int]) -> int:
    """In positions."""
    return (len(source) - 1) // options.speech.position_size if options.speech else len(source)


def cut(options: Options, source: Sequence[int], positions: int) -> list[int]:
    return list(source[: 1 + positions * options.speech.position_size if options.speech else positions])


def first_positions(options: Options, ids: Sequence[int]) -> list[int]:
    """What the decoder is given for an input: any start symbol, and then a prompt."""
    start = options.decoder.start
    return [*([] if start is None else [start]), *([] if options.encoder else ids)]


def reply_room(options: Options, ids: Sequence[int]) -> int:
    """The most tokens that can follow an input. The last needs no position."""
    return options.decoder.max_length + 1 - len(first_positions(options, ids))


def random_source(
    options: Options, vocabulary: int, length: int, generator: np.random.Generator
) -> list[int]:
    if (speech := options.speech) is None:
        return list(generator.integers(vocabulary, size=length).tolist())
    language = int(generator.choice([0, *list(speech.languages.values())[:2]]))
    return speech_source(generator.uniform(-1, 1, (length * FRAMES_A_POSITION, speech.bands)), language)


def speech_source(frames: ArrayLike, language: int = 0, *, rounded: bool = True) -> list[int]:
    """`frames` is [frames, bands]. Only the float model takes a source that is not `rounded`."""
    scaled = np.clip(np.asarray(frames, np.float64).ravel() * FRAME_UNIT, -FRAME_LIMIT, FRAME_LIMIT - 1)
    return [language, *(to_integers(scaled) if rounded else scaled).tolist()]


def frames_of(speech: SpeechOptions, source: ArrayLike) -> Array:
    """[frames, bands]"""
    return np.reshape(np.asarray(source, np.float64)[1:], (-1, speech.bands)) / FRAME_UNIT


def checked_frames(options: Options, source: Sequence[int], vocabulary: int) -> list[int]:
    assert options.speech and options.encoder
    size, most = options.speech.position_size, options.encoder.max_length
    positions, rest = divmod(len(source) - 1, size)
    if rest or not 1 <= positions <= most:
        raise InputError(
            f"the input has {len(source):,} numbers; give a language's id or 0, and then {size} for each of "
            f"1 to {most:,} positions"
        )
    values = np.asarray(source)
    if values.dtype.kind not in "iuf" or not np.all(
        (values[1:] >= -FRAME_LIMIT) & (values[1:] < FRAME_LIMIT)
    ):
        raise InputError(f"the frames must be numbers from {-FRAME_LIMIT} to {FRAME_LIMIT - 1}")
    if source[0] not in range(vocabulary):
        raise InputError(f"the input begins with {source[0]!r}, but the ids are 0 to {vocabulary - 1}")
    return [int(source[0]), *values[1:].tolist()]
