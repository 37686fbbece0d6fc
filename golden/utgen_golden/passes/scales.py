"""Chooses the scale of each value of a fused program, which is what a 1 stands for, and any zero point."""

from functools import cache

import numpy as np

from utgen_golden import numbers
from utgen_golden.ir.fused import Feed, Fused, Scalar
from utgen_golden.ir.operations import Function, Operation
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Index, Kind, Numeric, Table, Value
from utgen_golden.model.sources import FRAME_UNIT
from utgen_golden.numbers import Formats
from utgen_golden.passes.calibration import Ranges
from utgen_golden.passes.fold import share_heads
from utgen_golden.passes.scale_groups import scale_groups

Scale = Numeric | float  # for each element, or for all

LOGIT_SCALE = float(np.log(2)) / (1 << numbers.LOGIT_FRACTION)
LARGEST_WEIGHT = (1 << numbers.WEIGHT_BITS - 1) - 1
LARGEST_SHIFT = 40  # past this, every sum is shifted to nothing

HEADROOM = {"static": 4.0, "dynamic": 2.0}  # over the samples' range, and over a bound
CACHE_HEADROOM = 1.1  # 8 bits can afford no more
CONTEXT_FRACTION = {"static": 7, "dynamic": 8}  # bits that the mean of the Vs has below V's own
_SHARING_LOSS, _FINEST_GROUP = 16, 1 << 16  # ratios of the stream's range to a scale group's
_FIXED = {
    Kind.LOGIT: LOGIT_SCALE,
    Kind.PROBABILITY: 1 / numbers.CERTAIN,
    Kind.GATE: 1 / numbers.UNIT_SCALE,
}


def keeps_scale(operation: Fused) -> bool:
    """Its gains lie within 1 and are used as they are, so that a table of them can serve every layer."""
    by_position = operation.gains is not None and operation.gains.index is Index.POSITION
    return by_position or operation.scalar == Scalar.STEP_WEIGHT


class Scales:
    """`unfused` is the program that `ranges` were found on. It still has the values that fusing dropped."""

    def __init__(
        self, program: Program[Fused], unfused: Program[Operation], ranges: Ranges, formats: Formats
    ) -> None:
        self.program = program
        self.ranges = ranges
        self.formats = formats
        self.fineness = HEADROOM[formats.name] / ((1 << formats.activation_bits - 1) - 1)
        self.of = cache(self._choose)
        self.known: dict[Value, Scale] = {}
        for side, fused in zip(unfused.sides, program.sides, strict=True):
            self.known |= self._of_stream(side, fused)

    def _of_stream(self, side: Side[Operation], fused: Side[Fused]) -> dict[Value, Scale]:
        """A side's stream has one scale, but for a scale group that would lose too many bits by that."""
        kinds = (Kind.STREAM,) if self.formats.dynamic else (Kind.STREAM, Kind.NORMED)
        reaches = {
            operation.result: self.reach(operation.result)
            for operation in side
            if operation.result.kind in kinds
        }
        for operation in fused:
            if operation.result in reaches:
                reaches[operation.result] = max(reaches[operation.result], self._table_reach(operation))
        widest = max(reaches.values())
        scales: dict[Value, Scale] = {}
        for group in scale_groups(side):
            reach = max(reaches.get(value, 0) for value in group)
            reach = max(reach, widest / _FINEST_GROUP) if 0 < reach < widest / _SHARING_LOSS else widest
            scale = max(self.fineness * reach, self._finest(self.program.width))
            scales |= {value: scale for value in group if value.kind in (*kinds, Kind.ADDEND)}
        return scales

    def as_operand(self, value: Value) -> Scale:
        """When it has dropped all the bits that it can. Dropping fewer only adds to its reader's shift."""
        return self.of(value) * (1 if value.kind is Kind.GATE else 1 << self.formats.spare_bits)

    def reach(self, value: Value) -> float:
        return float(np.abs(self.ranges[value]).max())

    def _choose(self, value: Value) -> Scale:
        if value in self.known or value.kind in _FIXED:
            return self.known.get(value) or _FIXED[value.kind]
        operation, readers = self.program.makers[value], self.program.readers[value]
        for reader in readers:
            if reader.residual is value:
                return self.of(reader.result)
            if reader.feed is Feed.KEYS and reader.source is value:
                return 2.0 ** -self.query_fraction(reader) / self._to_scores(reader)
        if operation.is_cached:
            return self._of_cache(operation)
        if operation.feed is Feed.FRAME:  # It is not shifted down again, so it fills an activation.
            return 1 / (FRAME_UNIT << numbers.VECTOR_GUARD)
        if operation.source and (keeps_scale(operation) or operation.scalar == Scalar.NARROW):
            return self.of(operation.source)
        if operation.cache is not None:
            of_values = np.broadcast_to(self.of(operation.cache), operation.cache.size)
            return share_heads(of_values, operation.cache, value) / (1 << CONTEXT_FRACTION[self.formats.name])
        if operation.multiplier is not None:
            return self._of_two_vectors(operation) * 2.0 ** self.two_vectors_shift(operation)
        scale = self.fineness * max(self.reach(value), self._floor(operation), self._table_reach(operation))
        if any(reader.function is Function.GATE for reader in readers):  # Only a shift precedes the table.
            step = numbers.GATES[self.program.options.gate].step
            return float(step * 2.0 ** max(np.ceil(np.log2(scale / step)), -LARGEST_SHIFT))
        return max(scale, self._finest(value.head_size)) if self._is_normalized(value) else scale

    def _of_cache(self, operation: Fused) -> Scale:
        """A dynamic one is relative to each head's own. A static one is centred, element by element."""
        if self.formats.dynamic:
            assert operation.source is not None
            return self.of(operation.source) * (1 << numbers.PEAK_SHIFT) / LARGEST_WEIGHT
        least, greatest = self.ranges[operation.result]
        reach = (greatest - least) / 2 * CACHE_HEADROOM
        floor = max(reach.max() / 4, self._least_range(operation))
        return np.maximum(np.maximum(reach, floor), np.abs(self._off_centre(operation)) / 16) / LARGEST_WEIGHT

    def zero_point(self, value: Value) -> Numeric | None:
        """What a 0 stands for in a static K or V, and so in a context."""
        operation = self.program.makers.get(value)
        if operation is None or self.formats.dynamic:
            return None
        if operation.is_cached:  # A centre that leaves a whole number as the bias adds no error.
            assert operation.bias is not None
            scale = self.of(value)
            return operation.bias.rows()[0] - np.round(self._off_centre(operation) / scale) * scale
        if operation.feed is Feed.VALUES and operation.cache is not None:
            centre = self.zero_point(operation.cache)
            return None if centre is None else share_heads(centre, operation.cache, value)
        return None

    def _off_centre(self, operation: Fused) -> Numeric:
        assert operation.bias is not None
        return operation.bias.rows()[0] - self.ranges[operation.result].sum(axis=0) / 2

    def query_fraction(self, scores: Fused) -> int:
        """Q's scale leaves only a shift between its products with K and the scores: this one."""
        assert scores.source is not None
        least = self._least_range(self.program.makers[scores.source])
        reach = np.maximum(np.abs(self.ranges[scores.source]).max(axis=0), least)
        return min(
            int(np.floor(-np.log2(self.fineness * (reach * self._to_scores(scores)).max()))), LARGEST_SHIFT
        )

    def _to_scores(self, scores: Fused) -> Numeric:
        assert scores.source is not None and scores.cache is not None
        key = share_heads(
            np.broadcast_to(self.of(scores.cache), scores.cache.size), scores.cache, scores.source
        )
        dropped = numbers.UNIT_SCALE << self.formats.spare_bits if self.formats.dynamic else 1
        return key * scores.score_scale / LOGIT_SCALE * dropped

    def two_vectors_shift(self, operation: Fused) -> int:
        wanted = self.fineness * self.reach(operation.result) / self._of_two_vectors(operation)
        room = self.formats.narrow_bits - self.formats.activation_bits
        return min(int(np.ceil(np.log2(max(wanted, 2.0**-room)))), LARGEST_SHIFT)

    def _of_two_vectors(self, operation: Fused) -> float:
        assert operation.source is not None and operation.multiplier is not None
        return float(self.of(operation.source) * self.as_operand(operation.multiplier) * numbers.UNIT_SCALE)

    def _floor(self, operation: Fused) -> float:
        """Over the operation and those whose results it adds to, for they all have one scale."""
        floor = max(self._least_range(operation), _largest(operation.bias) if operation.feed else 0)
        earlier = self.program.makers.get(operation.residual) if operation.residual else None
        return floor if earlier is None else max(floor, self._floor(earlier))

    def _least_range(self, operation: Fused) -> float:
        """For when the samples leave a result near zero, as a dead ReLU does."""
        gains = operation.weight or (operation.gains.rows if operation.gains else None)
        if gains is None or operation.source is None:
            return 1e-12
        if operation.scalar in (Scalar.NORM, Scalar.ROOT):
            small: Scale = 1 / 16
        else:  # With dynamic numbers, this much keeps the shift from falling below zero.
            small = self.of(operation.source) * (1 << 23 if self.formats.dynamic else 32)
        return max(float(np.abs(gains() * small).max()), 1e-12)

    def _table_reach(self, operation: Fused) -> float:
        """An embedding has room for every token at every position, whatever the samples held."""
        if operation.bias is None or operation.bias.index is not Index.TOKEN:
            return 0
        position = self.program.makers[operation.residual].bias if operation.residual else None
        return _largest(operation.bias) + _largest(position)

    def _is_normalized(self, value: Value) -> bool:
        return any(
            reader.scalar in (Scalar.NORM, Scalar.ROOT)
            or (reader.scalar == Scalar.NARROW and self._is_normalized(reader.result))
            for reader in self.program.readers[value]
            if reader.measured is value
        )

    def _finest(self, width: int) -> float:
        """The smallest scale of a norm's input in which epsilon still fits its field."""
        return float(np.sqrt(width * self.program.options.norm_epsilon / (1 << numbers.EPSILON_BITS - 1)))


def _largest(table: Table | None) -> float:
    return 0 if table is None else float(np.abs(table.rows()).max())
