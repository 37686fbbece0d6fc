"""A model that has sizes and no weights, which is enough to tell what its core would cost."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from pydantic import Field, StrictBool

from utgen_golden.model.options import Options, RelativeOptions, Table
from utgen_golden.model.weights import Stored
from utgen_golden.support.errors import InputError

Size = Annotated[int, Field(strict=True, ge=1, le=1 << 20)]
Depth = Annotated[int, Field(strict=True, ge=0, le=512)]


class Shape(Table):
    """The `[shape]` table of `model.toml`: what the tensors would tell."""

    width: Size
    transition: Size
    layers: Annotated[Depth, Field(ge=1)] = 1
    encoder_layers: Annotated[Depth, Field(ge=1)] | None = None
    prelude: Depth = 0
    coda: Depth = 0
    inner_layers: Annotated[Depth, Field(ge=1)] | None = None
    vocabulary: Size | None = None
    source_vocabulary: Size | None = None
    kernels: Annotated[list[Size], Field(min_length=2, max_length=2)] | None = None
    biases: StrictBool = True
    embedding_norm: StrictBool = False
    inner_norm: StrictBool = False
    step_norm: StrictBool = False
    coda_norm: StrictBool = False
    final_norm: StrictBool = False
    learned_positions: StrictBool = False
    learned_steps: StrictBool = False


def placeholder(*shape: int) -> Stored:
    """Zeros that take no memory."""
    return np.broadcast_to(np.float64(0), shape)


def are_placeholders(tensors: Iterable[Stored]) -> bool:
    return not any(any(tensor.strides) for tensor in tensors if tensor.size > 1)


def placeholders(options: Options, shape: Shape) -> dict[str, Stored]:
    """One for each tensor of a model with these options and this shape."""
    vocabulary = shape.vocabulary or len(options.decoder.symbols or ())
    if not vocabulary:
        raise InputError("shape.vocabulary is missing, and decoder.symbols does not tell it")
    listing = _Listing(options, shape)
    listing.add("decoder.embedding", vocabulary, shape.width)
    listing.stack("decoder", shape.layers)
    if options.encoder:
        listing.stack("encoder", shape.encoder_layers or shape.layers)
    if options.encoder and not options.shared_embedding:
        rows = shape.source_vocabulary or len(options.encoder.symbols or ()) or vocabulary
        listing.add("encoder.embedding", rows, shape.width)
    listing.add("output", vocabulary, shape.width, bias=True)
    if options.tied:
        del listing.tensors["output.weight"]
    return listing.tensors


class _Listing:
    def __init__(self, options: Options, shape: Shape) -> None:
        self.options = options
        self.shape = shape
        self.tensors: dict[str, Stored] = {}

    def add(self, module: str, *sizes: int, bias: bool = False) -> None:
        self.tensors[f"{module}.weight"] = placeholder(*sizes)
        if bias and self.shape.biases:
            self.tensors[f"{module}.bias"] = placeholder(sizes[0])

    def norm(self, module: str, kind: str = "layers") -> None:
        if kind not in self.options.gainless_norms:
            self.add(module, self.shape.width, bias=self.options.norm == "layer")

    def stack(self, name: str, layers: int) -> None:
        options = self.options
        shape = self.shape
        width = self.shape.width
        for part, count in {"prelude": shape.prelude, "layers": layers, "coda": shape.coda}.items():
            for index in range(count):
                self.layer(f"{name}.{part}.{index}")
        for norm in ("embedding_norm", "step_norm", "coda_norm", "final_norm"):
            if getattr(shape, norm):
                kind = norm.removeprefix("final_")
                self.norm(f"{name}.{kind}", kind)
        if options.inner_steps and name == "decoder":
            self.inner_loop(shape.inner_layers or layers)
        if shape.learned_positions:
            self.add(f"{name}.positions", options.of(name).max_length, width)
        if shape.learned_steps:
            self.add(f"{name}.steps", options.of(name).max_steps, width)
        if options.positions == "relative":
            self.add(f"{name}.relative_bias", (options.relative or RelativeOptions()).buckets, options.heads)
        if options.injection == "linear":
            self.add(f"{name}.injection", width, 2 * width, bias=True)
        if options.halting:
            self.add(f"{name}.halting", 1, width, bias=True)

    def inner_loop(self, layers: int) -> None:
        self.tensors["decoder.inner_state"] = placeholder(self.shape.width)
        for index in range(layers):
            self.layer(f"decoder.inner.{index}")
        if self.shape.inner_norm:
            self.norm("decoder.inner_norm", "inner_norm")

    def layer(self, name: str) -> None:
        options = self.options
        width = self.shape.width
        hidden = self.shape.transition
        crosses = options.encoder and name.startswith("decoder")
        attentions = ["self_attn", "multihead_attn"] if crosses else ["self_attn"]
        for attention in attentions:
            self.attention(f"{name}.{attention}")
        for part in ["linear1", "gate"] if options.gated else ["linear1"]:
            self.add(f"{name}.{part}", hidden, width, bias=True)
        self.add(f"{name}.linear2", width, hidden, bias=True)
        for number, channels, taps in zip((1, 2), (width, hidden), self.shape.kernels or (), strict=False):
            odd = name.startswith("encoder")
            self.add(f"{name}.depthwise{number}", channels, 1, taps | odd, bias=True)
        for number in range(1, len(attentions) + 2):
            self.norm(f"{name}.norm{number}")
            if options.norm_place in ("sandwich", "both"):
                self.norm(f"{name}.second_norm{number}")

    def attention(self, name: str) -> None:
        options = self.options
        width = self.shape.width
        size = options.head_size or width // options.heads
        shared = options.key_value_heads or options.heads
        for part, heads in {"q": options.heads, "k": shared, "v": shared}.items():
            self.add(f"{name}.{part}_proj", heads * size, width, bias=True)
        self.add(f"{name}.out_proj", width, options.heads * size, bias=True)
        if options.attention_gate and name.endswith("self_attn"):
            self.add(f"{name}.gate_proj", options.heads * size, width, bias=True)
        for part in "qk" if options.head_norm and "heads" not in options.gainless_norms else "":
            self.add(f"{name}.{part}_norm", size)
