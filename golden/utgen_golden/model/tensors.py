"""From tensors with the names of `torch.nn.Transformer` to checked weights."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden.model.options import Options
from utgen_golden.model.weights import (
    Array,
    Attention,
    Convolution,
    Layer,
    Linear,
    Norm,
    Stack,
    Transition,
    sinusoids,
)
from utgen_support.errors import InputError

MAX_PARAMETERS = 100_000_000
MAX_VOCABULARY = 65_536  # An id crosses the core's ports in 16 bits.
MAX_WIDTH = 4096


def to_float64(tensors: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """Read-only copies of the tensors, which must hold finite floating-point numbers."""
    arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
    if (count := sum(array.size for array in arrays.values())) > MAX_PARAMETERS:
        raise InputError(f"the model has {count:,} parameters; the limit is {MAX_PARAMETERS:,}")
    for name, array in arrays.items():
        if array.dtype.kind != "f":
            raise InputError(f"tensor {name} holds {array.dtype}; weights must be floating point")
        if not np.isfinite(array).all():
            raise InputError(f"tensor {name} holds a value that is not finite (NaN or infinity)")
        arrays[name] = array.astype(np.float64)
        arrays[name].setflags(write=False)
    return arrays


def arrange(options: Options, tensors: Mapping[str, Array]) -> tuple[Stack | None, Stack, Linear]:
    """The encoder, the decoder and the output layer. Every tensor must find its place."""
    shelf = _Shelf(options, tensors)
    decoder = shelf.stack("decoder")
    encoder = shelf.stack("encoder") if options.encoder else None
    output = shelf.linear("output", len(decoder.embedding), shelf.width)
    shelf.require_empty()
    return encoder, decoder, output


class _Shelf:
    """The tensors that have not been given a place yet."""

    def __init__(self, options: Options, tensors: Mapping[str, Array]) -> None:
        self.options = options
        self.left = dict(tensors)
        self.width = self.look("decoder.embedding.weight", "vocabulary", "width").shape[1]
        if self.width > MAX_WIDTH:
            raise InputError(f"decoder.embedding.weight has width {self.width}; the limit is {MAX_WIDTH}")
        if self.width % options.heads:
            raise InputError(f"heads = {options.heads} does not divide the model's width, {self.width}")

    def look(self, name: str, *shape: int | str) -> Array:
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

    def take(self, name: str, *shape: int | str) -> Array:
        self.look(name, *shape)
        return self.left.pop(name)

    def bias(self, name: str, size: int) -> Array:
        return self.take(name, size) if name in self.left else np.zeros(size)

    def has(self, module: str) -> bool:
        return any(name.startswith(f"{module}.") for name in self.left)

    def linear(self, name: str, outputs: int | str, inputs: int) -> Linear:
        weight = self.take(f"{name}.weight", outputs, inputs)
        return Linear(weight, self.bias(f"{name}.bias", len(weight)))

    def norm(self, name: str) -> Norm:
        weight = self.take(f"{name}.weight", self.width)
        if self.options.norm == "rms":
            return Norm(weight, np.zeros(self.width))
        return Norm(weight, self.bias(f"{name}.bias", self.width))

    def optional_norm(self, name: str) -> Norm | None:
        return self.norm(name) if self.has(name) else None

    def convolution(self, name: str, channels: int) -> Convolution:
        weight = self.take(f"{name}.weight", channels, 1, "taps")[:, 0]
        if name.startswith("encoder") and (taps := weight.shape[1]) % 2 == 0:
            raise InputError(f"tensor {name}.weight has {taps} taps; the encoder's kernels must be odd")
        return Convolution(weight, self.bias(f"{name}.bias", channels))

    def attention(self, name: str) -> Attention:
        weights = np.split(self.take(f"{name}.in_proj_weight", 3 * self.width, self.width), 3)
        biases = np.split(self.bias(f"{name}.in_proj_bias", 3 * self.width), 3)
        query, key, value = map(Linear, weights, biases)
        return Attention(query, key, value, self.linear(f"{name}.out_proj", self.width, self.width))

    def transition(self, name: str) -> Transition:
        linear1 = self.linear(f"{name}.linear1", "transition width", self.width)
        hidden = len(linear1.weight)
        separable = self.has(f"{name}.depthwise1") or self.has(f"{name}.depthwise2")
        return Transition(
            self.convolution(f"{name}.depthwise1", self.width) if separable else None,
            linear1,
            self.convolution(f"{name}.depthwise2", hidden) if separable else None,
            self.linear(f"{name}.linear2", self.width, hidden),
        )

    def layer(self, name: str) -> Layer:
        crosses = name.startswith("decoder") and self.options.encoder is not None
        return Layer(
            self.attention(f"{name}.self_attn"),
            self.attention(f"{name}.multihead_attn") if crosses else None,
            self.transition(name),
            tuple(self.norm(f"{name}.norm{number}") for number in range(1, 4 if crosses else 3)),
        )

    def coordinates(self, name: str, count: int, key: str) -> Array:
        if name not in self.left:
            return sinusoids(count, self.width)
        table = self.take(name, "rows", self.width)
        if len(table) < count:
            raise InputError(f"tensor {name} has {len(table)} rows, fewer than {key} = {count}")
        return table[:count]

    def stack(self, name: str) -> Stack:
        limits = self.options.of(name)
        embedding = self.take(f"{name}.embedding.weight", "vocabulary", self.width)
        if len(embedding) > MAX_VOCABULARY:
            raise InputError(
                f"tensor {name}.embedding.weight has {len(embedding):,} rows; "
                f"a vocabulary's limit is {MAX_VOCABULARY:,}"
            )
        layers = [self.layer(f"{name}.layers.0")]
        while self.has(following := f"{name}.layers.{len(layers)}"):
            layers.append(self.layer(following))
        if self.options.coordinates == "embedding":
            steps = sinusoids(limits.max_steps, self.width)
        else:
            steps = self.coordinates(f"{name}.steps.weight", limits.max_steps, f"{name}.max_steps")
        return Stack(
            name,
            embedding,
            self.optional_norm(f"{name}.embedding_norm"),
            self.coordinates(f"{name}.positions.weight", limits.max_length, f"{name}.max_length"),
            steps,
            tuple(layers),
            self.linear(f"{name}.halting", 1, self.width) if self.options.halting else None,
            self.optional_norm(f"{name}.norm"),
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
        return "the model has no place for that name; rename or remove it"
