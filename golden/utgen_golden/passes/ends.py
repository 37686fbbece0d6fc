"""What an encoder may have at its two ends: convolutions over frames, and pooling.

Each has its twin in `reference.equations`.
"""

from dataclasses import dataclass

import numpy as np

from utgen_golden.ir import operations as small
from utgen_golden.ir.operations import Function
from utgen_golden.ir.values import Index, Keys, Kind, Table, Value
from utgen_golden.model.options import FRAMES_A_POSITION, Options
from utgen_golden.model.weights import Linear, Subsampler
from utgen_golden.passes.builder import like
from utgen_golden.passes.sublayers import Sublayers

_FIRST_SCORE = 32.0  # against 0 for the other positions, whose powers then vanish

# tanh x as a sum of `share * (2 gate(slope * x) - 1)`, by each gate's (slope, share). The logistic
# distribution is nearly a mixture of two normal ones, so GELU's gate gives it within 0.0011.
_MIXTURE = ((1.53724, 0.56442), (0.8705, 0.43558))
_TANH = {"silu": ((2.0, 1.0),), "gelu": _MIXTURE, "gelu_tanh": _MIXTURE}


@dataclass
class Ends:
    options: Options
    sublayers: Sublayers

    def __post_init__(self) -> None:
        self.builder = self.sublayers.builder

    def subsample(self, name: str, subsampler: Subsampler) -> Value:
        """A position has two frames, so the first convolution makes two vectors, and the second one."""
        bands = subsampler.first.weight.shape[1]
        frames = [
            self.builder.emit(small.Frame(Value(f"{name}.frame{ahead:+}", bands), ahead))
            for ahead in range(-1, FRAMES_A_POSITION + 1)
        ]
        even, odd = (
            self.convolve(f"{name}.conv1.{parity}", subsampler.first, frames[first : first + 3])
            for first, parity in enumerate(("even", "odd"))
        )
        moved = self.builder.emit(small.Move(like(odd, f"{name}.conv1.moved"), odd, tap=-1))
        before = self.sublayers.rescaled(f"{name}.conv1.before", moved)
        return self.convolve(f"{name}.conv2", subsampler.second, [before, even, odd])

    def convolve(self, label: str, convolution: Linear, taps: list[Value]) -> Value:
        builder = self.builder
        total = None
        for tap, x in enumerate(taps):
            linear = Linear(convolution.weight[:, :, tap], convolution.bias * (tap == 0))
            term = builder.product(f"{label}.tap{tap}", linear, x)
            total = builder.add(f"{label}.sum{tap}", term, total) if total else term
        assert total is not None
        return self.sublayers.smoothly_activated(label, total)

    def pool(self, name: str) -> Value:
        """An attention whose scores depend on the position alone."""
        pooling, encoder = self.options.pooling, self.options.encoder
        builder, bridge, memory = self.builder, self.sublayers.bridge, self.sublayers.memory
        assert pooling and encoder and memory
        keys = np.ones((encoder.max_length, 1)) if pooling.rule == "mean" else np.eye(encoder.max_length, 1)
        wide_key = bridge.emit(small.Lookup(Value(f"{name}.key.wide", 1), Table.of(keys, Index.POSITION)))
        wide_value = bridge.scale(f"{name}.value.wide", memory, *_gain(1, memory.size))
        key, value = (
            bridge.emit(small.Convert(like(wide, wide.label.removesuffix(".wide"), Kind.CACHED), wide))
            for wide in (wide_key, wide_value)
        )
        query = builder.emit(small.Lookup(Value(f"{name}.query", 1), Table.of(np.full(1, _FIRST_SCORE))))
        context = self.sublayers.attend(name, query, key, value, Keys.SOURCE, score_scale=1)
        pooled = builder.scale(name, self.sublayers.moved(name, context), *_gain(1, memory.size), Kind.STREAM)
        if not pooling.normalized:
            return pooled
        plain = builder.emit(small.Normalize(like(pooled, f"{name}.normalized"), pooled, keeps_mean=True))
        return builder.scale(f"{name}.unit", plain, *_gain(memory.size**-0.5, memory.size), Kind.STREAM)

    def classify(self, name: str, x: Value, dense: Linear, head: Linear) -> Value:
        """The logits. A core has one table for a smooth function, so tanh is made of the activation's."""
        builder = self.builder
        assert self.options.pooling
        if self.options.pooling.dense == "relu":
            linear = builder.product(f"{name}.linear", dense, x)
            hidden = builder.emit(small.Apply(like(linear, name), linear, Function.RELU))
            return builder.product("logits", head, hidden, Kind.LOGIT)
        slopes, shares = np.transpose(_TANH[self.options.gate])
        copies = Linear(np.kron(slopes[:, None], dense.weight), np.outer(slopes, dense.bias).ravel())
        gate = self.sublayers.look_up_gate(name, builder.product(f"{name}.linear", copies, x))
        hidden = builder.scale(name, gate, *_gain(2, gate.size, bias=-1))
        return builder.product("logits", Linear(np.kron(shares, head.weight), head.bias), hidden, Kind.LOGIT)


def _gain(gain: float, size: int, bias: float = 0) -> tuple[Table, Table]:
    return Table.of(np.full(size, float(gain))), Table.of(np.full(size, float(bias)))
