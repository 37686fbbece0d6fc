"""Rounds one product or one pass to integers: its weights, its scales, its shift and its biases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden import numbers
from utgen_golden.model.weights import Array, Norm
from utgen_golden.numbers import Integers, Moments
from utgen_golden.operations import Index, Operation, Role, Scalar
from utgen_support.errors import InputError

LARGEST_ACTIVATION = (1 << numbers.ACTIVATION_BITS - 1) - 1
LARGEST_WEIGHT = (1 << numbers.WEIGHT_BITS - 1) - 1
LARGEST_SHIFT = 40  # past this, every sum is shifted to nothing


@dataclass(frozen=True, eq=False)
class Tensor:
    """An integer tensor as an operation's input. With a `norm`, the reader is to see it normalized."""

    name: str
    unit: Array | float
    norm: Norm | None = None


@dataclass(frozen=True)
class Scaler:
    """Makes operations whose results stand for `unit` times their integers. `bias` may have many rows."""

    moments: Moments
    epsilon: float

    @property
    def finest_unit(self) -> float:
        """The smallest unit of a norm's input in which epsilon still fits its field."""
        return float(np.sqrt(self.moments.width * self.epsilon / (1 << numbers.EPSILON_BITS - 1)))

    def product(
        self, name: str, x: Tensor, weight: Array, bias: Array, unit: Array | float, **options: Any
    ) -> Operation:
        """`weight @ x + bias`, with int8 weights and a scale for each row."""
        bias = self.folded_bias(x, weight, bias)
        operation = self.table(name, bias, unit, source=x.name, **options)
        weight = self._folded_weight(x, weight) / np.reshape(unit, (-1, 1))
        row_steps = np.abs(weight).max(axis=1) / LARGEST_WEIGHT
        # K and V have no bits to spare, so what is rounded on the way to them is kept finer.
        exponent = _exponent(row_steps, numbers.SCALE_FRACTION - (3 if operation.is_cached else 0))
        scale = np.maximum(np.ceil(np.ldexp(row_steps, exponent)), 1)
        # Dividing by the scale as it was rounded leaves no error in it.
        weight = np.ldexp(weight, exponent) / scale[:, None]
        centred = x.norm is not None and self.moments.centred
        operation = replace(
            operation,
            weight=_round_to_zero_sum(weight) if centred else to_integers(weight),
            scale=to_integers(scale),
            shift=exponent + numbers.PRODUCT_GUARD - numbers.SCALE_FRACTION,
        )
        if x.norm is not None:
            operation = replace(operation, scalar=Scalar.ROOT, epsilon=self._epsilon(x))
        return checked(operation)

    def multiply(
        self, name: str, x: Tensor, gains: Array, bias: Array, unit: float, **options: Any
    ) -> Operation:
        """`gains * x + bias`, element by element."""
        gains = gains * x.unit / unit
        exponent = _exponent(gains, numbers.SCALE_FRACTION)
        scale = to_integers(np.ldexp(gains, exponent))
        shift = exponent + numbers.PASS_GUARD - numbers.SCALE_FRACTION
        return checked(self.table(name, bias, unit, source=x.name, scale=scale, shift=shift, **options))

    def normalize(self, name: str, x: Tensor, norm: Norm, unit: float, **options: Any) -> Operation:
        """A norm as a pass of its own. It does not depend on its input's unit."""
        return self.multiply(
            name,
            Tensor(x.name, self.moments.gain),
            norm.weight,
            norm.bias,
            unit,
            scalar=Scalar.NORM,
            epsilon=self._epsilon(x),
            **options,
        )

    @staticmethod
    def table(
        name: str,
        bias: Array,
        unit: Array | float,
        *,
        target: str | None = None,
        index: Index = Index.NONE,
        role: Role = Role.PLAIN,
        **options: Any,
    ) -> Operation:
        """An operation that looks up a row of `bias`, and adds whatever `options` name."""
        bias = np.atleast_2d(bias)
        return Operation(
            name,
            target or name,
            bias.shape[1],
            role,
            bias=numbers.saturate(to_integers(np.clip(bias / unit, -1e9, 1e9)), numbers.ACTIVATION_BITS)[0],
            bias_index=index,
            unit=np.broadcast_to(unit, bias.shape[1]).copy(),
            **options,
        )

    def least_range(self, x: Tensor, weight: Array) -> float:
        """A floor for a product's range, for when the samples leave it near zero, as a dead ReLU does."""
        reach = 32 * np.asarray(x.unit) if x.norm is None else x.norm.weight / 16
        return max(float(np.abs(weight * reach).max()), 1e-12)

    @staticmethod
    def folded_bias(x: Tensor, weight: Array, bias: Array) -> Array:
        return bias if x.norm is None else bias + weight @ x.norm.bias

    def _folded_weight(self, x: Tensor, weight: Array) -> Array:
        """The weight as it applies to x's integers. Rows that sum to zero take the mean away."""
        if x.norm is None:
            return weight * x.unit
        weight = weight * x.norm.weight * self.moments.gain
        return weight - weight.mean(axis=1, keepdims=True) if self.moments.centred else weight

    def _epsilon(self, x: Tensor) -> int:
        return round(self.moments.width * self.epsilon / float(x.unit) ** 2)


def to_integers(x: ArrayLike) -> Integers:
    return np.floor(np.asarray(x) + 0.5).astype(np.int64)


def checked(operation: Operation) -> Operation:
    # An inverse root's exponent is added to the shift, so only then may it start below zero.
    least = -LARGEST_SHIFT if operation.scalar in (Scalar.NORM, Scalar.ROOT) else 0
    if operation.shift < least:
        raise InputError(
            f"{operation.name} is over {2 ** (least - operation.shift)} times too large for its 16-bit "
            "format; train with weight decay, or with a smaller embedding_scale"
        )
    return operation


def _exponent(multipliers: Array, bits: int) -> int:
    """The power of two that brings the largest multiplier just below `2**bits`."""
    return min(bits - int(np.frexp(np.abs(multipliers).max())[1]), LARGEST_SHIFT)


def _round_to_zero_sum(rows: Array) -> Integers:
    """Round rows that sum to zero so that they still do: the largest fractions go up, the rest down."""
    floor = np.floor(rows)
    rank = np.argsort(np.argsort(floor - rows, axis=1, kind="stable"), axis=1)
    raised = floor + (rank < -floor.sum(axis=1, keepdims=True))
    return np.clip(raised, -LARGEST_WEIGHT - 1, LARGEST_WEIGHT).astype(np.int64)
