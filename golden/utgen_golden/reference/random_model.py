"""Models with seeded random weights, for tests, benchmarks and the soak."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from utgen_golden.model.options import Options
from utgen_golden.model.sources import random_source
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
    sliding_window: int | None = None,
    sliding_layers: Sequence[bool] = (True,),
    rotary_size: int | None = None,
    rotary_layers: Sequence[bool] | None = None,
    sliding_base: float | None = None,
    attention_gate: bool = False,
    gainless_norms: Sequence[str] = (),
    inner_steps: int | None = None,
    inner_layers: int | None = None,
    inner_norm: bool = False,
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
    `prelude` and `coda` count layers. `sliding_base` is the rotary base of the layers that slide.
    """
    keys: dict[str, object] = {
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
        "sliding_window": sliding_window,
        "sliding_layers": sliding_layers if sliding_window else None,
        "attention_gate": attention_gate,
        "gainless_norms": gainless_norms,
        "inner_steps": inner_steps,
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
        keys["rotary"] = _rotary(rotary_scaling, rotary_size or head_size or width // heads, rotary_size)
        keys["rotary_layers"] = rotary_layers
        keys["sliding_rotary"] = {"base": sliding_base} if sliding_base and sliding_window else None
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
                tensors.norm(f"{stack}.{part}", part)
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
    if inner_steps:
        tensors.draw("decoder.inner_state", (width,), 0.7)
        for index in range(inner_layers or layers):
            tensors.layer(f"decoder.inner.{index}", transition, kernels, encoder)
        if inner_norm:
            tensors.norm("decoder.inner_norm", "inner_norm")
    if tied:
        tensors.bias("output.bias", vocabulary)
    else:
        tensors.linear("output", vocabulary, width, gain=2)
    return _enliven(Model(options, tensors.drawn), seed)


def _rotary(scaling: str, size: int, part: int | None) -> dict[str, object]:
    keys = {"base": 50.0, "scaling": scaling, "original_length": 32, "size": part}
    if scaling == "longrope":
        return keys | {"pair_factors": np.linspace(1.5, 3, size // 2).tolist(), "amplitude": 1.2}
    return keys | {"factor": 1.0 if scaling == "default" else 4.0}


def draw_keywords(seed: int, **fixed: Any) -> dict[str, Any]:
    """Every keyword of `random_model`: those that are `fixed`, and others drawn to suit them.

    Sizes are small, and often the least that they can be.
    """
    generator = random.Random(seed)
    keywords = dict(fixed)

    def draw(name: str, choices: Sequence[object]) -> None:
        keywords.setdefault(name, generator.choice(choices))

    def size(name: str, least: int, most: int) -> None:
        draw(name, [least] if generator.random() < 0.15 else range(least, most + 1))

    def chance(name: str, share: float) -> None:
        keywords.setdefault(name, generator.random() < share)

    # The shape
    draw("heads", [heads for heads in range(1, 5) if fixed.get("width", heads) % heads == 0])
    heads = keywords["heads"]
    draw("width", range(max(heads, 2), 6 * heads + 1, heads))
    draw("key_value_heads", [count for count in range(1, heads + 1) if heads % count == 0])
    size("transition", 1, 24)
    draw("layers", [1, 1, 1, 2, 3])
    draw("prelude", [0, 0, 0, 1, 2])
    draw("coda", [0, 0, 0, 1, 2])
    size("vocabulary", 2, 19)
    size("max_length", 1, 9)
    size("max_steps", 1, 5)
    chance("encoder", 0.7)
    draw("encoder_layers", [1, 1, 1, 2])
    size("source_vocabulary", 2, 19)
    size("source_length", 1, 9)
    size("encoder_steps", 1, 5)

    # Positions and attention
    draw("coordinates", ["attention", "state", "embedding"])
    draw("positions", ["added", "rotary", "rotary", "relative", "none"])
    draw("rotary_scaling", ["default", "linear", "llama3"])
    chance("learned_tables", 0.3)
    head_size = generator.randint(1, 6) if generator.random() < 0.3 else None
    if keywords["positions"] == "rotary" and (elements := head_size or keywords["width"] // heads) % 2:
        head_size = elements + 1
    draw("head_size", [head_size])
    draw("score_scale", [None, None, None, None, 1.0])

    # Norms and the transition
    draw("norm_place", ["post", "post", "pre", "pre", "sandwich", "both"])
    draw("norm", ["layer", "layer", "rms"])
    chance("head_norm", 0.6 if keywords["norm"] == "rms" else 0)
    chance("embedding_norm", 0.25)
    chance("step_norm", 0.3)
    chance("coda_norm", 0.2)
    chance("final_norm", 0.4)
    draw("activation", ["relu", "gelu", "gelu_tanh", "silu"])
    chance("gated", 0.5)
    chance("biases", 0.75)
    convolves = generator.random() < 0.3 and fixed.get("halted") != "reuse"
    draw("kernels", [(generator.randint(1, 4), generator.randint(1, 5)) if convolves else None])

    # The loop
    draw("injection", ["none", "none", "add", "linear"])
    draw("initial_state", ["embedding"] if keywords["injection"] == "none" else ["embedding", "zero"])
    chance("halting", 0.8)
    draw("halting_rule", ["act", "act", "survival"])
    draw("threshold", [0.99, 0.99, 0.9, 0.5])
    draw("halted", ["copy", "copy", "evolve"] if keywords["kernels"] else ["copy", "copy", "evolve", "reuse"])
    draw("mix", ["last"] if keywords["halting_rule"] == "survival" else ["sum", "blend", "last"])
    chance("remainder_at_cap", 0.6)

    # Symbols in and out
    ids = range(keywords["vocabulary"])
    draw("embedding_scale", [1.0, 1.0, 0.5, 4.0])
    draw("output_scale", [1.0, 1.0, 0.25])
    chance("tied", 0.3)
    chance("shared_embedding", 0.2 if keywords["encoder"] else 0)
    draw("start", ids if keywords["encoder"] else [None, generator.choice(ids)])
    draw("end", [None, None, generator.choice(ids), tuple(generator.sample(ids, 2))])

    # Rarer options. They come last, and vary the others only now, so that most seeds keep their models.
    def vary(name: str, usual: str, rare: str) -> None:
        if generator.random() < 0.4 and name not in fixed and keywords[name] == usual:
            keywords[name] = rare

    draw("sliding_layers", [(True,), (True, False), (False, True, True)])
    draw("sliding_base", [None, 7.0])
    draw("rotary_layers", [None, None, None, (True, False), (False, True)])
    draw("rotary_size", [None, 2])
    vary("rotary_scaling", "linear", "longrope")
    vary("activation", "relu", "relu_squared")
    chance("attention_gate", 0.5 if keywords["activation"] == "silu" else 0)
    draw("gainless_norms", [(), (), (), ("layers", "heads")[: 1 + keywords["head_norm"]], ("norm",)])
    draw("inner_steps", [None] if keywords["halting"] else [None, None, 1, 2, 3])
    draw("inner_layers", [1, 1, 2])
    chance("inner_norm", 0.7)
    draw("sliding_window", [None, None, 1, 2, 3])
    return keywords


def draw_model(seed: int, **fixed: Any) -> Model:
    """A random model of a drawn shape and options, but for `random_model`'s keywords that are `fixed`."""
    return random_model(seed, **draw_keywords(seed, **fixed))


def random_inputs(model: Model, count: int, seed: int = 0) -> list[list[int]]:
    """Inputs that the model can take: first the longest, then the shortest, then any length."""
    generator = np.random.default_rng(seed)
    if model.encoder:
        shortest = 1
        longest = model.encoder.max_length
    else:
        opening = len(model.decoder_input([]))
        shortest = 1 - opening
        longest = model.decoder.max_length - opening
    lengths = [longest, shortest, *generator.integers(shortest, longest + 1, count)][:count]
    return [random_source(model.options, len(model.source_symbols), length, generator) for length in lengths]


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
        self.options = options
        self.width = width
        self.biases = biases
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

    def norm(self, name: str, kind: str = "layers") -> None:
        if kind in self.options.gainless_norms:
            return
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
        if options.attention_gate and name.endswith("self_attn"):
            self.linear(f"{name}.gate_proj", options.heads * size, width, gain=2)
        if options.head_norm and "heads" not in options.gainless_norms:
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
