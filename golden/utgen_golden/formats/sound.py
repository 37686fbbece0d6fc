"""Sound files: WAV, FLAC, MP3, Ogg and whatever else libsndfile reads."""

import os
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
_RATES = range(1000, 768_001)
_LOUDEST = 2.0**32  # Floats are sometimes saved at the scale of integers.
_TAG_BYTES = 1024
_BLOCK_FRAMES = 4096  # Few, since what is decoded past the supposed end is dropped, yet counts as read.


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
    """The mean of the channels, at `rate`. `file` is one of the system's, and may be a pipe."""
    try:
        with _Stream(os.dup(file.fileno())) as source:
            sound = _resampled(source, rate, most_seconds)
            # Any other format may end in a picture.
            if source.format in ("MP3", "OGG") or not len(sound):
                _require_all_read(file.fileno())
            return sound
    except soundfile.LibsndfileError as error:
        reason = error.error_string.rstrip(".")
        raise InputError(f"it is damaged, or is not sound ({reason}); give WAV, FLAC, MP3 or Ogg") from None


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise each read ends in a seek, which fails where a header does not tell the length."""
        return False


def _require_all_read(descriptor: int) -> None:
    """libsndfile stops at the length that a header gives, or that it guesses from the first frame."""
    size = os.fstat(descriptor).st_size
    if size and size - os.lseek(descriptor, 0, os.SEEK_CUR) > _TAG_BYTES + size // 100:
        raise InputError(
            "its header gives less sound than it holds, as when a recording was streamed, joined or never "
            "closed; save it again, as `ffmpeg -i FILE NEW.flac` does"
        )


def _resampled(source: soundfile.SoundFile, rate: int, most_seconds: int) -> Sound:
    if source.samplerate not in _RATES:
        raise InputError(f"it has {source.samplerate:,} samples a second; give 1,000 to 768,000")
    resampler = soxr.ResampleStream(source.samplerate, rate, 1) if source.samplerate != rate else None
    parts = [np.zeros(0, np.float32)]
    frames = 0  # A header may not tell.
    while len(block := source.read(_BLOCK_FRAMES, "float32", always_2d=True)):
        if not (np.abs(block) <= _LOUDEST).all():
            raise InputError("it holds a sample that is not finite, or is far past full scale")
        mono = block.mean(axis=1)
        parts.append(resampler.resample_chunk(mono) if resampler else mono)
        if (frames := frames + len(block)) > most_seconds * source.samplerate:
            raise InputError(
                f"it is longer than the limit of {most_seconds // 60} minutes; cut it into parts"
            )
    return np.concatenate([*parts, resampler.resample_chunk(parts[0], last=True)] if resampler else parts)
