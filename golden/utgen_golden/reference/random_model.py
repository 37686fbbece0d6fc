"""Models with seeded random weights, for tests, benchmarks and the soak."""

import random
from collections import defaultdict
from typing import Any

import numpy as np

from utgen_golden.model.options import Options
from utgen_golden.model.weights import Array, Stack
from utgen_golden.reference.model import Model


def random_model(
    seed: int = 0,
    *,
    width: int = 16,
    heads: int = 2,
    transition: int = 32,
    layers: int = 1,
    vocabulary: int = 12,
    max_length: int = 8,
    max_steps: int = 4,
    encoder: bool = True,
    encoder_layers: int | None = None,
    source_vocabulary: int | None = None,
    source_length: int | None = None,
    encoder_steps: int | None = None,
    kernels: tuple[int, int] | None = None,
    norm_place: str = "post",
    norm: str = "layer",
    coordinates: str = "attention",
    embedding_scale: float = 1.0,
    embedding_norm: bool = False,
    final_norm: bool = False,
    learned_tables: bool = False,
    biases: bool = True,
    halting: bool = True,
    threshold: float = 0.99,
    halted: str = "copy",
    mix: str = "sum",
    remainder_at_cap: bool = True,
    start: int = 0,
    end: int | None = None,
) -> Model:
    """By default a small model of the default kind. The encoder's sizes default to the decoder's.

    `kernels` are the taps of the separable convolution's two stages; the encoder rounds them up to odd ones.
    """
    keys: dict[str, Any] = {
        "heads": heads,
        "norm_place": norm_place,
        "norm": norm,
        "coordinates": coordinates,
        "embedding_scale": embedding_scale,
        "decoder": {"max_steps": max_steps, "max_length": max_length, "start": start, "end": end},
    }
    if encoder:
        keys["encoder"] = {"max_steps": encoder_steps or max_steps, "max_length": source_length or max_length}
    if halting:
        keys["halting"] = {
            "threshold": threshold,
            "halted": halted,
            "mix": mix,
            "remainder_at_cap": remainder_at_cap,
        }
    options = Options.parse(keys)

    tensors = _Tensors(seed, width, biases=biases, norm_biases=biases and norm == "layer")
    stacks = {"decoder": (vocabulary, layers)}
    if encoder:
        stacks["encoder"] = (source_vocabulary or vocabulary, encoder_layers or layers)
    for stack, (symbols, depth) in stacks.items():
        tensors.draw(f"{stack}.embedding.weight", (symbols, width), 1 / embedding_scale)
        taps = (kernels[0] | 1, kernels[1] | 1) if kernels and stack == "encoder" else kernels
        for index in range(depth):
            tensors.layer(f"{stack}.layers.{index}", transition, taps, encoder and stack == "decoder")
        if embedding_norm:
            tensors.norm(f"{stack}.embedding_norm")
        if final_norm:
            tensors.norm(f"{stack}.norm")
        if learned_tables:
            tensors.draw(f"{stack}.positions.weight", (options.of(stack).max_length, width), 0.7)
        if learned_tables and coordinates != "embedding":
            tensors.draw(f"{stack}.steps.weight", (options.of(stack).max_steps, width), 0.7)
        if halting:
            tensors.halting(f"{stack}.halting")
    tensors.linear("output", vocabulary, width, gain=2)
    return _enliven(Model(options, tensors.drawn), seed)


def draw_shape(seed: int) -> dict[str, Any]:
    """Keywords for `random_model`: a small shape and any set of options, with edges drawn often."""
    draw = random.Random(seed)

    def size(least: int, most: int) -> int:
        return least if draw.random() < 0.15 else draw.randint(least, most)

    def chance(share: float) -> bool:
        return draw.random() < share

    heads, vocabulary = size(1, 4), size(2, 19)
    return {
        "width": heads * size(1 if heads > 1 else 2, 6),
        "heads": heads,
        "transition": size(1, 24),
        "layers": draw.choice([1, 1, 1, 2, 3]),
        "vocabulary": vocabulary,
        "max_length": size(1, 9),
        "max_steps": size(1, 5),
        "encoder": chance(0.7),
        "encoder_layers": draw.choice([1, 1, 1, 2]),
        "source_vocabulary": size(2, 19),
        "source_length": size(1, 9),
        "encoder_steps": size(1, 5),
        "kernels": (size(1, 4), size(1, 5)) if chance(0.3) else None,
        "norm_place": draw.choice(["post", "pre"]),
        "norm": draw.choice(["layer", "layer", "rms"]),
        "coordinates": draw.choice(["attention", "state", "embedding"]),
        "embedding_scale": draw.choice([1.0, 1.0, 0.5, 4.0]),
        "embedding_norm": chance(0.25),
        "final_norm": chance(0.4),
        "learned_tables": chance(0.3),
        "biases": chance(0.75),
        "halting": chance(0.8),
        "threshold": draw.choice([0.99, 0.99, 0.9, 0.5]),
        "halted": draw.choice(["copy", "copy", "evolve"]),
        "mix": draw.choice(["sum", "blend", "last"]),
        "remainder_at_cap": chance(0.6),
        "start": draw.randrange(vocabulary),
        "end": draw.randrange(vocabulary) if chance(0.4) else None,
    }


def draw_model(seed: int, **fixed: Any) -> Model:
    """A random model of a drawn shape, but for the keywords of `random_model` that are `fixed`."""
    return random_model(seed, **(draw_shape(seed) | fixed))


def random_inputs(model: Model, count: int, seed: int = 0) -> list[list[int]]:
    """Inputs that the model can take: first the longest, then the shortest, then any length."""
    generator = np.random.default_rng(seed)
    if model.encoder:
        shortest, longest = 1, len(model.encoder.positions)
    else:
        shortest, longest = 0, len(model.decoder.positions) - 1
    lengths = [longest, shortest, *generator.integers(shortest, longest + 1, count)][:count]
    return [generator.integers(len(model.source_symbols), size=length).tolist() for length in lengths]


def _enliven(model: Model, seed: int) -> Model:
    """Blind the halting units and the output layer to what all positions' states have in common.

    Random layers pull every position toward one state, which would give one depth and one token throughout.
    """
    generator = np.random.default_rng(seed)
    seen: dict[str, list[Array]] = defaultdict(list)

    def observe(name: str, step: int, value: Array) -> None:
        stack = model.encoder if model.encoder and name.startswith("encoder") else model.decoder
        if name.endswith(".state") and model.options.coordinates != "embedding":
            value = value + stack.positions[: len(value)] + stack.steps[step - 1]
        if name.endswith((".state", ".output")):
            seen[name].append(value)

    def sample(stack: Stack | None) -> list[int]:
        if stack is None:
            return []
        return generator.integers(len(stack.embedding), size=min(len(stack.positions), 16)).tolist()

    for _ in range(3):
        model.forward(sample(model.encoder), sample(model.decoder), observe=observe)
    tensors = dict(model.tensors)
    for name, reads in [
        ("encoder.halting.weight", "encoder.state"),
        ("decoder.halting.weight", "decoder.state"),
        ("output.weight", "decoder.output"),
    ]:
        if name in tensors and model.width > 2:
            mean = np.concatenate(seen[reads]).mean(axis=0)
            weight = tensors[name] - np.outer(tensors[name] @ mean, mean) / (mean @ mean)
            tensors[name] = weight.astype(np.float32).astype(np.float64)
    return Model(model.options, tensors)


class _Tensors:
    """Draws tensors at scales that keep activations near 1."""

    def __init__(self, seed: int, width: int, *, biases: bool, norm_biases: bool) -> None:
        self.generator = np.random.default_rng(seed)
        self.width, self.biases, self.norm_biases = width, biases, norm_biases
        self.drawn: dict[str, Array] = {}

    def draw(self, name: str, shape: tuple[int, ...], spread: float, mean: float = 0) -> None:
        values = self.generator.normal(mean, spread, shape)
        self.drawn[name] = values.astype(np.float32).astype(np.float64)  # as a checkpoint would hold them

    def bias(self, name: str, size: int) -> None:
        if self.biases:
            self.draw(name, (size,), 0.2)

    def linear(self, name: str, outputs: int, inputs: int, gain: float = 1) -> None:
        self.draw(f"{name}.weight", (outputs, inputs), gain / inputs**0.5)
        self.bias(f"{name}.bias", outputs)

    def norm(self, name: str) -> None:
        self.draw(f"{name}.weight", (self.width,), 0.15, mean=1)
        if self.norm_biases:
            self.draw(f"{name}.bias", (self.width,), 0.1)

    def halting(self, name: str) -> None:
        # A wide spread makes some positions stop at once and others run to the limit.
        self.draw(f"{name}.weight", (1, self.width), 4 / self.width**0.5)
        if self.biases:
            self.draw(f"{name}.bias", (1,), 0.2, mean=0.3)

    def layer(self, name: str, transition: int, kernels: tuple[int, int] | None, crosses: bool) -> None:
        width = self.width
        attentions = ["self_attn", "multihead_attn"] if crosses else ["self_attn"]
        for attention in attentions:
            self.draw(f"{name}.{attention}.in_proj_weight", (3 * width, width), 1 / width**0.5)
            self.bias(f"{name}.{attention}.in_proj_bias", 3 * width)
            self.linear(f"{name}.{attention}.out_proj", width, width, gain=0.6)
        self.linear(f"{name}.linear1", transition, width)
        self.linear(f"{name}.linear2", width, transition)
        for number, channels, taps in zip((1, 2), (width, transition), kernels or (), strict=False):
            self.draw(f"{name}.depthwise{number}.weight", (channels, 1, taps), 1 / taps**0.5)
            self.bias(f"{name}.depthwise{number}.bias", channels)
        for number in range(1, len(attentions) + 2):
            self.norm(f"{name}.norm{number}")
