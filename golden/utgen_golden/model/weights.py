"""A model's weights, arranged as its equations use them. Arrays are float64; an absent bias is zeros."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Linear:
    weight: Array  # [outputs, inputs]
    bias: Array

    def __call__(self, x: Array) -> Array:
        return x @ self.weight.T + self.bias


@dataclass(frozen=True, eq=False)
class Norm:
    weight: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Convolution:
    weight: Array  # [channels, taps]; tap 0 meets the earliest position
    bias: Array


@dataclass(frozen=True, eq=False)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    output: Linear


@dataclass(frozen=True, eq=False)
class Transition:
    depthwise1: Convolution | None
    linear1: Linear
    depthwise2: Convolution | None
    linear2: Linear


@dataclass(frozen=True, eq=False)
class Layer:
    self_attention: Attention
    cross_attention: Attention | None
    transition: Transition
    norms: tuple[Norm, ...]  # one for each sublayer, in order


@dataclass(frozen=True, eq=False)
class Stack:
    """The encoder or the decoder."""

    name: str
    embedding: Array  # [vocabulary, width]
    embedding_norm: Norm | None
    positions: Array  # [max_length, width]; row 0 is the first position
    steps: Array  # [max_steps, width]; row 0 is the first step
    layers: tuple[Layer, ...]
    halting: Linear | None
    norm: Norm | None

    @property
    def causal(self) -> bool:
        return self.name == "decoder"


def sinusoids(count: int, width: int) -> Array:
    """The coordinate signal for n = 1 .. count: element 2j is a sine and element 2j + 1 its cosine."""
    element = np.arange(width)
    angles = np.arange(1, count + 1)[:, None] / 10000 ** (element // 2 * 2 / width)
    return np.where(element % 2 == 0, np.sin(angles), np.cos(angles))
