"""Does one fused operation at some positions of some sequences.

Arrays are [sequences, positions, heads, elements], over the positions that are being advanced.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from utgen_golden import numbers
from utgen_golden.integer.matrices import Matrices
from utgen_golden.integer.saturation import is_harmful
from utgen_golden.integer.shaper import SHAPING, Shaper
from utgen_golden.integer.vector_stage import vector_stage
from utgen_golden.ir.fused import Feed, Fused, Scalar, shared_values
from utgen_golden.ir.program import Program, Side
from utgen_golden.ir.values import Index, Keys, Kind, Numeric, Table, Value
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Factor, Formats, Integers, Mask

_UNTEMPERED = 1 << numbers.TEMPERATURE_FRACTION


@dataclass(frozen=True, eq=False)
class Record:
    """One operation's results, with a row for each position that did it."""

    operation: Fused
    side: str
    step: int  # from 1; 0 outside the loop
    sequences: Integers  # each row's place among the inputs
    positions: Integers
    values: Integers
    saturated: Integers  # how many elements of each row


Observer = Callable[[Record], object]


@dataclass(frozen=True, eq=False)
class Job:
    """What the two sides of a batch have in common. `sequences` numbers the batch for `observe`."""

    program: Program[Fused]
    formats: Formats
    matrices: Matrices
    settings: Settings
    sequences: Integers
    observe: Observer | None
    saturations: Counter[int] = field(default_factory=Counter)  # the harmful ones so far, by sequence


class Machine:
    """`cross` holds the source's K and V. The caller sets `ids`, `positions`, `step` and `step_weight`."""

    def __init__(self, job: Job, side: Side[Fused], capacity: int, cross: "Machine | None") -> None:
        self.job = job
        self.side = side
        self.capacity = capacity
        self.cross = cross
        self.shared = shared_values(side)
        self.tensors: dict[Value, Integers] = {}
        self.dropped: dict[Value, Integers] = {}  # bits, by each narrowed value
        self.history: dict[tuple[Value, int], Numeric] = {}  # of shared values, by step
        self.scales: dict[tuple[Value, int], Numeric] = {}  # of dynamic K and V, likewise
        self.ids = np.arange(0)
        self.frames = np.arange(0)  # of speech: [sequences, positions, a position's frames, bands]
        self.positions = np.arange(0)
        self.step_weight = np.arange(0)
        self.step = 0
        self.shaper = Shaper(job.settings, job.program.options)

    def apply(self, operation: Fused, active: Mask) -> None:
        """Do one operation at the positions that are `active`."""
        rows = self._rows = np.flatnonzero(active.any(axis=1))
        if not len(rows):
            return
        if operation.is_probe:
            self.shaper.find_cutoff(operation, self._read(operation.source))
            return
        visible = self._visible(operation)
        job = self.job
        offset, factor = self._scalar(operation, visible)
        wide, exponent = self._feed(operation, offset)
        gains, dropped = self._gains(operation), None
        if operation.scalar in SHAPING:
            gains, dropped = self.shaper.shape(operation, self._read(operation.source) - offset, gains, rows)
        values, saturated, unclipped = vector_stage(
            operation,
            wide,
            Factor(factor.mantissa, factor.exponent + exponent),
            gains,
            self._addend(operation),
            job.formats,
            numbers.GATES.get(job.program.options.gate),
            dropped,
        )
        if visible is not None:
            values = values * visible
            saturated = saturated & visible
        if saturated.any():
            harmful = saturated & is_harmful(operation, unclipped, visible) & active[rows, :, None, None]
            for sequence, elements in zip(job.sequences[rows].tolist(), harmful, strict=True):
                job.saturations[sequence] += int(elements.sum())
        self._keep(operation, active[rows], values)
        if operation.scalar == Scalar.NARROW:
            self._update(self.dropped, operation.result, active[rows], np.asarray(factor.exponent))
        if job.observe is not None:
            row, column = np.nonzero(active[rows])
            where = self.side.label, self.step, job.sequences[rows[row]], self.positions[column]
            counts = saturated[row, column].sum(axis=(1, 2))
            job.observe(Record(operation, *where, values[row, column].reshape(len(row), -1), counts))

    def _read(self, value: Value | None) -> Integers:
        assert value is not None
        return self._of_rows(self.tensors[value])

    def _of_rows(self, tensor: Integers) -> Integers:
        return tensor if len(tensor) == len(self._rows) else tensor[self._rows]

    def _visible(self, operation: Fused) -> Mask | None:
        """The causal mask and the window's, where the positions being advanced need one."""
        keys = operation.result.keys
        if keys != Keys.WINDOW and (keys != Keys.PREFIX or len(self.positions) == 1):
            return None
        behind = self.positions[:, None, None] - np.arange(self.positions[-1] + 1)
        window = self.job.program.options.window if keys == Keys.WINDOW else None
        return np.asarray((behind >= 0) & (behind < (window or self.capacity)))

    def _scalar(self, operation: Fused, visible: Mask | None) -> tuple[Integers | int, Factor]:
        one, rows = numbers.ONE, self._rows
        match operation.scalar:
            case Scalar.ONE:
                return 0, one
            case Scalar.PENALTY if not self.shaper.penalises:
                return 0, one
            case Scalar.STEP_WEIGHT:
                return 0, numbers.step_weight_factor(self.step_weight[rows, :, None, None])
            case Scalar.RESTORE:
                assert operation.multiplier is not None
                dropped = self._of_rows(self.dropped[operation.multiplier])
                return 0, Factor(one.mantissa, self.job.formats.spare_bits - dropped)
        assert operation.measured is not None
        x = self._read(operation.measured)
        match operation.scalar:
            case Scalar.NORM | Scalar.ROOT:
                epsilon: Integers | int = operation.rounding.epsilon
                if operation.measured in self.dropped:
                    epsilon = epsilon >> 2 * self._of_rows(self.dropped[operation.measured])
                program = self.job.program
                moments = numbers.Moments(
                    program.width if operation.keeps_mean else x.shape[-1], program.options.norm == "layer"
                )
                return moments(x, epsilon, keeps_mean=operation.keeps_mean)
            case Scalar.RECIPROCAL:
                return 0, numbers.reciprocal(np.maximum(x.sum(axis=-1, keepdims=True), 1))
            case Scalar.MAXIMUM | Scalar.CUTOFF | Scalar.PENALTY:
                seen = x if visible is None else np.where(visible, x, x.min())
                return seen.max(axis=-1, keepdims=True), one
            case Scalar.TEMPERATURE:
                factor = numbers.temperature_factor(self.job.settings.inverse_temperature or _UNTEMPERED)
                return x.max(axis=-1, keepdims=True), factor
            case Scalar.NARROW:
                return 0, Factor(one.mantissa, numbers.exponent(x))
            case _:
                return 0, numbers.reciprocal(numbers.peak_scale(x))

    def _feed(self, operation: Fused, offset: Integers | int) -> tuple[Integers, Integers | int]:
        """The guarded sums or elements, and how much further down they must be shifted."""
        formats = self.job.formats
        result = operation.result
        shape = len(self._rows), len(self.positions), result.heads, -1
        if operation.feed is Feed.NOTHING:
            return np.zeros((*shape[:3], result.head_size), np.int64), 0
        if operation.feed is Feed.ROW and operation.weight is not None:
            row = operation.weight()[self.ids[self._rows]].astype(np.int64)
            return row.reshape(shape) << numbers.VECTOR_GUARD, 0
        if operation.feed is Feed.FRAME:
            frames = np.pad(self.frames[self._rows, :, operation.frame], ((0, 0), (1, 1), (0, 0)))
            return frames[:, self.positions + operation.tap + 1, None] << numbers.VECTOR_GUARD, 0
        if operation.feed is Feed.VECTOR:
            # A norm reads an operand, which it may have to enlarge to an activation's whole width.
            lift = formats.spare_bits if operation.scalar == Scalar.NORM else 0
            return self._moved(operation) - offset << numbers.VECTOR_GUARD + lift, 0
        x = self._read(operation.source)
        dropped = np.array(0)
        if formats.dynamic:
            dropped = numbers.exponent(x)
            x, _ = numbers.saturate(numbers.round_shift(x, dropped), numbers.OPERAND_BITS)
        sums = self._multiply(operation, x).reshape(shape)
        return sums << formats.product_guard, formats.spare_bits - dropped

    def _moved(self, operation: Fused) -> Integers:
        if operation.tap and operation.source:
            wanted = self.positions + operation.tap
            inside = (wanted >= 0) & (wanted <= self.positions[-1])
            history = self.history[operation.source, self._kept_step]
            return history[self._rows[:, None], wanted * inside].astype(np.int64) * inside[:, None, None]
        x = self._read(operation.source)
        return x[..., np.arange(x.shape[-1]) ^ 1] if operation.swapped else x

    def _multiply(self, operation: Fused, x: Integers) -> Integers:
        if operation.weight is not None:
            return self.job.matrices.multiply(operation.weight, x.reshape(-1, operation.weight.shape[1]))
        assert operation.cache is not None
        owner = self._owner(operation)
        cache = owner.history[operation.cache, owner._kept_step][self._rows, : owner.positions[-1] + 1]
        # [sequences, K/V heads, positions of all the query heads of a group, elements]
        shared = x.swapaxes(1, 2).reshape(len(x), operation.cache.heads, -1, x.shape[-1]).astype(np.float64)
        axes = (0, 2, 3, 1) if operation.feed is Feed.KEYS else (0, 2, 1, 3)
        product = shared @ cache.transpose(axes).astype(np.float64)
        return product.reshape(len(x), x.shape[2], x.shape[1], -1).swapaxes(1, 2).astype(np.int64)

    def _gains(self, operation: Fused) -> Integers | None:
        multiplier = operation.multiplier
        if multiplier is not None and multiplier.kind is Kind.CACHED:
            owner = self._owner(operation)
            scales = owner.scales[multiplier, owner._kept_step][self._rows, : owner.positions[-1] + 1, :, 0]
            return scales.swapaxes(1, 2).repeat(operation.result.heads // multiplier.heads, axis=1)[:, None]
        if multiplier is not None:
            return self._read(multiplier)
        if operation.gains is not None and operation.feed is Feed.ROW:
            return operation.gains.rows()[0, self.ids[self._rows], None, None].astype(np.int64)
        return self._look_up(operation.gains, operation)

    def _addend(self, operation: Fused) -> Integers | None:
        bias = self._look_up(operation.bias, operation)
        if operation.residual is None:
            return bias
        return self._read(operation.residual) + (0 if bias is None else bias)

    def _look_up(self, table: Table | None, operation: Fused) -> Integers | None:
        if table is None:
            return None
        rows = table.rows()
        if table.index is Index.DISTANCE:
            distances = np.arange(self.positions[-1] + 1) - self.positions[:, None]
            return rows[:, distances + rows.shape[1] // 2].swapaxes(0, 1).astype(np.int64)
        chosen: dict[Index, Integers | int] = {
            Index.TOKEN: self.ids[self._rows],
            Index.POSITION: self.positions,
            Index.STEP: self.step - 1,
        }
        rows = rows[chosen.get(table.index, 0)]
        return rows.reshape(*rows.shape[:-1], -1, operation.result.head_size).astype(np.int64)

    def _update(self, store: dict[Value, Integers], value: Value, active: Mask, found: Integers) -> None:
        """Positions that are not `active` keep what they had."""
        shape = len(self.job.sequences), *found.shape[1:]
        if active.size == shape[0] * shape[1] and active.all():
            store[value] = found
            return
        before = store.get(value)
        kept = before.copy() if before is not None and before.shape == shape else np.zeros(shape, np.int64)
        kept[self._rows] = np.where(active[..., None, None], found, kept[self._rows])
        store[value] = kept

    def _keep(self, operation: Fused, active: Mask, values: Integers) -> None:
        self._update(self.tensors, target := operation.target, active, values)
        if target in self.shared:
            self._remember(self.history, target, active, values, np.int8 if operation.is_cached else np.int32)
        if operation.scalar == Scalar.PEAK:
            self._remember(
                self.scales, target, active, numbers.peak_scale(self._read(operation.source)), np.int64
            )

    def _remember(
        self,
        store: dict[tuple[Value, int], Numeric],
        value: Value,
        active: Mask,
        found: Integers,
        dtype: type,
    ) -> None:
        if (value, self._kept_step) not in store:
            store[value, self._kept_step] = np.zeros(
                (len(self.job.sequences), self.capacity, *found.shape[2:]), dtype
            )
        row, column = np.nonzero(active)
        store[value, self._kept_step][self._rows[row], self.positions[column]] = found[row, column]

    def _owner(self, operation: Fused) -> "Machine":
        return self.cross if self.cross and operation.keys == Keys.SOURCE else self

    @property
    def _kept_step(self) -> int:
        """The decoder keeps every step's shared values. The encoder's positions step together."""
        return self.step if self.side.causal else 0
