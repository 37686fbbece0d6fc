"""From tensors with the names of `torch.nn.Transformer` to checked weights."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden.model.options import NormName, Options, RelativeOptions, RotaryOptions, holds_for
from utgen_golden.model.positions import distance_buckets, rotary_of, sinusoids
from utgen_golden.model.shape import are_placeholders, placeholder
from utgen_golden.model.weights import (
    Array,
    Attention,
    Convolution,
    InnerLoop,
    Layer,
    Linear,
    Norm,
    Stack,
    Stored,
    Subsampler,
    Transition,
    row_blocks,
)
from utgen_golden.support.errors import InputError
from utgen_golden.support.progress import track

MAX_PARAMETERS = 16_000_000_000
MAX_COPIED = 100_000_000  # parameters, of a model that is held as float64
MAX_VOCABULARY = 262_400  # Gemma 3 has a few ids more than 2**18.
MAX_WIDTH = 8192
_SLOW = 1_000_000_000  # parameters, of a model that takes seconds to read

Tensor = TypeVar("Tensor")

_WRAPPERS = {"_orig_mod", "module", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
_NEEDS = {
    r"\.gate_proj\.": "attention_gate = true",
    r"^decoder\.inner": "inner_steps",
    r"\.gate\.": "gated = true",
    r"\.[qk]_norm\.": "head_norm = true",
    r"\.second_norm\d\.": 'norm_place = "sandwich" or "both"',
    r"\.injection\.": 'injection = "linear"',
    r"\.positions\.weight": 'positions = "added"',
    r"\.relative_bias\.": 'positions = "relative"',
}


def unwrapped(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights under the names that they had before PyTorch compiled or distributed their model."""
    found: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        if (plain := unwrapped_name(name)) in found:
            raise InputError(f"there are two tensors {plain}, one of them named {name}; remove one")
        found[plain] = tensor
    return {name: tensor for name, tensor in found.items() if not is_position_buffer(name)}


def unwrapped_name(name: str) -> str:
    *modules, last = name.split(".")
    return ".".join([*(module for module in modules if module not in _WRAPPERS), last])


def is_position_buffer(name: str) -> bool:
    """Some models store the numbers of their positions, which are no weights."""
    return name.rpartition(".")[2] == "position_ids"


def admit(tensors: Mapping[str, ArrayLike], *, keep_precision: bool) -> dict[str, Stored]:
    """The tensors, read-only, if they hold finite floating-point numbers.

    They are copied to float64, but with `keep_precision`, or in a large model, matrices stay where they are.
    """
    arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
    if (count := sum(array.size for array in arrays.values())) > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
    if are_placeholders(arrays.values()):
        return arrays
    for name, array in track(arrays.items(), "Reading the weights") if count > _SLOW else arrays.items():
        if array.dtype.kind != "f" and array.dtype.name != "bfloat16":
            raise InputError(f"tensor {name} holds {array.dtype}; weights must be floating point")
        if not all(np.isfinite(array[rows]).all() for rows in (row_blocks(array) if array.ndim else [...])):
            raise InputError(f"tensor {name} holds a value that is not finite (NaN or infinity)")
        stays = array.ndim == 2 and (keep_precision or count > MAX_COPIED)
        arrays[name] = array.view() if stays else array.astype(np.float64)
        arrays[name].setflags(write=False)
    return arrays


def arrange(options: Options, tensors: Mapping[str, Stored]) -> tuple[Stack | None, Stack, Linear]:
    """The encoder, the decoder and the output layer. Every tensor must find its place."""
    shelf = _Shelf(options, tensors)
    decoder = shelf.pooler() if options.pooling else shelf.stack("decoder", shelf.embedding("decoder"))
    encoder = None
    if options.encoder:
        # A speech model's request has just one id, which is the decoder's.
        shares = options.shared_embedding or options.speech
        encoder = shelf.stack("encoder", decoder.embedding if shares else shelf.embedding("encoder"))
    if options.embeds:  # Its one label says nothing.
        output = Linear(np.zeros((1, shelf.width)), np.zeros(1))
    elif options.tied:
        output = Linear(decoder.embedding, shelf.bias("output.bias", len(decoder.embedding)))
    else:
        output = shelf.linear("output", len(decoder.embedding), shelf.width)
    shelf.require_empty()
    return encoder, decoder, output


class _Shelf:
    """The tensors that have not been given a place yet."""

    def __init__(self, options: Options, tensors: Mapping[str, Stored]) -> None:
        self.options = options
        self.left = dict(tensors)
        self.modules = {name[: dot.start()] for name in tensors for dot in re.finditer(r"\.", name)}
        telling = "encoder.embedding.weight" if options.pooling else "decoder.embedding.weight"
        self.width = self.embedding_width = self.look(telling, "vocabulary", "width").shape[1]
        if options.pooling and self.has("encoder.projection"):
            self.width = len(self.look(telling := "encoder.projection.weight", "width", self.embedding_width))
        if self.width > MAX_WIDTH:
            raise InputError(f"{telling} has width {self.width}; the limit is {MAX_WIDTH}")
        if self.embedding_width > self.width:
            raise InputError(f"the embedding is wider than the model, {self.width}; it may only be narrower")
        if options.head_size is None and self.width % options.heads:
            raise InputError(f"heads = {options.heads} does not divide the model's width, {self.width}")
        self.head_size = options.head_size or self.width // options.heads
        self.rotary_of = cache(rotary_of)  # Layers that turn alike share their tables.
        if options.positions == "rotary" and self.head_size % 2:
            raise InputError(f'positions = "rotary" needs an even head size, not {self.head_size}')

    def look(self, name: str, *shape: int | str) -> Stored:
        """A tensor of the given shape, in which a word stands for any size from 1."""
        wanted = f"[{', '.join(map(str, shape))}]"
        if name not in self.left:
            alike = [other for other in self.left if other.endswith(f".{name}")]
            hint = f"; rename {alike[0]} if that is the one" if alike else ""
            raise InputError(f"tensor {name}, of shape {wanted}, is missing{hint}")
        found = self.left[name].shape
        if len(found) != len(shape) or not all(
            size > 0 if isinstance(want, str) else size == want
            for size, want in zip(found, shape, strict=True)
        ):
            raise InputError(f"tensor {name} has shape {list(found)}, where {wanted} is needed")
        return self.left[name]

    def take(self, name: str, *shape: int | str) -> Stored:
        self.look(name, *shape)
        return self.left.pop(name)

    def bias(self, name: str, size: int) -> Array:
        return self.take(name, size) if name in self.left else np.zeros(size)

    def has(self, module: str) -> bool:
        return module in self.modules

    def linear(self, name: str, outputs: int | str, inputs: int) -> Linear:
        weight = self.take(f"{name}.weight", outputs, inputs)
        return Linear(weight, self.bias(f"{name}.bias", len(weight)))

    def norm(self, name: str, kind: NormName) -> Norm:
        width = self.embedding_width if kind == "embedding_norm" else self.width
        size = self.head_size if kind == "heads" else width
        if kind in self.options.gainless_norms:
            return Norm(np.ones(size), np.zeros(size))
        try:
            weight = self.take(f"{name}.weight", size)
        except InputError as error:
            cure = "" if self.has(name) else f'. If that norm has no gain, add "{kind}" to gainless_norms'
            raise InputError(f"{error}{cure}") from None
        return Norm(weight, np.zeros(size) if self.options.norm == "rms" else self.bias(f"{name}.bias", size))

    def optional_norm(self, stack: str, kind: NormName) -> Norm | None:
        name = f"{stack}.{kind}"
        return self.norm(name, kind) if self.has(name) or kind in self.options.gainless_norms else None

    def convolution(self, name: str, channels: int) -> Convolution:
        weight = self.take(f"{name}.weight", channels, 1, "taps")[:, 0]
        if name.startswith("encoder") and (taps := weight.shape[1]) % 2 == 0:
            raise InputError(f"tensor {name}.weight has {taps} taps; the encoder's kernels must be odd")
        return Convolution(weight, self.bias(f"{name}.bias", channels))

    def projections(self, name: str, sizes: list[int]) -> list[Linear]:
        """Q, K and V, from a matrix for each or from one for all."""
        if self.has(f"{name}.q_proj"):
            return [
                self.linear(f"{name}.{letter}_proj", size, self.width)
                for letter, size in zip("qkv", sizes, strict=True)
            ]
        cuts = np.cumsum(sizes[:-1])
        weights = np.split(self.take(f"{name}.in_proj_weight", sum(sizes), self.width), cuts)
        return list(map(Linear, weights, np.split(self.bias(f"{name}.in_proj_bias", sum(sizes)), cuts)))

    def attention(self, name: str) -> Attention:
        options, size = self.options, self.head_size
        heads = options.heads
        shared = options.key_value_heads or options.heads
        query, key, value = self.projections(name, [heads * size, shared * size, shared * size])
        query_norm, key_norm = (
            self.norm(f"{name}.{letter}_norm", "heads") if options.head_norm else None for letter in "qk"
        )
        output = self.linear(f"{name}.out_proj", self.width, heads * size)
        scale = options.score_scale or size**-0.5
        return Attention(query, key, value, output, heads, shared, query_norm, key_norm, scale)

    def self_attention(self, name: str) -> Attention:
        options = self.options
        stack = name.partition(".")[0]
        place = next(self.places)
        slides = stack == "decoder" and holds_for(options.sliding_layers, place)
        attention = replace(self.attention(name), window=options.window if slides else None)
        if options.positions == "rotary" and holds_for(options.rotary_layers or (True,), place):
            table = (options.sliding_rotary if slides else None) or options.rotary or RotaryOptions()
            rotary = self.rotary_of(options.of(stack).max_length, self.head_size, table)
            attention = replace(attention, rotary=rotary)
        if options.attention_gate:
            gate = self.linear(f"{name}.gate_proj", options.heads * self.head_size, self.width)
            attention = replace(attention, gate=gate)
        return attention

    def gate_and_linear1(self, name: str) -> tuple[Linear | None, Linear]:
        """From a matrix for each, or from one for both."""
        linear1 = self.linear(f"{name}.linear1", "transition width", self.width)
        rows = len(linear1.weight)
        is_joint = rows == 2 * self.look(f"{name}.linear2.weight", self.width, "transition width").shape[1]
        if self.has(f"{name}.gate") or not is_joint:
            return self.linear(f"{name}.gate", rows, self.width) if self.options.gated else None, linear1
        if not self.options.gated:
            raise InputError(
                f"tensor {name}.linear1.weight has twice as many rows as linear2 has columns; if it holds "
                "the gate too, give gated = true"
            )
        first, second = map(Linear, np.split(linear1.weight, 2), np.split(linear1.bias, 2))
        return (first, second) if self.options.gate_half == "first" else (second, first)

    def transition(self, name: str) -> Transition:
        gate, linear1 = self.gate_and_linear1(name)
        hidden = len(linear1.weight)
        separable = self.has(f"{name}.depthwise1") or self.has(f"{name}.depthwise2")
        if separable and self.options.reuses:
            raise InputError(
                f'{name} has a convolution, and halted = "reuse" keeps only K and V; give "copy"'
            )
        return Transition(
            self.convolution(f"{name}.depthwise1", self.width) if separable else None,
            linear1,
            self.convolution(f"{name}.depthwise2", hidden) if separable else None,
            self.linear(f"{name}.linear2", self.width, hidden),
            gate,
        )

    def layer(self, name: str) -> Layer:
        crosses = name.startswith("decoder") and self.options.encoder is not None
        sublayers = range(1, 4 if crosses else 3)
        twice = self.options.norm_place in ("sandwich", "both")
        return Layer(
            self.self_attention(f"{name}.self_attn"),
            self.attention(f"{name}.multihead_attn") if crosses else None,
            self.transition(name),
            tuple(self.norm(f"{name}.norm{number}", "layers") for number in sublayers),
            tuple(self.norm(f"{name}.second_norm{number}", "layers") for number in sublayers if twice),
        )

    def layers(self, name: str, least: int = 0) -> tuple[Layer, ...]:
        layers: list[Layer] = []
        while self.has(following := f"{name}.{len(layers)}") or len(layers) < least:
            layers.append(self.layer(following))
        return tuple(layers)

    def inner_loop(self, turns: int) -> InnerLoop:
        state = self.bias("decoder.inner_state", self.width)
        layers = self.layers("decoder.inner", least=1)
        return InnerLoop(turns, state, layers, self.optional_norm("decoder", "inner_norm"))

    def coordinates(self, name: str, count: int, key: str) -> Array:
        if name not in self.left:
            return sinusoids(count, self.embedding_width)
        table = self.take(name, "rows", self.embedding_width)
        if len(table) < count:
            raise InputError(f"tensor {name} has {len(table)} rows, fewer than {key} = {count}")
        return np.asarray(table[:count], np.float64)

    def relative_bias(self, name: str, count: int) -> Array:
        relative = self.options.relative or RelativeOptions()
        table = self.take(f"{name}.relative_bias.weight", relative.buckets, self.options.heads)
        return table[distance_buckets(count, relative, causal=name == "decoder")].T.astype(np.float64)

    def embedding(self, name: str) -> Stored:
        embedding = self.take(f"{name}.embedding.weight", "vocabulary", self.embedding_width)
        if len(embedding) > MAX_VOCABULARY:
            raise InputError(
                f"tensor {name}.embedding.weight has {len(embedding):,} rows; "
                f"a vocabulary's limit is {MAX_VOCABULARY:,}"
            )
        return embedding

    def subsampler(self, bands: int) -> Subsampler:
        first, second = (
            Linear(self.take(f"{name}.weight", self.width, inputs, 3), self.bias(f"{name}.bias", self.width))
            for name, inputs in (("encoder.conv1", bands), ("encoder.conv2", self.width))
        )
        return Subsampler(first, second)

    def pooler(self) -> Stack:
        """A decoder with no layers. Its embedding only counts the labels."""
        labels, dense = 1, None
        if not self.options.embeds:
            labels = len(self.look("output.weight", "labels", self.width))
            dense = self.linear("decoder.dense", self.width, self.width)
        if labels > self.width:
            raise InputError(
                f"the model has {labels} labels, and a core has room for its width, {self.width}"
            )
        return Stack(
            "decoder", max_length=1, max_steps=1, embedding=placeholder(labels, self.width), dense=dense
        )

    def stack(self, name: str, embedding: Stored) -> Stack:
        options, width = self.options, self.width
        length = options.of(name).max_length
        most_steps = options.of(name).max_steps
        self.places = itertools.count()  # of the stack's layers
        positions = steps = None
        if options.positions == "added":
            positions = self.coordinates(f"{name}.positions.weight", length, f"{name}.max_length")
        if options.coordinates != "embedding":
            steps = self.coordinates(f"{name}.steps.weight", most_steps, f"{name}.max_steps")
        norm = self.norm(f"{name}.norm", "norm") if options.shared_norm else self.optional_norm(name, "norm")
        return Stack(
            name=name,
            max_length=length,
            max_steps=most_steps,
            embedding=embedding,
            embedding_norm=self.optional_norm(name, "embedding_norm"),
            positions=positions,
            steps=steps,
            relative_bias=self.relative_bias(name, length) if options.positions == "relative" else None,
            prelude=self.layers(f"{name}.prelude"),
            injection=self.linear(f"{name}.injection", width, 2 * width)
            if options.injection == "linear"
            else None,
            inner=self.inner_loop(options.inner_steps) if options.inner_steps and name == "decoder" else None,
            layers=self.layers(f"{name}.layers", least=1),
            step_norm=self.optional_norm(name, "step_norm"),
            halting=self.linear(f"{name}.halting", 1, width) if options.halting else None,
            coda_norm=norm if options.shared_norm else self.optional_norm(name, "coda_norm"),
            coda=self.layers(f"{name}.coda"),
            norm=norm,
            subsampler=self.subsampler(options.speech.bands)
            if options.speech and name == "encoder"
            else None,
            projection=self.linear(f"{name}.projection", width, self.embedding_width)
            if options.pooling and self.has(f"{name}.projection")
            else None,
        )

    def require_empty(self) -> None:
        if self.left:
            name, *others = sorted(self.left)
            more = f" (nor are {len(others)} more, such as {others[-1]})" if others else ""
            raise InputError(f"tensor {name} is not used{more}: {self.why_unused(name)}")

    def why_unused(self, name: str) -> str:
        options = self.options
        if not options.encoder and re.search(r"^encoder\.|\.multihead_attn\.|\.norm3\.", name):
            return "the options have no [encoder] table; add one, or remove the tensor"
        if not options.halting and ".halting." in name:
            return "the options have no [halting] table; add one, or remove the tensor"
        if options.coordinates == "embedding" and ".steps." in name:
            return 'coordinates = "embedding" adds no step signal'
        if options.norm == "rms" and re.search(r"norm\d?\.bias$", name):
            return 'norm = "rms" has no bias'
        if options.gainless_norms and re.search(r"norm\d?\.(weight|bias)$", name):
            return f"gainless_norms = {list(options.gainless_norms)} may leave it no place"
        if options.tied and name == "output.weight":
            return "tied = true makes the embedding the head"
        if options.shared_embedding and name == "encoder.embedding.weight":
            return "shared_embedding = true makes the decoder's serve both"
        for part, option in _NEEDS.items():
            if re.search(part, name):
                return f"it needs {option}"
        return "the model has no place for that name; rename or remove it"
