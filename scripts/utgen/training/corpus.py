"""From pairs or running text to symbols, ids, and the split into training and held-out examples."""

import random
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from utgen.training.datasets import END, START, Dataset, Text
from utgen.training.recipe import DECODER, ENCODER, Recipe, Split
from utgen.training.text import tokenize, train_tokenizer
from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.tensors import MAX_VOCABULARY
from utgen_golden.support.errors import InputError

CALIBRATION_INPUTS = 200
MAX_PARAMETERS = 100_000_000
_LONGEST_UNASKED = 4096  # One stray long line would make training take hours.


@dataclass(frozen=True, slots=True)
class Example:
    """One pair as ids. The prompt begins with any start symbol, and the reply ends with the end symbol.

    A window of running text is a reply too, to a prompt of one symbol.
    """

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
    tokenizer: str | None = None
    """Running text's, as `tokenizer.json`."""

    def split(self, side: int) -> str:
        return "tokens" if self.tokenizer else "words" if self.separators[side] else "characters"


def make_corpus(dataset: Dataset | Text, recipe: Recipe) -> Corpus:
    return _of_text(dataset, recipe) if isinstance(dataset, Text) else _of_pairs(dataset, recipe)


def _of_text(text: Text, recipe: Recipe) -> Corpus:
    """Windows of the context, cut as `utgen evaluate --text` cuts them. The end symbol parts documents."""
    assert recipe.max_length is not None
    context = recipe.max_length[DECODER]
    tokenizer = train_tokenizer(text.documents, recipe.vocabulary, (START, END))
    vocabulary: dict[str, int] = tokenizer.get_vocab()
    symbols = [[], sorted(vocabulary, key=vocabulary.__getitem__)]
    _require_modest_size(recipe, symbols)
    start, end = vocabulary[START], vocabulary[END]
    ids = list(range(len(symbols[DECODER])))  # An object for each id, and not for each token of the text.
    documents = (chain(tokenize(tokenizer, document), [end]) for document in text.documents)
    tokens = (ids[token] for token in chain.from_iterable(documents))

    windows = list[Example]()
    before = start if recipe.start_symbol else end
    while len(window := list(islice(tokens, context))) == context:
        windows.append(Example(f"window {len(windows)}", [], [before], window))
        before = start if recipe.start_symbol else window[-1]
    if not windows:
        raise InputError(
            f"{text.name} has {len(window)} tokens, too few for one window of {context}; give more text, or "
            "lower --max-length"
        )
    random.Random(recipe.seed).shuffle(windows)
    count = min(recipe.held_out, len(windows) // 10)
    return Corpus(symbols, ["", ""], [0, context], windows[count:], windows[:count], [], tokenizer.to_str())


def _of_pairs(dataset: Dataset, recipe: Recipe) -> Corpus:
    columns = [[pair[side] for pair in dataset.pairs] for side in (ENCODER, DECODER)]
    if "" in columns[ENCODER] and not (recipe.decoder_only and recipe.start_symbol):
        place = dataset.places(columns[ENCODER].index(""))
        taker = "a model without a start symbol" if recipe.decoder_only else "an encoder"
        raise InputError(f"{place} has an empty input, which {taker} cannot take; drop the pair")
    texts = columns
    reserved = dataset.reserved
    both = columns[ENCODER] + columns[DECODER]
    if recipe.decoder_only:
        texts = [[], both]
    elif recipe.shared_embedding:
        texts = [both, both]
        reserved = (reserved[DECODER], reserved[DECODER])
    separators = [_separator(texts[side], recipe.split[side], dataset) for side in (ENCODER, DECODER)]
    if recipe.shared_embedding and separators[ENCODER] != separators[DECODER]:
        raise InputError("--shared-embedding needs the same --split on both sides")
    symbols = [_symbols(texts[side], separators[side], reserved[side]) for side in (ENCODER, DECODER)]
    _require_modest_size(recipe, symbols)
    ids = [{symbol: number for number, symbol in enumerate(side)} for side in symbols]

    def parse(text: str, side: int) -> list[int]:
        return [ids[side][symbol] for symbol in _split(text, separators[side])]

    start = [ids[DECODER][START]] if recipe.start_symbol else []
    end = [ids[DECODER][END]]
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


def _separator(texts: list[str], split: Split, dataset: Dataset) -> str:
    if split != "auto":
        return " " if split == "words" else ""
    if not (spaced := [index for index, text in enumerate(texts) if " " in text]):
        return ""
    # Where a column really is of words, a row of one word seldom has a word of its own.
    words = {word for index in spaced for word in texts[index].split()}
    strangers = sum(" " not in text and text not in words for text in texts if text)
    if strangers > len(texts) / 100:
        place = dataset.places(spaced[0] % len(dataset.pairs))
        warnings.warn(
            f"{place}: {texts[spaced[0]][:40]!r} holds a space, so its column is split into words, and each "
            f"text without a space is a single symbol (there are {strangers:,}); give --split characters if "
            "that is wrong, or --split words if it is right",
            stacklevel=1,
        )
    return " "


def _split(text: str, separator: str) -> Sequence[str]:
    return text.split() if separator else text


def _symbols(texts: list[str], separator: str, reserved: tuple[str, ...]) -> list[str]:
    found = {symbol for text in texts for symbol in _split(text, separator)}
    if clashes := found.intersection(reserved):
        raise InputError(f"the data holds {min(clashes)}, which training adds by itself; take it out")
    if len(found) + len(reserved) > MAX_VOCABULARY:
        raise InputError(
            f"the data has {len(found):,} different symbols on one side, and a model at most "
            f"{MAX_VOCABULARY:,}; give --split characters, or drop rare words"
        )
    return [*reserved, *sorted(found)]


def _require_modest_size(recipe: Recipe, symbols: list[list[str]]) -> None:
    """Refuse, before any memory is taken, a model that is too large to train here."""
    width = recipe.width
    sides = [DECODER] if recipe.decoder_only else [ENCODER, DECODER]
    attention = 2 * (recipe.heads + (recipe.key_value_heads or recipe.heads)) * recipe.each_head
    layers = [recipe.prelude + count + recipe.coda for count in recipe.layers]
    blocks = sum(layers[side] * (attention + (2 + recipe.gated) * recipe.transition[side]) for side in sides)
    crossings = 0 if recipe.decoder_only else layers[DECODER] * attention
    count = width * (blocks + crossings + len(symbols[ENCODER]) + (2 - recipe.tied) * len(symbols[DECODER]))
    if count > MAX_PARAMETERS:
        raise InputError(
            f"the model would have over {count:,} parameters, and the limit is {MAX_PARAMETERS:,}; "
            "lower --width, --transition or --layers"
        )


def _max_length(examples: list[Example], side: int, recipe: Recipe, dataset: Dataset) -> int:
    longest = max(range(len(examples)), key=lambda index: examples[index].lengths[side])
    needed = examples[longest].lengths[side]
    limit = recipe.max_length[side] if recipe.max_length else _LONGEST_UNASKED
    if needed > limit:
        cure = "raise --max-length or drop the pair" if needed <= MAX_LENGTH else "drop the pair"
        raise InputError(
            f"{dataset.places(longest)} needs {needed} positions of the {('encoder', 'decoder')[side]}, "
            f"which has {limit}; {cure}"
        )
    return limit if recipe.max_length else needed
