"""Rounds a matrix so that its weights' errors cancel on the inputs that it is likely to meet.

This is GPTQ (Frantar et al., arXiv 2210.17323). Columns are rounded one after another, and each makes up for
the errors of those before it, as far as their inputs are correlated. The inputs come from running the float
program on bundled text. All of it is in double precision, so that no rounding turns on the order of a sum.
"""

from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from utgen_golden.formats.sound import bundled_source
from utgen_golden.ir.interpreter import Interpreter, Tokens
from utgen_golden.ir.operations import Operation, Product
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Numeric
from utgen_golden.passes.calibration import readable
from utgen_golden.passes.scales import LARGEST_WEIGHT
from utgen_golden.reference.model import Model

_MOST_POSITIONS, _POSITIONS_FOR_WIDTH = 2048, 8
_WIDEST_BLOCK = 768  # Only columns of one block make up for each other, so time grows as the weights do.
_DAMPING = 0.1  # Inputs unlike the samples are taken to be this likely, against 1 for those like them.
_COLUMNS_AT_ONCE = 32


def text_samples(model: Model) -> list[tuple[Tokens, Tokens]]:
    """Sources and decoder inputs. A model with an encoder is given each line on both sides."""
    if model.tokenizer is None:
        return []
    lines = files(__package__).joinpath("sample_text.txt").read_text("utf-8").splitlines()
    if model.options.speech:
        return [_speech_sample(model, lines)]
    if model.options.embeds:  # Of a word or two, most of the mean is the special tokens around it.
        halves = (words[len(words) // 2 :] for words in map(str.split, lines))
        lines = [*(" ".join(half[: 1 + number % 3]) for number, half in enumerate(halves)), *lines]
    samples = []
    room = min(_MOST_POSITIONS, _POSITIONS_FOR_WIDTH * model.width)
    for ids in readable(model, lines):
        source = ids if model.encoder else []
        own = [id_ for id_ in ids if id_ < len(model.target_symbols)]
        decoder_input = model.decoder_input(own)[: model.decoder.max_length]
        samples.append((Tokens.of(source), Tokens.of(decoder_input)))
        if (room := room - len(ids)) <= 0:
            break
    return samples


def _speech_sample(model: Model, lines: list[str]) -> tuple[Tokens, Tokens]:
    """A recording and its reply, which is short, and so goes on with the text."""
    source = bundled_source(model.options, "rounding")
    text = [id_ for id_ in model.target_symbols.parse(" ".join(lines)) if id_ < len(model.target_symbols)]
    decoder_input = model.decoder_input([*model.without_end(model.decode(source).tokens), *text])
    return Tokens.of(source), Tokens.of(decoder_input[: model.decoder.max_length])


class Feedback(NamedTuple):
    """For a block of a matrix: its `columns` in the order of rounding, and what each takes of each error."""

    columns: Numeric
    shares: Numeric  # lower triangular


class Correlations:
    """Runs the program only as far as it is asked, so that one layer's correlations are held at a time."""

    def __init__(self, program: Program[Operation], samples: list[tuple[Tokens, Tokens]]) -> None:
        self._complete: dict[Constant, list[Numeric]] = {}
        self._to_come = _correlations(program, samples)

    def feedback(self, weight: Constant) -> list[Feedback]:
        while weight not in self._complete:
            self._complete.update([next(self._to_come)])
        blocks = zip(_blocks(weight.shape[1]), self._complete.pop(weight), strict=True)
        return [_feedback(columns, correlation) for columns, correlation in blocks]


def round_with_feedback(steps: Numeric, blocks: list[Feedback]) -> Numeric:
    rounded = np.empty(steps.shape, np.int8)
    for columns, shares in blocks:
        exact = np.ascontiguousarray(steps[:, columns].T)
        chosen = np.empty_like(exact)
        errors = np.empty_like(exact)
        for first in range(0, len(columns), _COLUMNS_AT_ONCE):
            part = slice(first, first + _COLUMNS_AT_ONCE)
            wanted = exact[part] + shares[part, :first] @ errors[:first]
            for column, values in enumerate(wanted, first):
                values += shares[column, first:column] @ errors[first:column]
                chosen[column] = np.floor(values + 0.5).clip(-LARGEST_WEIGHT, LARGEST_WEIGHT)
                errors[column] = exact[column] - chosen[column]
        rounded[:, columns] = chosen.T
    return rounded


def _correlations(
    program: Program[Operation], samples: list[tuple[Tokens, Tokens]]
) -> Iterator[tuple[Constant, list[Numeric]]]:
    """Each matrix, with the correlations of its inputs over all positions, steps and turns."""
    interpreter = Interpreter(program)
    sums = dict[Constant, list[Numeric]]()
    runs_left = Counter(
        operation for side in program.sides for operation in side.step.as_run() * side.max_steps
    )
    for product, _ in interpreter.operations(samples):
        if not isinstance(product, Product):
            continue
        x = interpreter.rows(product.x)
        # Each position counts alike, or the few with massive activations would be all that counts.
        x = x / np.linalg.norm(x, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
        found = [block.T @ block for block in (x[:, columns] for columns in _blocks(x.shape[1]))]
        if product.weight in sums:
            found = [np.add(*pair) for pair in zip(found, sums.pop(product.weight), strict=True)]
        runs_left[product] -= 1
        if runs_left[product] <= 0:
            yield product.weight, found
        else:
            sums[product.weight] = found


def _blocks(size: int) -> list[Numeric]:
    return np.array_split(np.arange(size), -(-size // _WIDEST_BLOCK))


def _feedback(columns: Numeric, correlation: Numeric) -> Feedback:
    """The largest inputs go first, while many columns are left to make up for them."""
    order = np.argsort(-correlation.diagonal(), kind="stable")
    damped = correlation + np.eye(len(order)) * (_DAMPING * correlation.diagonal().mean() or 1)
    last_first = order[::-1]
    factor = np.linalg.cholesky(damped[np.ix_(last_first, last_first)])[::-1, ::-1]
    return Feedback(columns[order], np.ascontiguousarray((factor / factor.diagonal()).T))
