"""Attention and the transition as small operations. Each has its twin in `reference.equations`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Table, Value
from utgen_golden.model.weights import Attention, Convolution, Linear, Norm, Stack, Transition
from utgen_golden.passes.builder import Builder, like


@dataclass
class Sublayers:
    """`memory` is the encoder's output. Its K and V go to `bridge`, to be made once for each request."""

    stack: Stack
    activation: str
    builder: Builder
    bridge: Builder
    memory: Value | None

    def attend_self(self, name: str, attention: Attention, x: Value) -> Value:
        rotates = self.stack.rotation is not None
        query = self.by_head(
            self.builder, f"{name}.query", attention.query, x, attention.heads, attention.query_norm, rotates
        )
        key, value = self.share(self.builder, name, attention, x, rotates)
        keys = Keys.WINDOW if attention.window else Keys.PREFIX if self.stack.causal else Keys.SOURCE
        return self.attend(name, attention, query, key, value, keys, self._relative_bias)

    def attend_memory(self, name: str, attention: Attention, x: Value) -> Value:
        assert self.memory is not None
        query = self.by_head(
            self.builder, f"{name}.query", attention.query, x, attention.heads, attention.query_norm
        )
        with self.bridge.layer():
            key, value = self.share(self.bridge, name, attention, self.memory, rotates=False)
        return self.attend(name, attention, query, key, value, Keys.SOURCE, None)

    def attend(
        self,
        name: str,
        attention: Attention,
        query: Value,
        key: Value,
        value: Value,
        keys: Keys,
        bias: Table | None,
    ) -> Value:
        emit = self.builder.emit
        scores = Value(f"{name}.scores", 0, Kind.LOGIT, query.heads, keys)
        emit(small.Score(scores, query, key, attention.score_scale, bias))
        powers = emit(
            small.Apply(like(scores, f"{name}.powers", Kind.PROBABILITY), scores, Function.EXPONENTIAL)
        )
        context = emit(small.Weigh(like(query, f"{name}.context"), powers, value, powers))
        return self.builder.product(f"{name}.projected", attention.output, context)

    def share(
        self, builder: Builder, name: str, attention: Attention, x: Value, rotates: bool
    ) -> list[Value]:
        caches = []
        for label, linear, norm, rotated in (
            (f"{name}.key", attention.key, attention.key_norm, rotates),
            (f"{name}.value", attention.value, None, False),
        ):
            wide = self.by_head(builder, f"{label}.wide", linear, x, attention.key_value_heads, norm, rotated)
            caches.append(builder.emit(small.Convert(like(wide, label, Kind.CACHED), wide)))
        return caches

    def by_head(
        self,
        builder: Builder,
        label: str,
        linear: Linear,
        x: Value,
        heads: int,
        norm: Norm | None,
        rotates: bool = False,
    ) -> Value:
        """A Q, K or V. The rows are reordered so that the elements which rotate together are neighbours."""
        order = np.arange(len(linear.bias)).reshape(heads, 2 if rotates else 1, -1).swapaxes(1, 2).ravel()
        weight = Constant.of(linear.weight, np.float64)
        weight = weight.map(lambda rows: rows[order]) if rotates else weight
        result = Value(f"{label}.projected" if norm or rotates else label, len(order), heads=heads)
        x = builder.emit(small.Product(result, x, weight, Table.of(linear.bias[order])))
        if norm is not None:
            every_head = Norm(np.tile(norm.weight, heads)[order], np.zeros(len(order)))
            x = builder.normalize(f"{label}.normed" if rotates else label, x, every_head, Kind.OWN)
        return self.rotate(label, x) if rotates else x

    def rotate(self, label: str, x: Value) -> Value:
        """A gain and a bias of its own for each element follow, which cannot pass through a rotation."""
        builder = self.builder
        cosines, sines = self._rotation
        along = builder.scale(f"{label}.along", x, cosines)
        swapped = builder.emit(small.Move(like(x, f"{label}.swapped"), x, swapped=True))
        rotated = builder.add(label, builder.scale(f"{label}.across", swapped, sines), along)
        ones = Table.of(np.ones(x.size))
        zeros = Table.of(np.zeros(x.size))
        return builder.scale(f"{label}.rescaled", rotated, ones, zeros)

    @cached_property
    def _rotation(self) -> tuple[Table, Table]:
        assert self.stack.rotation is not None
        angles = self.stack.rotation.repeat(2, axis=1)
        signs = np.resize([-1, 1], angles.shape[1])
        return Table.of(np.cos(angles), Index.POSITION), Table.of(np.sin(angles) * signs, Index.POSITION)

    @cached_property
    def _relative_bias(self) -> Table | None:
        return (
            None if self.stack.relative_bias is None else Table.of(self.stack.relative_bias, Index.DISTANCE)
        )

    def transition(self, name: str, transition: Transition, x: Value) -> Value:
        builder = self.builder
        if transition.depthwise1 is not None:
            x = self.convolve(f"{name}.depthwise1", transition.depthwise1, x)
        if transition.gate is None:
            hidden = self.activate(f"{name}.hidden", transition.linear1, x)
        else:
            gate = self.activate(f"{name}.gate", transition.gate, x)
            up = builder.product(f"{name}.up", transition.linear1, x)
            hidden = builder.emit(small.Multiply(like(up, f"{name}.hidden"), up, gate))
        if transition.depthwise2 is not None:
            hidden = self.convolve(f"{name}.depthwise2", transition.depthwise2, hidden)
        return builder.product(f"{name}.projected", transition.linear2, hidden)

    def activate(self, label: str, linear: Linear, x: Value) -> Value:
        emit = self.builder.emit
        x = self.builder.product(f"{label}.linear", linear, x)
        if self.activation == "relu":
            return emit(small.Apply(like(x, label), x, Function.RELU))
        share = emit(small.Apply(like(x, f"{label}.share", Kind.GATE), x, Function.GATE))
        return emit(small.Multiply(like(x, label), x, share))

    def convolve(self, name: str, convolution: Convolution, x: Value) -> Value:
        builder = self.builder
        taps = convolution.weight.shape[1]
        left = taps - 1 if self.stack.causal else taps // 2

        def term(tap: int, label: str, bias: Table | None = None) -> Value:
            moved = builder.emit(small.Move(like(x, f"{label}.moved"), x, tap - left))
            return builder.scale(label, moved, Table.of(convolution.weight[:, tap]), bias)

        labels = [*(f"{name}.tap{tap}" for tap in range(taps - 1)), name]
        total = term(0, labels[0], Table.of(convolution.bias))
        for tap in range(1, taps):
            total = builder.add(labels[tap], term(tap, f"{labels[tap]}.term"), total)
        return total
