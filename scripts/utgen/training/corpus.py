"""From pairs of text to symbols, ids, and the split into training and held-out examples."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from utgen.training.datasets import END, START, Dataset
from utgen.training.recipe import DECODER, ENCODER, Recipe, Split
from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_PARAMETERS, MAX_VOCABULARY
from utgen_support.errors import InputError

CALIBRATION_INPUTS = 200


@dataclass(frozen=True, slots=True)
class Example:
    """One pair as ids. The prompt begins with the start symbol, and the reply ends with the end symbol."""

    text: str
    source: list[int]
    prompt: list[int]
    reply: list[int]

    @property
    def lengths(self) -> tuple[int, int]:
        """The positions that it takes on each side."""
        return len(self.source), len(self.prompt) + len(self.reply) - 1


@dataclass(frozen=True)
class Corpus:
    """`symbols`, `separators` and `max_lengths` hold the encoder's and then the decoder's."""

    symbols: Sequence[list[str]]
    separators: Sequence[str]
    max_lengths: Sequence[int]
    training: list[Example]
    held_out: list[Example]
    calibration: list[str]


def make_corpus(dataset: Dataset, recipe: Recipe) -> Corpus:
    columns = [[pair[side] for pair in dataset.pairs] for side in (ENCODER, DECODER)]
    if "" in columns[ENCODER] and not recipe.decoder_only:
        place = dataset.places(columns[ENCODER].index(""))
        raise InputError(f"{place} has an empty input, which an encoder cannot take; drop the pair")
    # Without an encoder, both columns are the decoder's text.
    texts = [[], columns[ENCODER] + columns[DECODER]] if recipe.decoder_only else columns
    separators = [_separator(texts[side], recipe.split[side]) for side in (ENCODER, DECODER)]
    symbols = [_symbols(texts[side], separators[side], dataset.reserved[side]) for side in (ENCODER, DECODER)]
    _require_modest_size(recipe, symbols)
    ids = [{symbol: number for number, symbol in enumerate(side)} for side in symbols]

    def parse(text: str, side: int) -> list[int]:
        return [ids[side][symbol] for symbol in _split(text, separators[side])]

    start, end = [ids[DECODER][START]], [ids[DECODER][END]]
    examples = [
        Example(text, [], start + parse(text, DECODER), parse(output, DECODER) + end)
        if recipe.decoder_only
        else Example(text, parse(text, ENCODER), start, parse(output, DECODER) + end)
        for text, output in dataset.pairs
    ]

    # Held out by input, or an input with several right outputs would fall on both sides.
    inputs = list(dict.fromkeys(columns[ENCODER]))
    random.Random(recipe.seed).shuffle(inputs)
    count = min(recipe.held_out, len(inputs) // 10)
    unseen = set(inputs[:count])
    return Corpus(
        symbols,
        separators,
        max_lengths=[_max_length(examples, side, recipe, dataset) for side in (ENCODER, DECODER)],
        training=[example for example in examples if example.text not in unseen],
        held_out=[example for example in examples if example.text in unseen],
        calibration=inputs[count : count + CALIBRATION_INPUTS],
    )


def _separator(texts: list[str], split: Split) -> str:
    return " " if split == "words" or (split == "auto" and any(" " in text for text in texts)) else ""


def _split(text: str, separator: str) -> Sequence[str]:
    return text.split() if separator else text


def _symbols(texts: list[str], separator: str, reserved: tuple[str, ...]) -> list[str]:
    found = {symbol for text in texts for symbol in _split(text, separator)}
    if clashes := found.intersection(reserved):
        raise InputError(f"the data holds {min(clashes)}, which training adds by itself; take it out")
    if len(found) + len(reserved) > MAX_VOCABULARY:
        raise InputError(
            f"the data has {len(found):,} different symbols on one side, and a model at most "
            f"{MAX_VOCABULARY:,}; split it into characters, or drop rare words"
        )
    return [*reserved, *sorted(found)]


def _require_modest_size(recipe: Recipe, symbols: list[list[str]]) -> None:
    """Refuse, before any memory is taken, a model that could not be loaded afterwards."""
    width, sides = recipe.width, [DECODER] if recipe.decoder_only else [ENCODER, DECODER]
    blocks = sum(recipe.layers[side] * (4 * width + 2 * recipe.transition[side]) for side in sides)
    crossings = 0 if recipe.decoder_only else recipe.layers[DECODER] * 4 * width
    count = width * (blocks + crossings + len(symbols[ENCODER]) + 2 * len(symbols[DECODER]))
    if count > MAX_PARAMETERS:
        raise InputError(
            f"the model would have over {count:,} parameters, and the limit is {MAX_PARAMETERS:,}; "
            "lower width, transition or layers"
        )


def _max_length(examples: list[Example], side: int, recipe: Recipe, dataset: Dataset) -> int:
    longest = max(range(len(examples)), key=lambda index: examples[index].lengths[side])
    needed = examples[longest].lengths[side]
    limit = recipe.max_length[side] if recipe.max_length else MAX_LENGTH
    if needed > limit:
        cure = "raise max_length or drop the pair" if needed <= MAX_LENGTH else "drop the pair"
        raise InputError(
            f"{dataset.places(longest)} needs {needed} positions of the {('encoder', 'decoder')[side]}, "
            f"which has {limit}; {cure}"
        )
    return limit if recipe.max_length else needed
