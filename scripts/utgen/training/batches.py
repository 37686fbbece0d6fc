"""Examples as padded tensors. A batch depends on the seed and its number alone, so a run can resume."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from utgen.training.corpus import Corpus, Example
from utgen.training.recipe import DECODER, ENCODER, Recipe

PADDING = -1
PIECES, POOL = 2, 8
"""A batch is run in pieces of like length, which are cut from a pool of this many batches."""
FIRST_SHARE = 0.2
"""A curriculum begins with this share of the pairs."""


@dataclass(frozen=True)
class Batch:
    """Ids as [pairs, positions]. A label is `PADDING` within a prompt too, where nothing is learned."""

    source: Tensor
    decoder_input: Tensor
    labels: Tensor
    offsets: Tensor


def make_batch(examples: Sequence[Example], device: torch.device, offsets: Sequence[int] = ()) -> Batch:
    def padded(rows: list[list[int]]) -> Tensor:
        grid = np.full((len(rows), max(map(len, rows))), PADDING)
        for line, row in zip(grid, rows, strict=True):
            line[: len(row)] = row
        return torch.from_numpy(grid).to(device)

    return Batch(
        source=padded([example.source for example in examples]),
        decoder_input=padded([example.prompt + example.reply[:-1] for example in examples]),
        labels=padded([[PADDING] * (len(example.prompt) - 1) + example.reply for example in examples]),
        offsets=torch.tensor(offsets or [0] * len(examples), device=device),
    )


def training_batch(corpus: Corpus, recipe: Recipe, update: int, device: torch.device) -> list[Batch]:
    """The pieces of the batch for one update."""
    pool, turn = divmod(update, POOL)
    size = POOL * recipe.batch_size
    examples = _pool(corpus, recipe, pool)
    # One piece from each band of lengths, so that a batch has little padding and is a fair sample too.
    bands = np.random.default_rng([recipe.seed, pool, 2]).permuted(np.tile(range(POOL), (PIECES, 1)), axis=1)
    slices = (band * POOL + place for band, place in enumerate(bands[:, turn]))
    cuts = np.linspace(0, size, PIECES * POOL + 1).astype(int)
    pieces = [piece for n in slices if (piece := examples[cuts[n] : cuts[n + 1]])]
    if examples[0].lengths == examples[-1].lengths:  # With no padding to save, one piece is quicker.
        pieces = [[example for piece in pieces for example in piece]]
    if not recipe.position_offsets:
        return [make_batch(piece, device) for piece in pieces]

    random = np.random.default_rng([recipe.seed, update, 1])
    sides = [DECODER] if recipe.decoder_only else [ENCODER, DECODER]

    def offset(example: Example) -> int:
        room = min(corpus.max_lengths[side] - example.lengths[side] for side in sides)
        return int(random.integers(room + 1))

    return [make_batch(piece, device, [offset(example) for example in piece]) for piece in pieces]


def _pool(corpus: Corpus, recipe: Recipe, pool: int) -> list[Example]:
    """Shortest first. A curriculum draws more pairs than it needs, and leaves out the longest."""
    count = len(corpus.training)
    size = POOL * recipe.batch_size
    share = 1.0
    if recipe.curriculum:
        share = np.interp(pool * POOL, [0, recipe.curriculum * recipe.updates], [FIRST_SHARE, 1])
    drawn = round(size / share)
    draws = (divmod(pool * drawn + n, count) for n in range(drawn))
    examples = [corpus.training[_order(recipe.seed, epoch, count)[place]] for epoch, place in draws]
    return sorted(examples, key=lambda example: sum(example.lengths))[:size]


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(count).tolist()
