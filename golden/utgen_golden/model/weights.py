"""A model's weights, arranged as its equations use them. An absent bias is zeros."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from utgen_golden.support.large import make_room

Array = NDArray[np.float64]
Stored = NDArray[Any]
"""Float64, but in a published or large model a view of its file: perhaps bfloat16, and perhaps transposed."""

_BLOCK = 1 << 19  # elements


def row_blocks(tensor: Stored) -> Iterator[slice]:
    """Runs of rows that are small enough to convert at once."""
    make_room(tensor.nbytes)
    rows = max(1, _BLOCK * len(tensor) // max(1, tensor.size))
    return (slice(first, first + rows) for first in range(0, len(tensor), rows))


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Stored  # [outputs, inputs]
    bias: Array

    def __call__(self, x: Array) -> Array:
        if self.weight.dtype == np.float64:
            return x @ self.weight.T + self.bias
        # Float32 is what such a model's own framework computes in, and several times as quick.
        single = x.astype(np.float32)
        y = np.empty((*x.shape[:-1], len(self.weight)))
        for rows in row_blocks(self.weight):
            y[..., rows] = single @ np.require(self.weight[rows], np.float32, ["ALIGNED"]).T + self.bias[rows]
        return y


@dataclass(frozen=True, eq=False)
class Norm:
    weight: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Convolution:
    weight: Array  # [channels, taps]; tap 0 meets the earliest position
    bias: Array


@dataclass(frozen=True, eq=False)
class Subsampler:
    """Two convolutions over frames, each with a GELU. The second has a stride of 2."""

    first: Linear  # Its weight is [outputs, inputs, 3 taps].
    second: Linear


@dataclass(frozen=True, eq=False)
class Rotary:
    """The pairs of a head's elements that turn with the position. Any others stay as they are."""

    pairs: NDArray[np.int64]  # [pairs, 2]
    angles: Array  # [max_length, pairs]
    amplitude: float  # of the cosines and the sines


@dataclass(frozen=True, eq=False)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    heads: int
    key_value_heads: int  # query head h reads K and V of head h // (heads // key_value_heads)
    query_norm: Norm | None  # an RMS norm on each head, before rotation
    key_norm: Norm | None
    score_scale: float
    rotary: Rotary | None = None
    gate: Linear | None = None  # with it, the context is multiplied by sigmoid(gate x)
    window: int | None = None  # A query sees only so many positions, of which its own is the last.

    @property
    def head_size(self) -> int:
        return self.query.weight.shape[0] // self.heads

    def split(self, count: int) -> list["Attention"]:
        """Attentions of fewer heads, whose results add up to this one's."""
        size, heads = len(self.query.weight) // count, self.heads // count

        def part(span: slice) -> Attention:
            query, key, value = (
                Linear(linear.weight[span], linear.bias[span])
                for linear in (self.query, self.key, self.value)
            )
            output = Linear(self.output.weight[:, span], self.output.bias * (span.start == 0))
            return replace(
                self, query=query, key=key, value=value, output=output, heads=heads, key_value_heads=heads
            )

        return (
            [part(slice(first, first + size)) for first in range(0, count * size, size)]
            if count > 1
            else [self]
        )


@dataclass(frozen=True, eq=False)
class Transition:
    depthwise1: Convolution | None
    linear1: Linear
    depthwise2: Convolution | None
    linear2: Linear
    gate: Linear | None  # with it, hidden = activation(gate x) * linear1 x


@dataclass(frozen=True, eq=False)
class Layer:
    self_attention: Attention
    cross_attention: Attention | None
    transition: Transition
    norms: tuple[Norm, ...]  # one for each sublayer, in order
    second_norms: tuple[Norm, ...]  # likewise, under norm_place "sandwich" and "both"; else empty


@dataclass(frozen=True, eq=False)
class InnerLoop:
    """A second block with a state of its own, which takes several turns in each step. It is HRM's L."""

    turns: int
    state: Array  # [width], before the first step
    layers: tuple[Layer, ...]
    norm: Norm | None


@dataclass(frozen=True, eq=False)
class Stack:
    """The encoder or the decoder."""

    name: str
    max_length: int
    max_steps: int
    embedding: Stored  # [vocabulary, width]
    embedding_norm: Norm | None = None
    positions: Array | None = None  # [max_length, width]; row 0 is the first position
    steps: Array | None = None  # [max_steps, width]; row 0 is the first step
    relative_bias: Array | None = None  # [heads, 2 max_length - 1], at key - query + max_length - 1
    prelude: tuple[Layer, ...] = ()
    injection: Linear | None = None  # on [state; embedded input]
    inner: InnerLoop | None = None
    layers: tuple[Layer, ...] = ()
    step_norm: Norm | None = None
    halting: Linear | None = None
    coda_norm: Norm | None = None
    coda: tuple[Layer, ...] = ()
    norm: Norm | None = None
    subsampler: Subsampler | None = None  # in the embedding's place
    projection: Linear | None = None  # of an embedding that is narrower than the model, after its norm
    dense: Linear | None = None  # between the pooled vector and a classifier

    @property
    def causal(self) -> bool:
        return self.name == "decoder"
