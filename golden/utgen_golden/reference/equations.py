"""The Universal Transformer in floating point (Dehghani et al., arXiv 1807.03819, sections 2.1 and 2.2).

`Run.advance` takes new positions through a stack. Given all positions at once it is the parallel form,
which defines the model. Given one at a time it is the cached form: the same equations, reading what earlier
positions left behind at each step. Arrays are [positions, features] unless a comment says otherwise.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from utgen_golden.model.options import Activation, HaltingOptions, Options, PoolingOptions
from utgen_golden.model.sources import frames_of
from utgen_golden.model.weights import (
    Array,
    Attention,
    Convolution,
    InnerLoop,
    Layer,
    Linear,
    Norm,
    Rotary,
    Stack,
    Subsampler,
    Transition,
)

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]

Observer = Callable[[str, int, Array], object]
"""Is shown each tensor: its name, its step (from 1; 0 outside the loop) and its value."""


def softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)  # Unlike 1 / (1 + exp(-x)), this cannot overflow.


def activate(x: Array, activation: Activation) -> Array:
    match activation:
        case "relu":
            return np.maximum(x, 0)
        case "gelu":
            return np.asarray(x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)
        case "gelu_tanh":
            return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2
        case "silu":
            return x * sigmoid(x)
        case "relu_squared":
            return np.square(np.maximum(x, 0))


def rotate(x: Array, rotary: Rotary, start: int) -> Array:
    """Turn each pair as a point in the plane. `x` is [positions from `start`, heads, head size]."""
    angles = rotary.angles[start : start + len(x), None]
    cosine = rotary.amplitude * np.cos(angles)
    sine = rotary.amplitude * np.sin(angles)
    first, second = rotary.pairs.T
    turned = x.copy()
    turned[..., first] = x[..., first] * cosine - x[..., second] * sine
    turned[..., second] = x[..., second] * cosine + x[..., first] * sine
    return turned


def subsample(frames: Array, subsampler: Subsampler) -> Array:
    """From [frames, bands] to half as many positions. Beyond either end lie zeros."""
    x = frames
    for convolution, stride in ((subsampler.first, 1), (subsampler.second, 2)):
        taps = sliding_window_view(np.pad(x, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        linear = Linear(convolution.weight.reshape(len(convolution.bias), -1), convolution.bias)
        x = activate(linear(taps.reshape(len(taps), -1)), "gelu")
    return x


def pool(memory: Array, pooling: PoolingOptions, dense: Linear | None) -> Array:
    """One row: the source's embedding, or what a classifier reads."""
    y = memory.mean(axis=0, keepdims=True) if pooling.rule == "mean" else memory[:1]
    if pooling.normalized:
        y = y / max(float(np.linalg.norm(y)), 1e-12)
    if dense is None:
        return y
    return np.tanh(dense(y)) if pooling.dense == "tanh" else np.maximum(dense(y), 0)


def normalize(x: Array, norm: Norm, options: Options) -> Array:
    width = x.shape[-1]
    if options.norm == "layer":
        x = x - x.sum(axis=-1, keepdims=True) / width
    variance = (x * x).sum(axis=-1, keepdims=True) / width
    return np.asarray(x / np.sqrt(variance + options.norm_epsilon) * norm.weight + norm.bias)


def halt(
    p: Array, total: Array, running: Mask, rule: HaltingOptions, *, at_cap: bool, forced: Mask | None = None
) -> tuple[Mask, Array]:
    """Which positions stop at this step, and the weight g that the step has in each position's output."""
    if rule.rule == "survival":
        p = p * (1 - total)
        enough = (total + p >= rule.threshold) & (rule.threshold < 1)  # Only rounding could reach 1.
    else:
        enough = total + p > rule.threshold
    enough = enough if forced is None else forced
    stop = running & (enough | (at_cap and rule.remainder_at_cap))
    return stop, np.where(stop, 1 - total, p * running)


def mix(y: Array, new: Array, g: Array, running: Mask, rule: HaltingOptions) -> Array:
    """The output so far, with one more step's result in it."""
    match rule.mix:
        case "sum":
            return y + g * new
        case "blend":
            return y + g * (new - y)
        case "last":
            return np.where(running, new, y)


@dataclass(frozen=True)
class Advance:
    """What a stack gives for the positions that it was advanced by."""

    output: Array
    steps: Counts
    remainders: Array


class Run:
    """One sequence on its way through the encoder or the decoder. `memory` is the encoder's output."""

    def __init__(
        self, stack: Stack, options: Options, memory: Array | None = None, observe: Observer | None = None
    ) -> None:
        self.stack = stack
        self.options = options
        self.memory = memory
        self.observe = observe
        self.length = 0  # positions that are done
        self.step = 0
        self.turn = 0  # of the inner loop, from 1
        self.running: Mask = np.ones((0, 1), dtype=bool)  # of the new positions, as this step began
        self.history: dict[tuple[str, int, int], Array] = {}  # what later ones read, by tensor, step and turn
        self.cross: dict[str, tuple[Array, Array]] = {}  # the memory's K and V, by sublayer

    def advance(self, ids: Sequence[int], depths: Sequence[int] | None = None) -> Advance:
        """Take the next positions through every step. `depths` overrules the halting unit's decisions."""
        stack = self.stack
        if self.options.pooling and self.memory is not None:
            self.length = 1
            output = self.show("output", pool(self.memory, self.options.pooling, stack.dense))
            return Advance(output, np.ones(1, np.int64), np.zeros(1))
        embedded = self.block("prelude", stack.prelude, self.embed(ids))
        looped = self.loop(embedded, depths)
        y = self.normalize(self.show("mixed", looped.output), stack.coda_norm)
        output = self.normalize(self.block("coda", stack.coda, y), stack.norm)
        self.length += len(output)
        return Advance(self.show("output", output), looped.steps, looped.remainders)

    def loop(self, embedded: Array, depths: Sequence[int] | None) -> Advance:
        stack = self.stack
        rule = self.options.halting
        y = np.zeros_like(embedded)
        h = y if self.options.initial_state == "zero" else embedded
        z = y + stack.inner.state if stack.inner else y
        total, remainders = np.zeros((2, len(h), 1))
        running = np.ones((len(h), 1), dtype=bool)
        steps = np.zeros(len(h), dtype=np.int64)

        # The loop goes on when every position has halted, since later positions read each step's K and V.
        for self.step in range(1, stack.max_steps + 1):
            steps = steps + running[:, 0]
            self.running = running
            x = self.inject(self.show("state", h), embedded)
            if stack.inner is not None:
                z = self.inner_loop(stack.inner, z, x)
                x = x + z
            u = x if stack.steps is None else self.place(x) + stack.steps[self.step - 1]
            # In the paper's first version the coordinates stay out of the residual.
            residual = x if self.options.coordinates == "attention" else u
            new = self.normalize(self.block("layers", stack.layers, u, residual), stack.step_norm)
            if rule is None or stack.halting is None:
                y = h = new
                continue
            p = self.show("halting", sigmoid(stack.halting(new if rule.rule == "survival" else u)))
            forced = None if depths is None else np.reshape(depths, (-1, 1)) == self.step
            stop, g = halt(p, total, running, rule, at_cap=self.step == stack.max_steps, forced=forced)
            y = mix(y, new, g, running, rule)
            h = new if rule.halted == "evolve" else np.where(running, new, h)
            total = total + g
            remainders = remainders + g * stop
            running = running & ~stop

        self.step = 0
        return Advance(y, steps, remainders[:, 0])

    def inner_loop(self, inner: InnerLoop, z: Array, x: Array) -> Array:
        for self.turn in range(1, inner.turns + 1):
            z = self.normalize(self.block("inner", inner.layers, z + x), inner.norm)
        self.turn = 0
        return z

    def embed(self, ids: Sequence[int]) -> Array:
        stack, speech = self.stack, self.options.speech
        if speech and stack.subsampler:
            h = subsample(frames_of(speech, ids), stack.subsampler)
        else:
            h = stack.embedding[list(ids)].astype(np.float64) * self.options.embedding_scale
        if self.options.coordinates == "embedding":
            h = self.place(h)
        h = self.normalize(self.show("embedding", h), stack.embedding_norm)
        return h if stack.projection is None else stack.projection(h)

    def place(self, x: Array) -> Array:
        table = self.stack.positions
        return x if table is None else x + table[self.length : self.length + len(x)]

    def inject(self, h: Array, embedded: Array) -> Array:
        if self.stack.injection is not None:
            return self.show("injected", self.stack.injection(np.concatenate([h, embedded], axis=-1)))
        return self.show("injected", h + embedded) if self.options.injection == "add" else h

    def block(self, name: str, layers: Sequence[Layer], x: Array, residual: Array | None = None) -> Array:
        """The layers in order. `residual` is the first one's, if that is not x."""
        residual = x if residual is None else residual
        for index, layer in enumerate(layers):
            x = residual = self.layer(f"{name}.{index}", layer, x, residual)
        return x

    def layer(self, name: str, layer: Layer, x: Array, residual: Array) -> Array:
        norms = list(zip_longest(layer.norms, layer.second_norms))
        x = self.sublayer(
            f"{name}.self_attention", self.attend_self, layer.self_attention, norms[0], x, residual
        )
        if layer.cross_attention is not None:
            x = self.sublayer(
                f"{name}.cross_attention", self.attend_memory, layer.cross_attention, norms[1], x, x
            )
        return self.sublayer(f"{name}.transition", self.transition, layer.transition, norms[-1], x, x)

    def sublayer(
        self,
        name: str,
        f: Callable[..., Array],
        weights: object,
        norms: tuple[Norm, Norm | None],
        x: Array,
        residual: Array,
    ) -> Array:
        """`after(residual + inside(f(before(x))))`, where `norm_place` says which of the three are norms."""
        first, second = norms
        before, inside, after = {
            "post": (None, None, first),
            "pre": (first, None, None),
            "sandwich": (first, second, None),
            "both": (first, None, second),
        }[self.options.norm_place]
        x = self.show(f"{name}.input", self.normalize(x, before))
        x = self.show(f"{name}.sum", residual + self.normalize(f(name, weights, x), inside))
        return self.show(name, self.normalize(x, after))

    def attend_self(self, name: str, attention: Attention, x: Array) -> Array:
        stack = self.stack
        new = np.arange(self.length, self.length + len(x))
        rotary = attention.rotary
        query = self.by_head(attention.query(x), attention.heads, attention.query_norm, rotary)
        key = self.by_head(attention.key(x), attention.key_value_heads, attention.key_norm, rotary)
        key = self.share(f"{name}.key", key)
        value = self.share(f"{name}.value", attention.value(x))
        offsets = np.arange(len(key)) - new[:, None]  # key - query
        bias = np.where(stack.causal & (offsets > 0), -np.inf, 0)
        if attention.window is not None:
            bias = np.where(offsets > -attention.window, bias, -np.inf)
        if stack.relative_bias is not None:
            bias = bias + stack.relative_bias[:, offsets + stack.max_length - 1]
        context = self.attend(name, attention, query, key, value, bias)
        if attention.gate is not None:
            context = self.show(f"{name}.gated", context * sigmoid(attention.gate(x)))
        return attention.output(context)

    def attend_memory(self, name: str, attention: Attention, x: Array) -> Array:
        assert self.memory is not None
        if name not in self.cross:
            key = self.by_head(attention.key(self.memory), attention.key_value_heads, attention.key_norm)
            self.cross[name] = key, attention.value(self.memory)
        key, value = self.cross[name]
        self.show(f"{name}.key", key)
        self.show(f"{name}.value", value)
        query = self.by_head(attention.query(x), attention.heads, attention.query_norm)
        return attention.output(self.attend(name, attention, query, key, value, bias=0))

    def by_head(self, x: Array, heads: int, norm: Norm | None, rotary: Rotary | None = None) -> Array:
        """Q or K, with each head normalized and then rotated, where the model does either."""
        x = self.normalize(x.reshape(len(x), heads, -1), norm)
        return (x if rotary is None else rotate(x, rotary, self.length)).reshape(len(x), -1)

    def attend(
        self, name: str, attention: Attention, query: Array, key: Array, value: Array, bias: Array | float
    ) -> Array:
        """`softmax(Q K^T / sqrt(head size) + bias) V` for each head."""
        self.show(f"{name}.query", query)
        size, groups = attention.head_size, attention.key_value_heads
        # [K/V heads, the query heads of a group, positions, head size]
        q, k, v = (m.reshape(len(m), groups, -1, size).transpose(1, 2, 0, 3) for m in (query, key, value))
        scores = (q @ k.swapaxes(2, 3)).reshape(attention.heads, len(query), len(key))
        scores = scores * attention.score_scale if self.options.score_scale else scores / np.sqrt(size)
        weights = self.show(f"{name}.weights", softmax(self.show(f"{name}.scores", scores + bias)))
        context = (weights.reshape(groups, -1, len(query), len(key)) @ v).transpose(2, 0, 1, 3)
        return self.show(f"{name}.context", context.reshape(query.shape))

    def transition(self, name: str, transition: Transition, x: Array) -> Array:
        if transition.depthwise1 is not None:
            x = self.convolve(f"{name}.depthwise1", transition.depthwise1, x)
        if transition.gate is None:
            x = activate(transition.linear1(x), self.options.activation)
        else:
            x = activate(transition.gate(x), self.options.activation) * transition.linear1(x)
        self.show(f"{name}.hidden", x)
        if transition.depthwise2 is not None:
            x = self.convolve(f"{name}.depthwise2", transition.depthwise2, x)
        return transition.linear2(x)

    def convolve(self, name: str, convolution: Convolution, x: Array) -> Array:
        """Each channel along the positions, padded with zeros: on the left only, if the stack is causal."""
        taps = convolution.weight.shape[1]
        left = taps - 1 if self.stack.causal else taps // 2
        padded = np.pad(self.remember(name, x), ((left, taps - 1 - left), (0, 0)))[self.length :]
        products = (padded[tap : tap + len(x)] * convolution.weight[:, tap] for tap in range(taps))
        return self.show(name, sum(products, start=convolution.bias))

    def normalize(self, x: Array, norm: Norm | None) -> Array:
        return x if norm is None else normalize(x, norm, self.options)

    def share(self, name: str, rows: Array) -> Array:
        """The K or V of all positions so far, given the new positions'."""
        if self.options.reuses and self.step > 1:
            rows = np.where(self.running, rows, self.history[name, self.step - 1, self.turn][self.length :])
        return self.remember(name, self.show(name, rows))

    def remember(self, name: str, rows: Array) -> Array:
        """Keep the new positions' rows for this step, and give the rows of all positions so far."""
        key = name, self.step, self.turn
        self.history[key] = np.concatenate([self.history[key], rows]) if self.length else rows
        return self.history[key]

    def show(self, name: str, value: Array) -> Array:
        if self.observe is not None:
            self.observe(f"{self.stack.name}.{name}", self.step, value)
        return value
