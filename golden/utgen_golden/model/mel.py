"""From sound to log-mel frames, as Whisper has them (Radford et al., arXiv 2212.04356). A host does this."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from utgen_golden.model.options import FRAMES_A_POSITION, Options, SpeechOptions
from utgen_golden.model.weights import Array

Sound = NDArray[np.float32]
"""Mono samples, at the model's rate, where 1 is full scale."""

_HIGHEST_HZ = 8000
_DYNAMIC_RANGE = 8  # decades of power below the loudest
_CUTTING_SHARE = 5  # A long sound is cut within the last of so many parts of a piece,
_PAUSE_SECONDS = 0.2  # in the middle of the quietest stretch of this length.


def log_mel_pieces(options: Options, sound: Sound) -> Iterator[Array]:
    """The frames of each piece that the encoder has room for. All are padded with silence to that length."""
    assert options.speech and options.encoder
    speech = options.speech
    room = options.encoder.max_length * FRAMES_A_POSITION * speech.hop
    for first, end in pairwise(_cuts(sound, room, round(_PAUSE_SECONDS * speech.sample_rate))):
        yield log_mel(speech, np.pad(sound[first:end], (0, room - (end - first))))


def log_mel(speech: SpeechOptions, sound: Sound) -> Array:
    """[frames, bands]"""
    padded = np.pad(sound.astype(np.float64), speech.window // 2, mode="reflect")
    windows = sliding_window_view(padded, speech.window)[:: speech.hop][: len(sound) // speech.hop]
    power = np.abs(np.fft.rfft(windows * np.hanning(speech.window + 1)[:-1])) ** 2
    decades = np.log10(np.maximum(power @ _filters(speech).T, 1e-10))
    return np.asarray((np.maximum(decades, decades.max() - _DYNAMIC_RANGE) + 4) / 4)


def _filters(speech: SpeechOptions) -> Array:
    """[bands, bins]: triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz."""
    per_mel = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(_HIGHEST_HZ / 1000) / per_mel, speech.bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(per_mel * (mels - 15)))
    bins = np.linspace(0, speech.sample_rate // 2, speech.window // 2 + 1)
    triangles = sliding_window_view(corners, 3)
    return np.stack([np.interp(bins, hertz, [0, 2 / (hertz[2] - hertz[0]), 0]) for hertz in triangles])


def _cuts(sound: Sound, room: int, pause: int) -> Iterator[int]:
    """Where each piece begins, and where the last ends. A cut falls between words, if it can."""
    first = 0
    yield first
    while len(sound) - first > room:
        earliest = first + room - room // _CUTTING_SHARE
        energy = np.square(sound[earliest : first + room], dtype=np.float64).cumsum()
        span = min(pause, len(energy) // 2)
        first = earliest + int(np.argmin(energy[span:] - energy[:-span])) + span // 2
        yield first
    yield len(sound)
