"""How well a model predicts running text, teacher-forced, in integers beside floating point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from utgen.notebook import Shown
from utgen.quality.overflow import finite_numbers
from utgen_golden.formats.rows import at_line, read_inputs, read_running_text
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.long_text import parse_lazily
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError, prefixed
from utgen_golden.support.output import PathLike
from utgen_golden.support.progress import stage, track

MOST_TEXT_BYTES = 16 << 20
_LOGITS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class TextEvaluation(Shown):
    """Over `tokens` predictions, each made from the true tokens before it.

    `agreement` is the share whose top token is the float model's, and `divergence` the mean Kullback-Leibler
    divergence from the float model's distribution, in nats. `accuracy` is the share whose top token is
    the true one, and `mean_steps` is for each of the decoder's positions.
    """

    on: str
    tokens: int
    perplexity: float
    float_perplexity: float
    agreement: float
    divergence: float
    accuracy: float
    mean_steps: float


class Passage(NamedTuple):
    """The arguments of one `forward`, and the right token at each of the decoder's positions."""

    source: list[int]
    decoder_input: list[int]
    targets: list[int]


def read_passages(path: PathLike, model: Model, ids: bool = False, limit: int | None = None) -> list[Passage]:
    """A file's text, cut to fit the model's context, as far as its first `limit` predictions."""
    passages = []
    left = limit
    found = _translations(path, model, ids, limit) if model.encoder else _windows(path, model, ids)
    for source, given, targets in found:
        passages.append(Passage(source, given[:left], targets[:left]))
        if left is not None and (left := left - len(targets)) <= 0:
            break
    if not passages:
        raise InputError(f"{path} has too little text to predict a token from")
    return passages


def score_passages(model: Model, tried: IntegerModel | Model, passages: Sequence[Passage]) -> TextEvaluation:
    """`tried` beside `model`, which it may be."""
    tokens = sum(len(passage.targets) for passage in passages)
    sums = np.zeros(6)
    with stage("Scoring the text", tokens) as progress:
        for passage in passages:
            sums += _sums(model, tried, passage)
            progress.done += len(passage.targets)
    loss, float_loss, agreement, divergence, accuracy, steps = (sums / tokens).tolist()
    with np.errstate(over="ignore"):
        ours, floats = np.exp([loss, float_loss]).tolist()
    on = "float" if isinstance(tried, Model) else "integer"
    return TextEvaluation(on, tokens, ours, floats, agreement, divergence, accuracy, steps)


def _sums(model: Model, tried: IntegerModel | Model, passage: Passage) -> NDArray[np.float64]:
    """A window's logits can be most of a gigabyte, so they are never copied whole, nor kept afterwards."""
    source, given, targets = passage
    with finite_numbers():
        reference = model.forward(source, given)
    result = reference if tried is model else tried.forward(source, given)
    floats, ours = reference.logits, result.logits
    sums = np.zeros(5)
    rows = max(1, _LOGITS_AT_ONCE // floats.shape[1])
    for first in range(0, len(targets), rows):
        part = slice(first, first + rows)
        wanted = log_softmax(floats[part])
        found = log_softmax(ours[part])
        right = np.arange(len(found)), targets[part]
        same = found.argmax(axis=1) == wanted.argmax(axis=1)
        sums += (
            -found[right].sum(),
            -wanted[right].sum(),
            same.sum(),
            _divergences(wanted, found).sum(),
            (found.argmax(axis=1) == targets[part]).sum(),
        )
    return np.append(sums, result.decoder_steps.sum())


def divergences(wanted: NDArray[np.floating], found: NDArray[np.floating]) -> NDArray[np.float64]:
    """Kullback-Leibler's, in nats, for each row of two models' logits."""
    return _divergences(log_softmax(wanted), log_softmax(found))


def _divergences(wanted: NDArray[np.float64], found: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray((np.exp(wanted) * (wanted - found)).sum(axis=1))


def log_softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _windows(path: PathLike, model: Model, ids: bool) -> Iterator[Passage]:
    """Every token is predicted once, but for the very first if no start symbol comes before it."""
    context, start = model.options.decoder.max_length, model.options.decoder.start
    for text in _texts(path, model, ids):
        before = next(text, None) if start is None else start
        while before is not None and (targets := list(islice(text, context))):
            yield Passage([], [before, *targets[:-1]], targets)
            before = targets[-1] if start is None else start


def _texts(path: PathLike, model: Model, ids: bool) -> Iterator[Iterator[int]]:
    """The whole file, or if the model has no symbol for a line's end, each line with the end symbol."""
    symbols = model.source_symbols
    if ids or symbols.names is None or "\n" in symbols.names:
        yield _whole_text(path, model, ids)
        return
    for row in read_inputs(path):
        with at_line(path, row.line):
            text = _ended(model, symbols.parse(row.text))
        yield iter(text)


def _whole_text(path: PathLike, model: Model, ids: bool) -> Iterator[int]:
    text = read_running_text(path, MOST_TEXT_BYTES)
    with prefixed(path):
        yield from parse_lazily(model.source_symbols, text, ids)


def _translations(path: PathLike, model: Model, ids: bool, limit: int | None) -> Iterator[Passage]:
    """Each line is a source, perhaps with a tab and its target. Otherwise the float model's reply is that."""
    for row in track(list(islice(read_inputs(path), limit)), "Reading the sources and their targets"):
        given, _, wanted = (cell.strip() for cell in row.text.partition("\t"))
        with at_line(path, row.line), finite_numbers():
            source = model.parse(given, ids)
            if "\t" in wanted:
                raise InputError("it has more than one tab; give a source, and perhaps a tab and its target")
            if wanted:
                targets = _ended(model, model.target_symbols.parse(wanted, ids))
            else:
                targets = model.decode(source).tokens
            if len(targets) > (context := model.options.decoder.max_length):
                raise InputError(f"the target has {len(targets)} tokens, and the context is {context}")
        yield Passage(source, model.decoder_input(targets[:-1]), targets)


def _ended(model: Model, tokens: list[int]) -> list[int]:
    return [*model.without_end(tokens), *model.options.decoder.ends[:1]]
