"""Sound files: WAV, FLAC, MP3, Ogg and whatever else libsndfile reads."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from utgen_golden.model.mel import Sound, log_mel_pieces
from utgen_golden.model.options import Options
from utgen_golden.model.sources import speech_source
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike

MOST_SECONDS = 4 * 3600
_RECORDINGS = Path(__file__).parents[1] / "examples" / "speech"
_LEAST_RATE = 1000
_BLOCK_SAMPLES = 1 << 20  # of all channels together


def bundled_source(options: Options, name: str) -> list[int]:
    """One of utgen's own recordings, or as much of it as the model takes at once."""
    assert options.speech is not None
    sound = read_sound(_RECORDINGS / f"{name}.flac", options.speech.sample_rate)
    return speech_source(next(log_mel_pieces(options, sound)))


def read_sound(path: PathLike, rate: int) -> Sound:
    try:
        with Path(path).open("rb") as file:
            return decode_sound(file, rate)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"cannot read it: {reason}. The model takes speech, so give a sound file") from None


def decode_sound(file: BinaryIO, rate: int, most_seconds: int = MOST_SECONDS) -> Sound:
    """The mean of the channels, at `rate`."""
    try:
        with soundfile.SoundFile(file) as source:
            return _resampled(source, rate, most_seconds)
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InputError(f"it is damaged, or is not sound ({reason}); give WAV, FLAC, MP3 or Ogg") from None


def _resampled(source: soundfile.SoundFile, rate: int, most_seconds: int) -> Sound:
    if source.samplerate < _LEAST_RATE:
        raise InputError(f"it has {source.samplerate} samples a second, which is too few for speech")
    resampler = soxr.ResampleStream(source.samplerate, rate, 1) if source.samplerate != rate else None
    parts = [np.zeros(0, np.float32)]
    # A header may not tell the length, so it is counted.
    while len(block := source.read(_BLOCK_SAMPLES // source.channels, "float32", always_2d=True)):
        if not np.isfinite(block).all():
            raise InputError("it holds a sample that is not finite (NaN or infinity)")
        mono = block.mean(axis=1)
        parts.append(resampler.resample_chunk(mono) if resampler else mono)
        if sum(map(len, parts)) > most_seconds * rate:
            raise InputError(
                f"it is longer than the limit of {most_seconds // 60} minutes; cut it into parts"
            )
    return np.concatenate([*parts, resampler.resample_chunk(parts[0], last=True)] if resampler else parts)
