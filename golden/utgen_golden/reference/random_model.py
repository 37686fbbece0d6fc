"""Models with seeded random weights, for tests, benchmarks and the soak."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
    start: int | None = 0,
    end: int | Sequence[int] | None = None,
    activation: str = "relu",
    gated: bool = False,
    positions: str = "added",
    rotary_scaling: str = "default",
    key_value_heads: int | None = None,
    head_size: int | None = None,
    head_norm: bool = False,
    score_scale: float | None = None,
    prelude: int = 0,
    coda: int = 0,
    injection: str = "none",
    initial_state: str = "embedding",
    step_norm: bool = False,
    coda_norm: bool = False,
    halting_rule: str = "act",
    tied: bool = False,
    shared_embedding: bool = False,
    output_scale: float = 1.0,
) -> Model:
    """By default a small model of the default kind. The encoder's sizes default to the decoder's.

    `kernels` are the taps of the separable convolution's two stages; the encoder rounds them up to odd ones.
    `prelude` and `coda` count layers.
    """
    keys: dict[str, Any] = {
        "heads": heads,
        "norm_place": norm_place,
        "norm": norm,
        "coordinates": coordinates,
        "embedding_scale": embedding_scale,
        "activation": activation,
        "gated": gated,
        "positions": positions,
        "key_value_heads": key_value_heads,
        "head_size": head_size,
        "head_norm": head_norm,
        "score_scale": score_scale,
        "injection": injection,
        "initial_state": initial_state,
        "tied": tied,
        "shared_embedding": shared_embedding,
        "output_scale": output_scale,
        "decoder": {"max_steps": max_steps, "max_length": max_length, "start": start, "end": end},
    }
    if encoder:
        keys["encoder"] = {"max_steps": encoder_steps or max_steps, "max_length": source_length or max_length}
    if halting:
        keys["halting"] = {
            "rule": halting_rule,
            "threshold": threshold,
            "halted": halted,
            "mix": mix,
            "remainder_at_cap": remainder_at_cap,
        }
    # These are small, so that every band of frequencies and every kind of bucket shows in a few positions.
    if positions == "rotary":
        factor = 1.0 if rotary_scaling == "default" else 4.0
        keys["rotary"] = {"base": 50.0, "scaling": rotary_scaling, "factor": factor, "original_length": 32}
    if positions == "relative":
        keys["relative"] = {"buckets": 8, "max_distance": 7}
    options = Options.parse(keys)

    tensors = _Tensors(seed, options, width, biases=biases)
    stacks = {"decoder": (vocabulary, layers)}
    if encoder:
        stacks["encoder"] = (source_vocabulary or vocabulary, encoder_layers or layers)
    for stack, (symbols, depth) in stacks.items():
        if stack == "decoder" or not shared_embedding:
            tensors.draw(f"{stack}.embedding.weight", (symbols, width), 1 / embedding_scale)
        taps = (kernels[0] | 1, kernels[1] | 1) if kernels and stack == "encoder" else kernels
        for part, count in {"layers": depth, "prelude": prelude, "coda": coda}.items():
            for index in range(count):
                tensors.layer(f"{stack}.{part}.{index}", transition, taps, encoder and stack == "decoder")
        norms = {
            "embedding_norm": embedding_norm,
            "norm": final_norm,
            "step_norm": step_norm,
            "coda_norm": coda_norm,
        }
        for part, present in norms.items():
            if present:
                tensors.norm(f"{stack}.{part}")
        if injection == "linear":
            tensors.linear(f"{stack}.injection", width, 2 * width)
        if options.relative:
            tensors.draw(f"{stack}.relative_bias.weight", (options.relative.buckets, heads), 1)
        if learned_tables and positions == "added":
            tensors.draw(f"{stack}.positions.weight", (options.of(stack).max_length, width), 0.7)
        if learned_tables and coordinates != "embedding":
            tensors.draw(f"{stack}.steps.weight", (options.of(stack).max_steps, width), 0.7)
        if halting:
            tensors.halting(f"{stack}.halting")
    if tied:
        tensors.bias("output.bias", vocabulary)
    else:
        tensors.linear("output", vocabulary, width, gain=2)
    return _enliven(Model(options, tensors.drawn), seed)


def draw_shape(seed: int) -> dict[str, Any]:
    """Keywords for `random_model`: a small shape and the paper's options, with edges drawn often."""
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


def draw_options(seed: int, shape: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The other keywords of `random_model`, to be laid over `shape`, which by default is `draw_shape(seed)`.

    Some of `draw_shape`'s own, such as `halted`, are among them where they take a value that it lacks.
    """
    shape = shape or draw_shape(seed)
    draw = random.Random(f"options {seed}")

    def chance(share: float) -> bool:
        return draw.random() < share

    heads = shape["heads"]
    positions = draw.choice(["added", "rotary", "rotary", "relative", "none"])
    head_size = draw.randint(1, 6) if chance(0.3) else None
    if positions == "rotary" and (size := head_size or shape["width"] // heads) % 2:
        head_size = size + 1
    injection = draw.choice(["none", "none", "add", "linear"])
    keywords = {
        "activation": draw.choice(["relu", "gelu", "gelu_tanh", "silu"]),
        "gated": chance(0.5),
        "positions": positions,
        "rotary_scaling": draw.choice(["default", "linear", "llama3"]),
        "key_value_heads": draw.choice([count for count in range(1, heads + 1) if heads % count == 0]),
        "head_size": head_size,
        "head_norm": chance(0.6) and shape["norm"] == "rms",
        "score_scale": 1.0 if chance(0.2) else None,
        "prelude": draw.choice([0, 0, 0, 1, 2]),
        "coda": draw.choice([0, 0, 0, 1, 2]),
        "injection": injection,
        "initial_state": "zero" if chance(0.5) and injection != "none" else "embedding",
        "step_norm": chance(0.3),
        "coda_norm": chance(0.2),
        "halting_rule": "survival" if chance(0.3) else "act",
        "tied": chance(0.3),
        "shared_embedding": chance(0.2) and shape["encoder"],
        "output_scale": draw.choice([1.0, 1.0, 0.25]),
    }
    if keywords["halting_rule"] == "survival":
        keywords["mix"] = "last"
    if chance(0.4):
        keywords["norm_place"] = draw.choice(["sandwich", "both"])
    if chance(0.5) and not shape["encoder"]:
        keywords["start"] = None
    if chance(0.25):
        keywords["end"] = tuple(draw.sample(range(shape["vocabulary"]), 2))
    if chance(0.35) and not shape.get("kernels"):
        keywords["halted"] = "reuse"
    return keywords


def draw_model(seed: int, **fixed: Any) -> Model:
    """A random model of a drawn shape and options, but for `random_model`'s keywords that are `fixed`."""
    shape = draw_shape(seed) | fixed
    return random_model(seed, **(shape | draw_options(seed, shape) | fixed))


def random_inputs(model: Model, count: int, seed: int = 0) -> list[list[int]]:
    """Inputs that the model can take: first the longest, then the shortest, then any length."""
    generator = np.random.default_rng(seed)
    if model.encoder:
        shortest, longest = 1, model.encoder.max_length
    else:
        opening = len(model.decoder_input([]))
        shortest, longest = 1 - opening, model.decoder.max_length - opening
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
        if name.endswith(".state") and stack.steps is not None:
            position = 0 if stack.positions is None else stack.positions[: len(value)]
            value = value + position + stack.steps[step - 1]
        if name.endswith((".state", ".output")):
            seen[name].append(value)

    def sample(stack: Stack | None) -> list[int]:
        if stack is None:
            return []
        return generator.integers(len(stack.embedding), size=min(stack.max_length, 16)).tolist()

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
            if not mean.any():  # The only state is the first, which is zero.
                continue
            weight = tensors[name] - np.outer(tensors[name] @ mean, mean) / (mean @ mean)
            tensors[name] = weight.astype(np.float32).astype(np.float64)
    return Model(model.options, tensors)


class _Tensors:
    """Draws tensors at scales that keep activations near 1."""

    def __init__(self, seed: int, options: Options, width: int, *, biases: bool) -> None:
        self.generator = np.random.default_rng(seed)
        self.options, self.width, self.biases = options, width, biases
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
        if self.biases and self.options.norm == "layer":
            self.draw(f"{name}.bias", (self.width,), 0.1)

    def halting(self, name: str) -> None:
        # A wide spread makes some positions stop at once and others run to the limit.
        self.draw(f"{name}.weight", (1, self.width), 4 / self.width**0.5)
        if self.biases:
            self.draw(f"{name}.bias", (1,), 0.2, mean=0.3)

    def attention(self, name: str) -> None:
        options, width = self.options, self.width
        size = options.head_size or width // options.heads
        rows = (options.heads + 2 * (options.key_value_heads or options.heads)) * size
        self.draw(f"{name}.in_proj_weight", (rows, width), 1 / width**0.5)
        self.bias(f"{name}.in_proj_bias", rows)
        self.linear(f"{name}.out_proj", width, options.heads * size, gain=0.6)
        if options.head_norm:
            self.draw(f"{name}.q_norm.weight", (size,), 0.15, mean=1)
            self.draw(f"{name}.k_norm.weight", (size,), 0.15, mean=1)

    def layer(self, name: str, transition: int, kernels: tuple[int, int] | None, crosses: bool) -> None:
        width = self.width
        attentions = ["self_attn", "multihead_attn"] if crosses else ["self_attn"]
        for attention in attentions:
            self.attention(f"{name}.{attention}")
        if self.options.gated:
            self.linear(f"{name}.gate", transition, width)
        self.linear(f"{name}.linear1", transition, width)
        self.linear(f"{name}.linear2", width, transition)
        for number, channels, taps in zip((1, 2), (width, transition), kernels or (), strict=False):
            self.draw(f"{name}.depthwise{number}.weight", (channels, 1, taps), 1 / taps**0.5)
            self.bias(f"{name}.depthwise{number}.bias", channels)
        for number in range(1, len(attentions) + 2):
            self.norm(f"{name}.norm{number}")
            if self.options.norm_place in ("sandwich", "both"):
                self.norm(f"{name}.second_norm{number}")
