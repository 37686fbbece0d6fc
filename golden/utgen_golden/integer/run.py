"""A batch of sequences on its way through one stack of the integer model.

In the parallel form every position does every operation at every step, and a halted one only keeps its
results from changing. In the cached form a halted position does its tail and no more, as the hardware does.
Arrays are [sequences, positions, elements], over the positions that are being advanced.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden import numbers
from utgen_golden.model.options import Options
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Factor, Integers, Mask
from utgen_golden.operations import Index, IntegerStack, Keys, Operation, Role, Scalar


@dataclass(frozen=True, eq=False)
class Record:
    """One operation's results, with a row for each position that did it."""

    operation: Operation
    step: int  # from 1; 0 outside the loop
    sequences: Integers  # each row's place among the inputs
    positions: Integers
    values: Integers
    saturated: Integers  # how many elements of each row


Observer = Callable[[Record], object]


class Run:
    """`sequences` numbers the batch for `observe`. `cross` is the run that holds the source's K and V."""

    def __init__(
        self,
        stack: IntegerStack,
        options: Options,
        settings: Settings,
        sequences: Sequence[int],
        capacity: int,
        observe: Observer | None,
        cross: "Run | None" = None,
    ) -> None:
        self.options, self.settings, self.observe, self.cross = options, settings, observe, cross
        self.stack = stack
        self.sequences, self.capacity = np.asarray(sequences), capacity
        self.causal = self.stack.name == "decoder"
        self.step_limit = settings.steps_allowed(options.of(self.stack.name).max_steps)
        self.tensors: dict[str, Integers] = {}
        self.history: dict[tuple[str, int], np.typing.NDArray[np.int16]] = {}  # by tensor and slot
        self.positions = np.arange(0)
        self.step = 0

    def begin(self, ids: Integers, start: int = 0, live: Mask | None = None) -> None:
        """Embed the next positions, in the sequences that are `live`."""
        self.ids = ids
        self.positions = start + np.arange(ids.shape[1])
        self.live = np.ones(ids.shape, bool) if live is None else np.broadcast_to(live[:, None], ids.shape)
        self.running = self.live.copy()
        self.steps, self.total, self.gate = np.zeros((3, *ids.shape), np.int64)
        self.apply_all(self.stack.embed, self.live)

    def parallel_steps(self, depths: ArrayLike | None = None) -> None:
        held = {self.stack.mixed} | (set() if self.stack.evolves else {self.stack.state})
        for _ in self._steps(first=1):
            running = self._count_step()
            for operation in self.stack.step:
                self.apply(operation, running if operation.target in held else self.live)
                self._halt_after(operation, running, depths)
        self.step = 0

    def cached_steps(self, depths: ArrayLike | None = None) -> None:
        """Step until every position has halted. The decoder leaves its tail to `finish_tail`."""
        tail = () if self.causal else self.stack.tail
        for _ in self._steps(first=1):
            running = self._count_step()
            either = running | self._in_tail(self.live)
            for operation in self.stack.step:
                self.apply(operation, either if operation in tail else running)
                self._halt_after(operation, running, depths)
            if not self.running.any():
                break
        self.step = 0

    def finish_tail(self, live: Mask) -> None:
        """Leave what later positions will read at the steps that this one did not take."""
        wanted = self.live & live[:, None]
        for _ in self._steps(first=2):
            working = self._in_tail(wanted)
            self.apply_all(self.stack.tail, working)
            settled = wanted & (self.steps < self.step) & ~working
            for operation in self.stack.tail if settled.any() else ():
                if operation.is_cached:
                    rows = np.flatnonzero(settled.any(axis=1))
                    values = self.tensors[operation.target][rows]
                    self._keep(operation, rows, settled[rows], values, np.zeros(values.shape, bool))
        self.step = 0

    def apply_all(self, operations: Sequence[Operation], active: Mask) -> None:
        for operation in operations:
            self.apply(operation, active)

    def apply(self, operation: Operation, active: Mask) -> None:
        """Do one operation at the positions that are `active`."""
        rows = np.flatnonzero(active.any(axis=1))
        if not len(rows):
            return
        # Attention finds its scalars for each head, and everything else for the whole vector.
        shape = (len(rows), len(self.positions), operation.heads if operation.keys else 1, -1)
        x = self._source(operation, rows).reshape(shape)
        visible = self._visible(operation)
        offset, factor = self._scalar(operation, x, rows, visible)
        if operation.is_product:
            wide = self._multiply(operation, x, rows) << numbers.PRODUCT_GUARD
        else:
            wide = x - offset << numbers.PASS_GUARD
        values, saturated = operation.finish(wide, factor, self._addend(operation, rows))
        if visible is not None:
            values, saturated = values * visible, saturated & visible
        self._keep(operation, rows, active[rows], values.reshape(*shape[:2], -1), saturated)

    def _steps(self, first: int) -> Iterator[int]:
        for step in range(first, self.step_limit + 1):
            self.step = step
            yield step

    def _count_step(self) -> Mask:
        self.steps += self.running
        return self.running

    def _in_tail(self, wanted: Mask) -> Mask:
        halted = self.steps == self.step - 1 if self.stack.tail_settles else self.steps < self.step
        return np.asarray(wanted & halted)

    def _halt_after(self, operation: Operation, running: Mask, depths: ArrayLike | None) -> None:
        if operation.role != Role.HALTING or self.options.halting is None or not running.any():
            return
        threshold = self.settings.halting_threshold(self.options)
        must_stop = np.asarray(self.step == self.step_limit and self.options.halting.remainder_at_cap)
        if depths is not None:
            threshold, must_stop = np.iinfo(np.int64).max, must_stop | (np.asarray(depths) == self.step)
        p = numbers.sigmoid(self.tensors[operation.target][..., 0])
        stop, self.gate = numbers.halt(p, self.total, threshold, must_stop=must_stop)
        self.total = self.total + self.gate * running
        self.running = running & ~stop

    def _source(self, operation: Operation, rows: Integers) -> Integers:
        if operation.source is None:
            return np.zeros((len(rows), len(self.positions), operation.size), np.int64)
        if not operation.tap:
            return self.tensors[operation.source][rows]
        wanted = self.positions + operation.tap
        inside = (wanted >= 0) & (wanted <= self.positions[-1])
        history = self.history[operation.source, self._slot]
        return history[rows[:, None], wanted * inside].astype(np.int64) * inside[:, None]

    def _visible(self, operation: Operation) -> Mask | None:
        """The causal mask, where the positions being advanced need one."""
        if operation.keys != Keys.PREFIX or operation.size or len(self.positions) == 1:
            return None
        return np.asarray(np.arange(self.positions[-1] + 1) <= self.positions[:, None, None])

    def _scalar(
        self, operation: Operation, x: Integers, rows: Integers, visible: Mask | None
    ) -> tuple[Integers | int, Factor]:
        match operation.scalar:
            case Scalar.ONE:
                return 0, numbers.ONE
            case Scalar.NORM | Scalar.ROOT:
                return numbers.Moments(x.shape[-1], self.options.norm == "layer")(x, operation.epsilon)
            case Scalar.GATE:
                return 0, numbers.gate_factor(self.gate[rows, :, None, None])
            case Scalar.RECIPROCAL:
                return 0, numbers.reciprocal(np.maximum(x.sum(axis=-1, keepdims=True), 1))
            case Scalar.MAXIMUM:
                seen = x if visible is None else np.where(visible, x, x.min())
                return seen.max(axis=-1, keepdims=True), numbers.ONE
            case Scalar.TEMPERATURE:
                factor = numbers.temperature_factor(self.settings.inverse_temperature)
                return x.max(axis=-1, keepdims=True), factor

    def _multiply(self, operation: Operation, x: Integers, rows: Integers) -> Integers:
        if operation.cache is None:
            flat = x.reshape(-1, x.shape[-1]).astype(np.float64)
            return (flat @ operation.matrix).astype(np.int64).reshape(*x.shape[:-1], -1)
        owner = self.cross if self.cross and operation.keys == Keys.SOURCE else self
        cache = owner.history[operation.cache, owner._slot][rows, : owner.positions[-1] + 1]
        cache = cache.reshape(*cache.shape[:2], operation.heads, -1)  # [sequences, keys, heads, features]
        axes = (0, 2, 3, 1) if operation.role == Role.SCORES else (0, 2, 1, 3)
        product = x.swapaxes(1, 2).astype(np.float64) @ cache.transpose(axes).astype(np.float64)
        return product.swapaxes(1, 2).astype(np.int64)

    def _addend(self, operation: Operation, rows: Integers) -> Integers | int:
        addend: Integers | int = 0
        if operation.bias is not None:
            index: dict[Index, Integers | int]
            index = {Index.TOKEN: self.ids[rows], Index.POSITION: self.positions, Index.STEP: self.step - 1}
            addend = operation.bias[index.get(operation.bias_index, 0)][..., None, :]
        if operation.residual is not None:
            addend = addend + self.tensors[operation.residual][rows, :, None]
        return addend

    def _keep(
        self, operation: Operation, rows: Integers, active: Mask, values: Integers, saturated: Mask
    ) -> None:
        target, shape = operation.target, (len(self.sequences), *values.shape[1:])
        if target not in self.tensors or self.tensors[target].shape != shape:
            self.tensors[target] = np.zeros(shape, np.int64)
        if not active.all():
            values = np.where(active[..., None], values, self.tensors[target][rows])
        self.tensors[target][rows] = values
        if operation.is_cached or target in self.stack.shared:
            if (target, self._slot) not in self.history:
                self.history[target, self._slot] = np.zeros((shape[0], self.capacity, shape[2]), np.int16)
            self.history[target, self._slot][rows[:, None], self.positions] = values
        if self.observe is not None:
            row, column = np.nonzero(active)
            counts = saturated.reshape(*active.shape, -1).sum(axis=-1)
            where = self.sequences[rows[row]], self.positions[column]
            self.observe(Record(operation, self.step, *where, values[active], counts[active]))

    @property
    def _slot(self) -> int:
        """The decoder keeps every step's shared tensors. The encoder's positions step together."""
        return self.step if self.causal else 0
