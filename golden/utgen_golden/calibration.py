"""The range of every tensor of the float model, over sample inputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from utgen_golden.model.weights import Array
from utgen_golden.reference.model import Model
from utgen_support.progress import track

MOST_POSITIONS = 2048  # of the samples; more would not change the ranges
RANDOM_POSITIONS = 512


class Ranges:
    """Each channel's least and greatest value, by tensor and step."""

    def __init__(self, model: Model, inputs: Sequence[Sequence[int]]) -> None:
        self._seen: dict[str, dict[int, Array]] = defaultdict(dict)
        limits = model.options.decoder
        for ids in track(inputs[: max(1, MOST_POSITIONS // limits.max_length)], "Calibrating"):
            source, prompt = (ids, []) if model.encoder else ([], ids)
            decoder_input = model.decoder_input([*prompt, *model.decode(ids).tokens[:-1]])
            model.forward(source, decoder_input, observe=self._observe)
        # Samples seldom reach every symbol and the last position, and greedy replies are much alike.
        for source, decoder_input in _random_sequences(model, RANDOM_POSITIONS * (1 if inputs else 4)):
            model.forward(source, decoder_input, observe=self._observe)

    def _observe(self, name: str, step: int, value: Array) -> None:
        if value.ndim == 2:
            rows = np.concatenate([value, self._seen[name].get(step, value[:0])])
            self._seen[name][step] = np.stack([rows.min(axis=0), rows.max(axis=0)])

    def extremes(self, name: str, less: Array | None = None) -> tuple[Array, Array]:
        """For each channel, after taking away the row of `less` that belongs to each step."""
        rows = np.concatenate(
            [seen - (0 if less is None else less[step - 1]) for step, seen in self._seen[name].items()]
        )
        return rows.min(axis=0), rows.max(axis=0)

    def magnitudes(self, name: str) -> Array:
        return np.asarray(np.abs(self.extremes(name)).max(axis=0))

    def largest(self, prefix: str, *endings: str) -> float:
        """The greatest magnitude in the tensors whose names start with `prefix` and have one of `endings`."""
        names = (name for name in self._seen if name.startswith(prefix) and name.endswith(endings))
        return max(float(self.magnitudes(name).max()) for name in names)


def _random_sequences(model: Model, positions: int) -> Iterator[tuple[list[int], list[int]]]:
    """Seeded sources and decoder inputs: the longest source, the shortest, then any length."""
    generator = np.random.default_rng(0)
    length = model.options.decoder.max_length
    longest = model.encoder.max_length if model.encoder else 0
    count = min(64, max(3, positions // max(length, longest)))
    for source_length in [longest, 1, *generator.integers(1, max(longest, 1) + 1, count - 2)]:
        source = generator.integers(len(model.source_symbols), size=min(source_length, longest))
        ids = generator.integers(len(model.target_symbols), size=length - 1)
        yield source.tolist(), model.decoder_input(ids.tolist())
