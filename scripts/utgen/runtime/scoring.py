"""What `evaluate` measures of speech models and encoders, beside the float model."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np

from utgen.analysis.scoring import edit_distance
from utgen.choices import On
from utgen.cores.recordings import Recording, recordings
from utgen.cores.results import Decoded, mean_cycles
from utgen.cores.subject import Subject
from utgen.notebook import Shown
from utgen.quality.agreement import cosines
from utgen.runtime.opening import open_backend
from utgen.runtime.pooling import Text, pooled
from utgen.runtime.scheduler import Scheduler
from utgen.runtime.transcription import Transcription
from utgen_golden.formats.rows import at_line, read_inputs, read_pairs
from utgen_golden.model.bans import banned
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import track


@dataclass(frozen=True)
class SpeechEvaluation(Shown):
    """Word error rates ignore letter case and punctuation.

    `agreement` is the share of the float model's `tokens` that are the top token, after those before them.
    """

    on: On
    inputs: int
    words: int
    word_error_rate: float
    float_word_error_rate: float
    tokens: int
    agreement: float
    mean_cycles: float | None


@dataclass(frozen=True)
class EncoderEvaluation(Shown):
    """An embedder has cosines with the float model's vectors, and a classifier its labels' `agreement`."""

    on: On
    inputs: int
    least_cosine: float | None
    mean_cosine: float | None
    agreement: float | None
    mean_cycles: float | None


def score_encoder(
    subject: Subject, path: PathLike, on: On, ids: bool, limit: int | None
) -> EncoderEvaluation:
    texts = []
    for row in islice(read_inputs(path), limit):
        with at_line(path, row.line):
            texts.append(Text.of(subject, row.text, ids))
    if not texts:
        raise InputError(f"{path} is empty; it needs texts, one a line")
    floats = pooled(subject, texts, "float")
    found = floats if on == "float" else pooled(subject, texts, on)
    cycles = mean_cycles(found)
    if not subject.model.options.embeds:
        same = fmean(ours.tokens == wanted.tokens for ours, wanted in zip(found, floats, strict=True))
        return EncoderEvaluation(on, len(texts), None, None, same, cycles)
    near = cosines(*([result.vector for result in results] for results in (floats, found)))
    return EncoderEvaluation(on, len(texts), float(near.min()), float(near.mean()), None, cycles)


def score_speech(subject: Subject, path: PathLike, on: On, limit: int | None) -> SpeechEvaluation:
    """A sound file's path counts from the folder of the file of pairs."""
    folder = Path(path).parent
    pairs = read_pairs(path, lambda pair: (folder / pair.input).is_file())[:limit]
    sounds: list[Recording] = []
    for pair in pairs:
        with at_line(path, pair.line):
            sounds += recordings(subject.model, [folder / pair.input])
    floats = _transcribed(subject, sounds, "float")
    found = floats if on == "float" else _transcribed(subject, sounds, on)
    spoken = [_words(pair.output) for pair in pairs]
    words = sum(map(len, spoken))

    def error_rate(results: list[Decoded]) -> float:
        heard = (_words(result.text) for result in results)
        return sum(map(edit_distance, heard, spoken)) / max(words, 1)

    tokens = sum(len(result.tokens) for result in floats)
    differing = [
        sound
        for sound, ours, wanted in zip(sounds, found, floats, strict=True)
        if ours.tokens != wanted.tokens
    ]
    misses = sum(_misses(subject, source) for sound in differing for source in sound.sources())
    rates = error_rate(found), error_rate(floats)
    return SpeechEvaluation(on, len(pairs), words, *rates, tokens, 1 - misses / tokens, mean_cycles(found))


def _transcribed(subject: Subject, sounds: list[Recording], on: On) -> list[Decoded]:
    with open_backend(subject, on) as backend, Scheduler(backend) as scheduler:
        return [
            Transcription(subject, sound, Settings(), None, exact=on == "float").run(scheduler)
            for sound in track(sounds, f"Transcribing on {on}")
        ]


def _misses(subject: Subject, source: list[int]) -> int:
    """The float model's tokens that the integers would not choose, after the same ones before."""
    model = subject.model
    wanted = model.decode(source).tokens
    logits = subject.integer.forward(source, model.decoder_input(wanted[:-1])).logits
    for position, row in enumerate(logits):
        is_first = position == model.options.preamble_length
        row[banned(model.checkpoint, len(row), first=is_first, last=False, position=position)] = -np.inf
    return int((logits.argmax(axis=1) != wanted).sum())


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text.casefold()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return re.findall(r"\w+(?:'\w+)*", plain)
