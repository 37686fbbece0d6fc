"""Divergence from float against the bytes that a token reads, beside the real llama.cpp."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from utgen.analysis.cost import replays, sample_requests, token_cost
from utgen.benchmarks.llama_cpp import LlamaCpp, Score
from utgen.benchmarks.studies import Row, Rows
from utgen.benchmarks.workloads import CHAT_MODEL
from utgen.choices import WeightBits
from utgen.cores.subject import Subject
from utgen.quality.perplexity import MOST_TEXT_BYTES, divergences, log_softmax
from utgen_golden.formats.model_folder import read_model
from utgen_golden.formats.rows import read_text
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.values import Numeric
from utgen_golden.passes.samples import sample_texts
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import track
from utgen_tb.tools import toolchain

CONTEXT = 256
MOST_WINDOWS = 32  # of each text
FORMATS = ("Q8_0", "Q5_K_M", "Q5_0", "Q4_K_M", "IQ4_XS", "Q4_0")

_SCORED = slice(CONTEXT // 2, CONTEXT - 1)  # as llama.cpp does
_SAME_PERPLEXITY = 0.002  # Its K and V have 16 bits.


class _Text:
    """The windows into which llama.cpp cuts a text, with the float model's logits."""

    def __init__(self, path: PathLike, label: str, model: Model, peer: LlamaCpp) -> None:
        text = read_text(path, MOST_TEXT_BYTES)
        if not 2 <= len(model.source_symbols.parse(text)) // CONTEXT <= MOST_WINDOWS:
            raise InputError(f"{path} must have from {2 * CONTEXT} to {MOST_WINDOWS * CONTEXT:,} tokens")
        self.label = label
        self._windows, theirs = peer.read(text, label)
        self._floats = self._logits(model)
        targets = np.array(self._windows)[:, 1:][:, _SCORED].reshape(-1, 1)
        ours = np.exp(-np.take_along_axis(log_softmax(self._floats), targets, axis=1).mean())
        if abs(ours / theirs - 1) > _SAME_PERPLEXITY:
            raise CheckFailed(
                f"In float, llama.cpp has a perplexity of {theirs} on {path}, and utgen {ours}."
            )

    def score(self, integer: IntegerModel) -> Score:
        found = self._logits(integer)
        same = found.argmax(axis=1) == self._floats.argmax(axis=1)
        return Score(float(divergences(self._floats, found).mean()), float(same.mean()))

    def _logits(self, model: Model | IntegerModel) -> Numeric:
        return np.concatenate([model.forward([], ids).logits[_SCORED] for ids in self._windows])


def against_llama_cpp(paths: Sequence[PathLike]) -> Rows:
    """Both sides learn from the same samples, and are scored on the same tokens of each text."""
    if len({Path(path).stem for path in paths}) < len(paths):
        raise InputError("The texts' names head the columns, so give files of different names.")
    with toolchain.scratch({}) as folder:
        peer, model = LlamaCpp(CHAT_MODEL, folder, CONTEXT), read_model(CHAT_MODEL)
        texts = {
            Path(path).stem: _Text(path, f"logits{index}", model, peer) for index, path in enumerate(paths)
        }
        peer.weigh("\n".join(sample_texts()))
        return [*_ours(texts), *_theirs(peer, texts)]


def _ours(texts: Mapping[str, _Text]) -> Iterator[Row]:
    for bits in get_args(WeightBits):
        subject = Subject.to_measure(CHAT_MODEL, weight_bits=bits, slots=1)
        design, requests = subject.design(outlined=True), sample_requests(subject)
        size = token_cost(design, requests, replays(design, requests)).bytes_per_token
        scores = {name: text.score(subject.integer) for name, text in texts.items()}
        yield _row("utgen", f"{bits} bits", size, scores)


def _theirs(peer: LlamaCpp, texts: Mapping[str, _Text]) -> Iterator[Row]:
    """Q8_0 has no use for an importance matrix."""
    trials = [(form, weighted) for weighted in (False, True) for form in FORMATS[weighted:]]
    for form, weighted in track(trials, "Running llama.cpp"):
        size = peer.quantize(form, weighted=weighted)
        scores = {name: peer.score(text.label) for name, text in texts.items()}
        yield _row("llama.cpp with importance" if weighted else "llama.cpp", form, size, scores)


def _row(program: str, form: str, size: int, scores: Mapping[str, Score]) -> Row:
    row: Row = {"program": program, "format": form, "megabytes": round(size / 1e6, 1)}
    for name, score in scores.items():
        row |= {
            f"{name} divergence": float(f"{score.divergence:.3g}"),
            f"{name} agreement": round(score.agreement, 3),
        }
    return row
