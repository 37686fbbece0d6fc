"""From logits to a token in floating point, by transformers' processors and in their order."""

from collections.abc import Sequence

import numpy as np

from utgen_golden.model.settings import Settings
from utgen_golden.model.weights import Array
from utgen_golden.numbers import RANDOM_BITS, SHARE_FRACTION, TEMPERATURE_FRACTION
from utgen_golden.reference.equations import softmax


def penalised(logits: Array, seen: Sequence[int], penalty: float) -> Array:
    result = logits.copy()
    result[seen] = np.where(logits[seen] < 0, logits[seen] * penalty, logits[seen] / penalty)
    return result


def distribution(logits: Array, settings: Settings) -> Array:
    """After the temperature, top-k, top-p and min-p. Ids with equal logits stay or go together."""
    if not settings.inverse_temperature:
        return softmax(logits)
    if 0 < settings.top_k < len(logits):
        logits = np.where(logits < np.sort(logits)[-settings.top_k], -np.inf, logits)
    shares = softmax(logits * settings.inverse_temperature / (1 << TEMPERATURE_FRACTION))
    least = shares.max() * settings.min_p / (1 << SHARE_FRACTION)
    if settings.top_p:
        falling = np.sort(shares)[::-1]
        least = max(least, falling[np.argmax(falling.cumsum() >= settings.top_p / (1 << SHARE_FRACTION))])
    shares = np.where(shares < least, 0, shares)
    return shares / shares.sum()


def draw(shares: Array, state: int) -> int:
    """As the core draws, so that one seed mostly gives one reply."""
    bounds = shares.cumsum(dtype=np.float64)
    return int(np.argmax(bounds > bounds[-1] * state / (1 << RANDOM_BITS)))
