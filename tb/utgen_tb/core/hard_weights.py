"""Weights of a model's own shape that take its core where a trained model seldom goes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.fused import Decision, Feed, Fused, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Constant, Numeric, Table
from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS, Integers
from utgen_golden.numbers.codes import CODEBOOKS


def scrambled(model: IntegerModel, seed: int) -> IntegerModel:
    """Every number at random, from its whole range. The greater `seed` % 4, the more results saturate."""
    generator = np.random.default_rng(seed)
    wildness = seed % 4
    epsilon = int(generator.integers(1 << numbers.EPSILON_BITS)) >> 8 * (seed % 3)
    drawn: dict[Constant, Constant] = {}  # What operations share, they go on sharing.

    def like(constant: Constant, bits: int) -> Constant:
        limit = 1 << bits - 1
        shape = constant.shape
        extremes = generator.choice([-limit, limit - 1, -1, 0], shape)
        anything = generator.integers(-limit, limit, shape)
        mixed = np.where(generator.random(shape) < 0.1 * wildness, extremes, anything)
        return drawn.setdefault(constant, Constant.of(mixed.astype(constant().dtype)))

    def table(old: Table | None, bits: int) -> Table | None:
        return old and replace(old, rows=like(old.rows, bits))

    def scramble(operation: Fused) -> Fused:
        reach = wildness if generator.random() < 0.9 else 12 * wildness
        bits = operation.result.kind.bits(model.formats) - generator.choice([0, 2, 4, 6] if wildness else [6])
        shift = operation.rounding.shift + 1 + generator.integers(-reach, reach + 1)
        weight = operation.weight and like(operation.weight, WEIGHT_BITS)
        block_scales = None
        if weight and operation.block_scales:
            steps = weight() * generator.random((weight.shape[0], 1))
            weight, block_scales = map(Constant.of, CODEBOOKS[model.formats.weight_bits].encode(steps))
        return replace(
            operation,
            weight=weight,
            block_scales=block_scales,
            gains=table(operation.gains, OPERAND_BITS),
            bias=table(operation.bias, bits),
            rounding=replace(operation.rounding, shift=int(np.clip(shift, -64, 63)), epsilon=epsilon),
        )

    return changed(model, scramble)


def faint(model: IntegerModel, halvings: int, epsilon: int) -> IntegerModel:
    """Every result that much smaller, so that the norms meet the least of variances."""
    smaller = cache(lambda constant: constant.map(lambda rows: rows >> halvings))

    def fade(operation: Fused) -> Fused:
        shift = min(operation.rounding.shift + halvings, 63)
        rounding = replace(operation.rounding, shift=shift, epsilon=epsilon)
        bias = operation.bias and replace(operation.bias, rows=smaller(operation.bias.rows))
        return replace(operation, bias=bias, rounding=rounding)

    return changed(model, fade)


def with_logits(model: IntegerModel, logits: Integers) -> IntegerModel:
    """The same logits for every token. A head without a bias can only give zeros."""
    return _constant(model, Decision.BEST, logits)


def with_even_halting(model: IntegerModel, odds: float) -> tuple[IntegerModel, list[int]]:
    """The same `odds` of halting at every step, and the total after each step, if the model halts at all."""
    logit = np.array(round(np.log2(odds) * 2**numbers.LOGIT_FRACTION))
    halting = model.options.halting
    if halting is None:
        return model, []
    probability = numbers.sigmoid(logit)
    total = np.array(0)
    totals = []
    for _ in range(model.options.decoder.max_steps):
        total += numbers.survivor_share(probability, total) if halting.rule == "survival" else probability
        totals.append(int(total))
    return _constant(model, Decision.HALT, logit), totals


def _constant(model: IntegerModel, decision: Decision, values: Numeric) -> IntegerModel:
    silenced = {operation.weight for operation in model.program if operation.decision is decision}
    zeros = {weight: weight.map(np.zeros_like) for weight in silenced if weight is not None}

    def change(operation: Fused) -> Fused:
        if operation.weight is None or operation.weight not in zeros:
            return operation
        steered = operation.bias and operation.decision is decision
        bias = operation.bias.map(lambda rows: 0 * rows + values) if operation.bias and steered else None
        return replace(operation, weight=zeros[operation.weight], bias=bias or operation.bias)

    return changed(model, change)


def changed(model: IntegerModel, change: Callable[[Fused], Fused]) -> IntegerModel:
    @cache  # A tail shares its operations with the step.
    def rule(operation: Fused) -> list[Fused]:
        return [operation if _has_a_fixed_format(operation) else change(operation)]

    def of(side: Side[Fused]) -> Side[Fused]:
        return replace(
            side.rewritten(rule), tail=side.tail.rewritten(rule), repeat=side.repeat.rewritten(rule)
        )

    return replace(model, program=model.program.with_sides(of))


def _has_a_fixed_format(operation: Fused) -> bool:
    copies = operation.feed is Feed.VECTOR and operation.source is operation.result
    return copies or operation.function is Function.EXPONENTIAL or operation.scalar == Scalar.NARROW
