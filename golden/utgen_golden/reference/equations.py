"""The Universal Transformer in floating point (Dehghani et al., arXiv 1807.03819, sections 2.1 and 2.2).

`Run.advance` takes new positions through a stack. Given all positions at once it is the parallel form,
which defines the model. Given one at a time it is the cached form: the same equations, reading what earlier
positions left behind at each step. Arrays are [positions, features] unless a comment says otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from utgen_golden.model.options import HaltingOptions, Options
from utgen_golden.model.weights import Array, Attention, Convolution, Layer, Norm, Stack, Transition

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]

Observer = Callable[[str, int, Array], object]
"""Is shown each tensor: its name, its step (from 1; 0 outside the loop) and its value."""


def softmax(x: Array) -> Array:
    exponentials = np.exp(x - x.max(axis=-1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=-1, keepdims=True))


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(x / 2)  # Unlike 1 / (1 + exp(-x)), this cannot overflow.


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
    enough = total + p > rule.threshold if forced is None else forced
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
        self.history: dict[tuple[str, int], Array] = {}  # what later positions read, by tensor and step
        self.cross: dict[str, tuple[Array, Array]] = {}  # the memory's K and V, by sublayer

    def advance(self, ids: Sequence[int], depths: Sequence[int] | None = None) -> Advance:
        """Take the next positions through every step. `depths` overrules the halting unit's decisions."""
        stack, rule = self.stack, self.options.halting
        position = stack.positions[self.length : self.length + len(ids)]
        h = self.embed(ids, position)
        y = np.zeros_like(h)
        total, remainders = np.zeros((2, len(ids), 1))
        running = np.ones((len(ids), 1), dtype=bool)
        steps = np.zeros(len(ids), dtype=np.int64)

        # The loop goes on when every position has halted, since later positions read each step's K and V.
        for self.step, step_signal in enumerate(stack.steps, start=1):
            self.show("state", h)
            steps += running[:, 0]
            u = h if self.options.coordinates == "embedding" else h + position + step_signal
            new = self.block(u, h)
            if rule is None or stack.halting is None:
                y = h = new
                continue
            p = self.show("halting", sigmoid(stack.halting(u)))
            forced = None if depths is None else np.reshape(depths, (-1, 1)) == self.step
            stop, g = halt(p, total, running, rule, at_cap=self.step == len(stack.steps), forced=forced)
            y = mix(y, new, g, running, rule)
            h = new if rule.halted == "evolve" else np.where(running, new, h)
            total, remainders, running = total + g, remainders + g * stop, running & ~stop

        self.length += len(ids)
        self.step = 0
        self.show("mixed", y)
        output = y if stack.norm is None else normalize(y, stack.norm, self.options)
        return Advance(self.show("output", output), steps, remainders[:, 0])

    def embed(self, ids: Sequence[int], position: Array) -> Array:
        h = self.stack.embedding[list(ids)] * self.options.embedding_scale
        if self.options.coordinates == "embedding":
            h = h + position
        self.show("embedding", h)
        norm = self.stack.embedding_norm
        return h if norm is None else normalize(h, norm, self.options)

    def block(self, u: Array, h: Array) -> Array:
        """The layers in order. In the paper's first version the coordinates stay out of the residual."""
        x, residual = u, h if self.options.coordinates == "attention" else u
        for index, layer in enumerate(self.stack.layers):
            x = residual = self.layer(f"layers.{index}", layer, x, residual)
        return x

    def layer(self, name: str, layer: Layer, x: Array, residual: Array) -> Array:
        norms = layer.norms
        x = self.sublayer(
            f"{name}.self_attention", self.attend_self, layer.self_attention, norms[0], x, residual
        )
        if layer.cross_attention is not None:
            x = self.sublayer(
                f"{name}.cross_attention", self.attend_memory, layer.cross_attention, norms[1], x, x
            )
        return self.sublayer(f"{name}.transition", self.transition, layer.transition, norms[-1], x, x)

    def sublayer(
        self, name: str, f: Callable[..., Array], weights: object, norm: Norm, x: Array, residual: Array
    ) -> Array:
        """`norm(residual + f(x))`, or under pre-norm `residual + f(norm(x))`."""
        pre = self.options.norm_place == "pre"
        x = self.show(f"{name}.input", normalize(x, norm, self.options) if pre else x)
        x = self.show(f"{name}.sum", residual + f(name, weights, x))
        return self.show(name, x if pre else normalize(x, norm, self.options))

    def attend_self(self, name: str, attention: Attention, x: Array) -> Array:
        key = self.remember(f"{name}.key", self.show(f"{name}.key", attention.key(x)))
        value = self.remember(f"{name}.value", self.show(f"{name}.value", attention.value(x)))
        return self.attend(name, attention, x, key, value, causal=self.stack.causal)

    def attend_memory(self, name: str, attention: Attention, x: Array) -> Array:
        assert self.memory is not None
        if name not in self.cross:
            self.cross[name] = attention.key(self.memory), attention.value(self.memory)
        key, value = self.cross[name]
        self.show(f"{name}.key", key)
        self.show(f"{name}.value", value)
        return self.attend(name, attention, x, key, value, causal=False)

    def attend(
        self, name: str, attention: Attention, x: Array, key: Array, value: Array, *, causal: bool
    ) -> Array:
        """`softmax(Q K^T / sqrt(head size)) V` for each head, then the output projection."""
        query = self.show(f"{name}.query", attention.query(x))
        q, k, v = (m.reshape(len(m), self.options.heads, -1).swapaxes(0, 1) for m in (query, key, value))
        scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])  # [heads, queries, keys]
        if causal:
            scores = np.where(np.tri(len(query), len(key), self.length, dtype=bool), scores, -np.inf)
        weights = self.show(f"{name}.weights", softmax(self.show(f"{name}.scores", scores)))
        context = (weights @ v).swapaxes(0, 1).reshape(query.shape)
        return attention.output(self.show(f"{name}.context", context))

    def transition(self, name: str, transition: Transition, x: Array) -> Array:
        if transition.depthwise1 is not None:
            x = self.convolve(f"{name}.depthwise1", transition.depthwise1, x)
        x = self.show(f"{name}.hidden", np.maximum(transition.linear1(x), 0))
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

    def remember(self, name: str, rows: Array) -> Array:
        """Keep the new positions' rows for this step, and give the rows of all positions so far."""
        slot = name, self.step
        self.history[slot] = np.concatenate([self.history[slot], rows]) if self.length else rows
        return self.history[slot]

    def show(self, name: str, value: Array) -> Array:
        if self.observe is not None:
            self.observe(f"{self.stack.name}.{name}", self.step, value)
        return value
