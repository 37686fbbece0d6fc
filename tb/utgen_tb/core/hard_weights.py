"""Weights of a model's own shape that take its core where a trained model seldom goes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.model import IntegerModel
from utgen_golden.numbers import ACTIVATION_BITS, WEIGHT_BITS, Integers
from utgen_golden.operations import IntegerStack, Operation, Role


def scrambled(model: IntegerModel, seed: int) -> IntegerModel:
    """Every number at random, from its whole range. The greater `seed` % 4, the more results saturate."""
    generator, wildness = np.random.default_rng(seed), seed % 4
    epsilon = int(generator.integers(1 << numbers.EPSILON_BITS)) >> 8 * (seed % 3)

    def like(table: Integers | None, bits: int) -> Integers | None:
        if table is None:
            return None
        limit = 1 << bits - 1
        extremes = generator.choice([-limit, limit - 1, -1, 0], table.shape)
        anything = generator.integers(-limit, limit, table.shape)
        return np.where(generator.random(table.shape) < 0.1 * wildness, extremes, anything)

    def scramble(operation: Operation) -> Operation:
        if operation.role == Role.EXPONENTIAL:  # Its format is fixed.
            return operation
        reach = wildness if generator.random() < 0.9 else 12 * wildness
        bits = operation.bits - generator.choice([0, 2, 4, 6] if wildness else [6])
        return replace(
            operation,
            weight=like(operation.weight, WEIGHT_BITS),
            scale=like(operation.scale, ACTIVATION_BITS),
            bias=like(operation.bias, bits),
            shift=int(np.clip(operation.shift + 1 + generator.integers(-reach, reach + 1), -64, 63)),
            epsilon=epsilon,
        )

    return _changed(model, scramble)


def faint(model: IntegerModel, halvings: int) -> IntegerModel:
    """Every result that much smaller, and no epsilon, so that the norms meet the least of variances."""

    def fade(operation: Operation) -> Operation:
        if operation.role == Role.EXPONENTIAL:
            return operation
        bias = None if operation.bias is None else operation.bias >> halvings
        return replace(operation, bias=bias, shift=min(operation.shift + halvings, 63), epsilon=0)

    return _changed(model, fade)


def with_logits(model: IntegerModel, logits: Integers) -> IntegerModel:
    """The same logits for every token."""
    return _changed(model, _constant(Role.LOGITS, logits))


def with_even_halting(model: IntegerModel) -> tuple[IntegerModel, int]:
    """The same halting probability at every step, too small for a total of 1, and that probability."""
    logit = np.array(round(-np.log2(model.options.decoder.max_steps + 1) * 2**numbers.LOGIT_FRACTION))
    return _changed(model, _constant(Role.HALTING, logit)), int(numbers.sigmoid(logit))


def _constant(role: Role, values: Integers) -> Callable[[Operation], Operation]:
    def change(operation: Operation) -> Operation:
        if operation.role != role or operation.weight is None or operation.bias is None:
            return operation
        return replace(operation, weight=0 * operation.weight, bias=0 * operation.bias + values)

    return change


def _changed(model: IntegerModel, change: Callable[[Operation], Operation]) -> IntegerModel:
    def of(stack: IntegerStack) -> IntegerStack:
        embed, step, output = (tuple(map(change, part)) for part in (stack.embed, stack.step, stack.output))
        return replace(stack, embed=embed, step=step, output=output)

    encoder = of(model.encoder) if model.encoder else None
    return replace(model, encoder=encoder, bridge=tuple(map(change, model.bridge)), decoder=of(model.decoder))
