"""Turns a fused program's constants into integers, and gives each operation its shift."""

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from utgen_golden import numbers
from utgen_golden.ir.fused import Feed, Fused, Rounding, Scalar
from utgen_golden.ir.operations import Function
from utgen_golden.ir.program import Program
from utgen_golden.ir.values import Constant, Index, Kind, Numeric, Table
from utgen_golden.model.weights import row_blocks
from utgen_golden.numbers import SCALE_FRACTION, VECTOR_GUARD, Integers, Moments, to_integers
from utgen_golden.numbers.codes import BLOCK, CODEBOOKS, Bytes, Codebook
from utgen_golden.passes.compensation import Correlations, round_with_feedback
from utgen_golden.passes.scales import (
    CONTEXT_FRACTION,
    LARGEST_SHIFT,
    LARGEST_WEIGHT,
    Scale,
    Scales,
    keeps_scale,
)
from utgen_golden.support.errors import InputError
from utgen_golden.support.large import Store
from utgen_golden.support.progress import track

# K and V have no bits to spare, so what is rounded on the way to them is kept this much finer.
_CACHE_FRACTION = 3
_FINEST_SCALE = 2.0**-100
_ROWS_AT_ONCE = 4096  # of a matrix that is rounded a column at a time


def round_constants(
    program: Program[Fused], scales: Scales, correlations: Correlations | None = None
) -> Program[Fused]:
    """With `correlations`, the errors of a matrix's weights make up for each other."""
    rounder = _Rounder(program, scales, correlations)
    picks = [operation for operation in program if operation.feed is Feed.ROW]
    for pick in picks:
        scales.known[pick.result] = rounder.row_scale
    others = [operation for operation in program if operation not in picks]
    rounded = {operation: rounder.round(operation) for operation in track(others, "Quantizing")}
    return program.replacing(rounded | {pick: rounder.pick(pick, rounded[rounder.head]) for pick in picks})


class _Matrix(NamedTuple):
    """Before rounding: `steps * gains * 2**-exponent` takes the feed to the result's scale."""

    steps: Numeric
    gains: Numeric
    exponent: int


class _Rounder:
    def __init__(self, program: Program[Fused], scales: Scales, correlations: Correlations | None) -> None:
        self.program = program
        self.scales = scales
        self.formats = scales.formats
        self.correlations = correlations
        self.head = program.makers[program.decoder.result]
        self.centred = program.options.norm == "layer"
        self.store = Store()
        # What several operations share in floats, they share in integers.
        self.table = cache(self._table)
        self.remainder = cache(self._remainder)
        self.row_shift = max(0, VECTOR_GUARD + numbers.WEIGHT_BITS - self.formats.activation_bits)

    def round(self, operation: Fused) -> Fused:
        result = operation.result
        if (
            operation.multiplier is not None
            and operation.multiplier.kind is Kind.CACHED
            and operation.feed is Feed.VECTOR
        ):
            return replace(operation, rounding=Rounding(shift=0))  # Both factors are kept whole.
        scale = self.scales.of(result)
        zero_point = self.scales.zero_point(result)
        rounded = self._scaled(operation, scale)
        if operation.bias is not None:
            rounded = replace(rounded, bias=self._bias(operation, scale, zero_point))
        rounding = replace(rounded.rounding, epsilon=self._epsilon(operation))
        if result.size and operation.scalar not in (Scalar.NARROW, Scalar.PEAK):
            rounding = replace(
                rounding, scale=np.broadcast_to(scale, result.size).copy(), zero_point=zero_point
            )
        # An inverse's exponent is added to the shift, so only then may it start below zero.
        least = -LARGEST_SHIFT if operation.scalar in (Scalar.NORM, Scalar.ROOT, Scalar.RECIPROCAL) else 0
        if rounding.shift < least:
            raise InputError(
                f"{result.label} is over {2 ** (least - rounding.shift)} times too large for its "
                f"{self.formats.activation_bits}-bit format; train with weight decay, or with a smaller "
                "embedding_scale"
            )
        return replace(rounded, rounding=rounding)

    def _scaled(self, operation: Fused, scale: Scale) -> Fused:
        """With the weights, gains and shift that take the feed to `scale`."""
        scales, formats = self.scales, self.formats
        source, gains = operation.source, operation.gains
        shift = VECTOR_GUARD
        if operation.feed is Feed.WEIGHTS:
            return self._product(operation)
        if operation.feed is Feed.FRAME:
            shift = 0
        elif operation.feed is Feed.KEYS:
            shift = formats.product_guard + scales.query_fraction(operation)
        elif operation.feed is Feed.VALUES:
            shift = formats.product_guard - CONTEXT_FRACTION[formats.name] - formats.spare_bits
        elif operation.multiplier is not None:
            shift += scales.two_vectors_shift(operation)
        elif source is not None and operation.function is Function.GATE:
            step = numbers.GATES[self.program.options.gate].step
            shift += round(math.log2(step / float(scales.of(source))))
        elif gains is not None and keeps_scale(operation):
            gains = self.table(gains, 1 / numbers.UNIT_SCALE)
        elif gains is not None and source is not None:
            exact = gains.rows() * self._feed_scale(operation) / scale
            finer = _CACHE_FRACTION if operation.scalar == Scalar.PEAK else 0
            exponent = _exponent(exact, SCALE_FRACTION - finer)
            gains = self._integers(np.ldexp(exact, exponent, out=exact), np.int16, gains.index)
            shift += exponent - SCALE_FRACTION
        return replace(operation, gains=gains, rounding=Rounding(shift))

    def _feed_scale(self, operation: Fused) -> Scale:
        """A norm does not depend on its input's scale."""
        assert operation.source is not None
        if operation.scalar in (Scalar.NORM, Scalar.ROOT):
            size = operation.source.head_size
            moments = Moments(self.program.width if operation.keeps_mean else size, self.centred)
            return moments.gain * (size / moments.width) ** 0.5 / (1 << self.formats.spare_bits)
        return (self.scales.as_operand if operation.feed.is_product else self.scales.of)(operation.source)

    def _matrix(self, operation: Fused) -> _Matrix:
        """8 bits, with a gain for each row."""
        assert operation.weight is not None
        weight = operation.weight() * self._feed_scale(operation)
        if self._takes_mean_away(operation):
            weight -= weight.mean(axis=1, keepdims=True)
        weight /= np.reshape(self.scales.of(operation.result), (-1, 1))
        row_steps = np.maximum(weight.max(axis=1), -weight.min(axis=1)) / LARGEST_WEIGHT
        exponent = _exponent(row_steps, SCALE_FRACTION - (_CACHE_FRACTION if operation.is_cached else 0))
        gains = np.maximum(np.ceil(np.ldexp(row_steps, exponent)), 1)
        weight /= np.ldexp(gains, -exponent)[:, None]  # by the gains as rounded, so those have no error
        return _Matrix(weight, gains, exponent)

    def _takes_mean_away(self, operation: Fused) -> bool:
        """Rows that sum to zero do that for a folded layer norm."""
        return operation.scalar == Scalar.ROOT and self.centred

    def _product(self, operation: Fused) -> Fused:
        steps, gains, exponent = self._matrix(operation)
        codebook = CODEBOOKS[self.formats.weight_bits] if operation.is_coded(self.formats) else None
        weights, block_scales = self._round_matrix(operation, steps, codebook)
        return replace(
            operation,
            weight=self._kept(weights),
            block_scales=self._kept(block_scales) if codebook else None,
            gains=self._integers(gains[None], np.int16),
            rounding=Rounding(exponent + self.formats.product_guard - SCALE_FRACTION),
        )

    def _round_matrix(
        self, operation: Fused, steps: Numeric, codebook: Codebook | None
    ) -> tuple[Bytes, Bytes]:
        """Its bytes, and for a codebook each block's scale."""
        assert operation.weight is not None
        feedback = self.correlations and self.correlations.feedback(operation.weight)
        weights = np.empty(steps.shape, np.int8)
        scales = np.zeros((len(steps), -(-steps.shape[1] // BLOCK)), np.int8)
        for rows in _batches(len(steps)) if feedback else row_blocks(steps):
            if feedback:
                weights[rows], scales[rows] = round_with_feedback(steps[rows], feedback, codebook)
            elif codebook:
                weights[rows], scales[rows] = codebook.encode(steps[rows])
            elif self._takes_mean_away(operation):
                weights[rows] = _round_to_zero_sum(steps[rows])
            else:
                weights[rows] = to_integers(steps[rows])
        return weights, scales

    @cached_property
    def row_scale(self) -> float:
        """The head is rounded for its product, and the scale of a row that is picked from it follows."""
        matrix = self._matrix(self.head)
        if not matrix.steps.any():  # Zeros fit any scale, and this one is too large for no reader.
            return _FINEST_SCALE
        shift = self.row_shift - matrix.exponent
        return float(2.0**shift * self.scales.of(self.head.result) / self._feed_scale(self.head))

    def pick(self, operation: Fused, head: Fused) -> Fused:
        weight = head.weight
        fraction = 0
        if operation.weight is not self.head.weight:
            weight, fraction = self.remainder(head.weight)
        is_whole = all(reader.feed is not Feed.ROW for reader in self.program.readers[operation.result])
        scale = np.full(operation.result.size, self.row_scale) if is_whole else None
        rounding = Rounding(self.row_shift + fraction, scale=scale)
        return replace(operation, weight=weight, gains=head.gains, rounding=rounding)

    def _remainder(self, rounded: Constant) -> tuple[Constant, int]:
        """What rounding took from the head, under the same gains, and its bits of fraction."""
        lost = self._matrix(self.head).steps
        lost -= rounded()
        fraction = _exponent(np.array([lost.min(), lost.max()]), numbers.WEIGHT_BITS - 1)
        np.rint(np.ldexp(lost, fraction, out=lost), out=lost)
        return self._kept(lost.clip(max=LARGEST_WEIGHT, out=lost).astype(np.int8)), fraction

    def _bias(self, operation: Fused, scale: Scale, zero_point: Numeric | None) -> Table:
        assert operation.bias is not None
        if operation.bias.index is Index.DISTANCE:
            return self.table(operation.bias, float(scale))
        added = 0 if zero_point is None else -zero_point
        if operation.source and (centre := self.scales.zero_point(operation.source)) is not None:
            if operation.weight:
                added = added + operation.weight() @ centre
            elif operation.gains:
                added = added + operation.gains.rows() * centre
        return self._table(operation.bias.map(lambda rows: rows + added), scale)

    def _table(self, table: Table, scale: Scale) -> Table:
        limit = 1 << self.formats.activation_bits - 1
        exact = table.rows() / scale
        return self._integers(exact.clip(-limit, limit - 1, out=exact), np.int32, table.index)

    def _integers(self, exact: Numeric, dtype: type[np.integer], index: Index = Index.NONE) -> Table:
        rounded = np.empty(exact.shape, dtype)
        for rows in row_blocks(exact):
            rounded[rows] = to_integers(exact[rows])
        return Table(self._kept(rounded), index)

    def _kept(self, integers: Numeric) -> Constant:
        return Constant.of(self.store.keep(integers))

    def _epsilon(self, operation: Fused) -> int:
        if operation.scalar not in (Scalar.NORM, Scalar.ROOT) or (x := operation.measured) is None:
            return 0
        return round(x.head_size * self.program.options.norm_epsilon / float(self.scales.of(x)) ** 2)


def _batches(rows: int) -> list[slice]:
    return [slice(first, first + _ROWS_AT_ONCE) for first in range(0, rows, _ROWS_AT_ONCE)]


def _exponent(multipliers: Numeric, bits: int) -> int:
    """The power of two that brings the largest multiplier just below `2**bits`."""
    largest = max(multipliers.max(), -multipliers.min())
    largest *= 1 + 1e-9  # A gain of 1 may have come out a hair below it.
    return min(bits - int(np.frexp(largest)[1]), LARGEST_SHIFT) if largest else LARGEST_SHIFT


def _round_to_zero_sum(rows: Numeric) -> Integers:
    """Round rows that sum to zero so that they still do: the largest fractions go up, the rest down."""
    floor = np.floor(rows)
    rank = np.argsort(np.argsort(floor - rows, axis=1, kind="stable"), axis=1)
    raised = floor + (rank < -floor.sum(axis=1, keepdims=True))
    return np.clip(raised, -LARGEST_WEIGHT - 1, LARGEST_WEIGHT).astype(np.int64)
