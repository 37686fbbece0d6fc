"""Attention and the transition as small operations. Each has its twin in `reference.equations`."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Constant, Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.model.options import Options
from utgen_golden.model.weights import Attention, Convolution, Linear, Norm, Rotary, Stack, Transition
from utgen_golden.passes.builder import Builder, like
from utgen_golden.passes.splitting import SplitTransition

# Elements of K and V, or else one head's. So few are written to memory while the next part's are made.
_PART = 64


@dataclass
class Sublayers:
    """`memory` is the encoder's output. Its K and V go to `bridge`, to be made once for each request."""

    stack: Stack
    options: Options
    builder: Builder
    bridge: Builder
    memory: Value | None
    _rotations: dict[Rotary, tuple[Table, Table]] = field(default_factory=dict)

    def attend_self(self, name: str, attention: Attention, x: Value) -> list[Value]:
        """The parts of the result. All their K and V come first, so that the source is gone through twice."""
        builder, rotary = self.builder, attention.rotary
        keys = Keys.WINDOW if attention.window else Keys.PREFIX if self.stack.causal else Keys.SOURCE
        parts = self.parts(name, attention)
        vectors = {
            label: (
                self.by_head(builder, f"{label}.query", part.query, x, part.heads, part.query_norm, rotary),
                *self.share(builder, label, part, x, rotary),
            )
            for label, part in parts.items()
        }
        gate = None
        if attention.gate is not None:
            linear = builder.product(f"{name}.gate.linear", attention.gate, x, heads=attention.heads)
            gate = self.look_up_gate(f"{name}.gate", linear)
        results = []
        for label, (query, key, value) in vectors.items():
            context = self.attend(label, query, key, value, keys, attention.score_scale, self._relative_bias)
            if gate is not None:
                context = self.gated(f"{name}.gated", context, gate)
            results.append(builder.product(f"{label}.projected", parts[label].output, context))
        return results

    def parts(self, name: str, attention: Attention) -> dict[str, Attention]:
        """Over a long source, the scores of a few heads can stay on chip, and those of all could not."""
        heads, size = attention.heads, attention.head_size
        counts = (count for count in range(1, heads) if heads % count == 0 and heads // count * size <= _PART)
        parts = attention.split(next(counts, heads) if self.options.is_all_encoder else 1)
        return {f"{name}.part{index}" if parts[1:] else name: part for index, part in enumerate(parts)}

    def gated(self, label: str, context: Value, gate: Value) -> Value:
        """A context is in V's format, and lacks V's offset. So it gets a gain and a bias of its own first."""
        moved = self.moved(label, context)
        whole = self.rescaled(f"{label}.whole", moved)
        return self.builder.emit(small.Multiply(like(whole, label), whole, gate))

    def moved(self, label: str, x: Value) -> Value:
        """The same, but what follows is not fused with what made it."""
        return self.builder.emit(small.Move(like(x, f"{label}.moved"), x))

    def attend_memory(self, name: str, attention: Attention, x: Value) -> list[Value]:
        assert self.memory is not None
        parts = self.parts(name, attention)
        with self.bridge.layer():
            shared = {
                label: self.share(self.bridge, label, part, self.memory, None)
                for label, part in parts.items()
            }
        results = []
        for label, part in parts.items():
            query = self.by_head(self.builder, f"{label}.query", part.query, x, part.heads, part.query_norm)
            key, value = shared[label]
            context = self.attend(label, query, key, value, Keys.SOURCE, attention.score_scale)
            results.append(self.builder.product(f"{label}.projected", part.output, context))
        return results

    def attend(
        self,
        name: str,
        query: Value,
        key: Value,
        value: Value,
        keys: Keys,
        score_scale: float,
        bias: Table | None = None,
    ) -> Value:
        emit = self.builder.emit
        scores = Value(f"{name}.scores", 0, Kind.LOGIT, query.heads, keys)
        emit(small.Score(scores, query, key, score_scale, bias))
        powers = emit(
            small.Apply(like(scores, f"{name}.powers", Kind.PROBABILITY), scores, Function.EXPONENTIAL)
        )
        context = Value(f"{name}.context", query.heads * value.head_size, heads=query.heads)
        return emit(small.Weigh(context, powers, value, powers))

    def share(
        self, builder: Builder, name: str, attention: Attention, x: Value, rotary: Rotary | None
    ) -> list[Value]:
        caches = []
        for label, linear, norm, rotated in (
            (f"{name}.key", attention.key, attention.key_norm, rotary),
            (f"{name}.value", attention.value, None, None),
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
        rotary: Rotary | None = None,
    ) -> Value:
        """A Q, K or V. The rows are reordered so that the elements which rotate together are neighbours."""
        order, amplitudes = _arrangement(rotary, heads, len(linear.bias) // heads)
        scales = np.ones(len(order)) if norm else amplitudes  # A norm would undo them.
        weight = Constant.of(linear.weight, np.float64)
        weight = weight.map(lambda rows: rows[order] * scales[:, None]) if rotary else weight
        result = Value(f"{label}.projected" if norm or rotary else label, len(order), heads=heads)
        x = builder.emit(small.Product(result, x, weight, Table.of(linear.bias[order] * scales)))
        if norm is not None:
            every_head = Norm(np.tile(norm.weight, heads)[order] * amplitudes, np.zeros(len(order)))
            x = builder.normalize(f"{label}.normed" if rotary else label, x, every_head, Kind.OWN)
        return self.rotate(label, x, rotary) if rotary else x

    def rotate(self, label: str, x: Value, rotary: Rotary) -> Value:
        """A gain and a bias of its own for each element follow, which cannot pass through a rotation."""
        builder = self.builder
        if rotary not in self._rotations:
            self._rotations[rotary] = _cosines_and_sines(rotary, x.head_size)
        cosines, sines = self._rotations[rotary]
        along = builder.scale(f"{label}.along", x, cosines)
        swapped = builder.emit(small.Move(like(x, f"{label}.swapped"), x, swapped=True))
        rotated = builder.add(label, builder.scale(f"{label}.across", swapped, sines), along)
        return self.rescaled(f"{label}.rescaled", rotated)

    def rescaled(self, label: str, x: Value) -> Value:
        """It changes nothing until the equalisation has chosen its constants."""
        return self.builder.scale(label, x, Table.of(np.ones(x.size)), Table.of(np.zeros(x.size)))

    @cached_property
    def _relative_bias(self) -> Table | None:
        return (
            None if self.stack.relative_bias is None else Table.of(self.stack.relative_bias, Index.DISTANCE)
        )

    def transition(self, name: str, transition: Transition, x: Value) -> list[Value]:
        builder = self.builder
        if transition.depthwise1 is not None:
            x = self.convolve(f"{name}.depthwise1", transition.depthwise1, x)
        is_smooth = self.options.activation not in ("relu", "relu_squared")
        if self.options.embeds and is_smooth and not (transition.gate or transition.depthwise2):
            return [self._embedders_transition(name, SplitTransition(transition), x)]
        if transition.gate is None:
            hidden = self.activate(f"{name}.hidden", transition.linear1, x)
        else:
            gate = self.activate(f"{name}.gate", transition.gate, x)
            up = builder.product(f"{name}.up", transition.linear1, x)
            hidden = builder.emit(small.Multiply(like(up, f"{name}.hidden"), up, gate))
        if transition.depthwise2 is not None:
            hidden = self.convolve(f"{name}.depthwise2", transition.depthwise2, hidden)
        return [builder.product(f"{name}.projected", transition.linear2, hidden)]

    def _embedders_transition(self, name: str, split: SplitTransition, x: Value) -> Value:
        """A vector shows errors that a choice of token would not, so this spends cycles on precision."""
        emit, label = self.builder.emit, f"{name}.hidden"
        hidden = self.smoothly_activated(label, emit(split.widen(f"{label}.linear", x)))
        # A smooth activation lets no factor of the equalisation through.
        even = self.rescaled(f"{name}.even", self.moved(label, hidden))
        return emit(split.project(f"{name}.projected", even))

    def activate(self, label: str, linear: Linear, x: Value) -> Value:
        emit = self.builder.emit
        x = self.builder.product(f"{label}.linear", linear, x)
        if self.options.activation == "relu":
            return emit(small.Apply(like(x, label), x, Function.RELU))
        if self.options.activation == "relu_squared":
            x = emit(small.Apply(like(x, f"{label}.rectified"), x, Function.RELU))
            return emit(small.Multiply(like(x, label), x, x))
        return self.smoothly_activated(label, x)

    def smoothly_activated(self, label: str, x: Value) -> Value:
        return self.builder.emit(small.Multiply(like(x, label), x, self.look_up_gate(label, x)))

    def look_up_gate(self, label: str, x: Value) -> Value:
        """Under SiLU, this is the sigmoid."""
        return self.builder.emit(small.Apply(like(x, f"{label}.share", Kind.GATE), x, Function.GATE))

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


def _arrangement(rotary: Rotary | None, heads: int, size: int) -> tuple[Numeric, Numeric]:
    """The order of a Q's or a K's elements, with each head's pairs first, and the amplitude of each."""
    turning = rotary.pairs.ravel() if rotary else np.arange(0)
    order = np.concatenate([turning, np.arange(len(turning), size)])
    amplitudes = np.where(np.arange(size) < len(turning), rotary.amplitude if rotary else 1.0, 1.0)
    return (size * np.arange(heads)[:, None] + order).ravel(), np.tile(amplitudes, heads)


def _cosines_and_sines(rotary: Rotary, size: int) -> tuple[Table, Table]:
    """The elements that do not turn have an angle of zero."""
    angles = np.pad(rotary.angles.repeat(2, axis=1), ((0, 0), (0, size - rotary.pairs.size)))
    signs = np.resize([-1, 1], size)
    return Table.of(np.cos(angles), Index.POSITION), Table.of(np.sin(angles) * signs, Index.POSITION)
