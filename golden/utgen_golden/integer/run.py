"""A batch of sequences on its way through one side of the integer model.

In the parallel form every position does every operation at every step, and a halted one only keeps its
results from changing. In the cached form a halted position does its tail and no more, as the hardware does.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from utgen_golden import numbers
from utgen_golden.integer.machine import Job, Machine
from utgen_golden.ir.fused import Decision, Fused
from utgen_golden.ir.program import Side
from utgen_golden.ir.values import Value
from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.numbers import Integers, Mask


class Run(Machine):
    def __init__(self, job: Job, side: Side[Fused], capacity: int, cross: "Run | None" = None) -> None:
        super().__init__(job, side, capacity, cross)
        self.step_limit = job.settings.steps_allowed(side.max_steps)
        self._last_reads = _last_reads(side)

    @classmethod
    def begun_on(cls, job: Job, side: Side[Fused], sources: Integers) -> "Run":
        """Of the encoder. Each position of speech has the id with which its request begins."""
        ids = sources
        frames: Integers = np.arange(0)
        if speech := job.program.options.speech:
            frames = numbers.to_integers(sources[:, 1:]).reshape(
                len(ids), -1, FRAMES_A_POSITION, speech.bands
            )
            ids = sources[:, :1].astype(np.int64).repeat(frames.shape[1], axis=1)
        run = cls(job, side, ids.shape[1])
        run.frames = frames
        run.begin(ids)
        return run

    def begin(self, ids: Integers, start: int = 0, live: Mask | None = None) -> None:
        """Embed the next positions, in the sequences that are `live`."""
        self.ids = ids
        self.positions = start + np.arange(ids.shape[1])
        self.live = np.ones(ids.shape, bool) if live is None else np.broadcast_to(live[:, None], ids.shape)
        self.running = self.live.copy()
        self.steps, self.total, self.step_weight = np.zeros((3, *ids.shape), np.int64)
        self.apply_all(self.side.before)

    def parallel_steps(
        self, depths: ArrayLike | None = None, after_each: Callable[[], None] | None = None
    ) -> None:
        reused = self.side.reused
        held = {*self.side.held, *reused}
        for _ in self._steps(first=1):
            running = self._count_step()
            if reused:
                self.apply_all(self.side.repeat, self.live & ~running)
            for operation in self.side.step:
                self.apply(operation, running if operation.target in held else self.live)
                self._halt_after(operation, running, depths)
            if after_each:
                after_each()
        self.apply_all(self.side.after)

    def cached_steps(self, depths: ArrayLike | None = None) -> None:
        """Step until every position has halted. The decoder leaves its tail to `finish_tail`."""
        tail = set() if self.side.causal else set(self.side.tail)
        for _ in self._steps(first=1):
            running = self._count_step()
            either = running | self._in_tail(self.live)
            for operation in self.side.step:
                self.apply(operation, either if operation in tail else running)
                self._halt_after(operation, running, depths)
            if not self.running.any():
                break
        self.step = 0
        self.apply_all(self.side.after)

    def finish_tail(self, live: Mask) -> None:
        """Leave what later positions will read at the steps that this one did not take."""
        wanted = self.live & live[:, None]
        for _ in self._steps(first=2):
            working = self._in_tail(wanted)
            self.apply_all(self.side.tail, working)
            self.apply_all(self.side.repeat, wanted & (self.steps < self.step) & ~working)

    def apply_all(self, operations: Iterable[Fused], active: Mask | None = None) -> None:
        for operation in operations if active is None or active.any() else ():
            self.apply(operation, self.live if active is None else active)

    def apply(self, operation: Fused, active: Mask) -> None:
        super().apply(operation, active)
        for value in self._last_reads.get(operation, ()):
            self.tensors.pop(value, None)

    def _steps(self, first: int) -> Iterator[int]:
        for step in range(first, self.step_limit + 1):
            self.step = step
            yield step
        self.step = 0

    def _count_step(self) -> Mask:
        self.steps += self.running
        return self.running

    def _in_tail(self, wanted: Mask) -> Mask:
        halted = self.steps == self.step - 1 if self.side.repeat else self.steps < self.step
        return np.asarray(wanted & halted & bool(self.side.tail))

    def _halt_after(self, operation: Fused, running: Mask, depths: ArrayLike | None) -> None:
        options = self.job.program.options
        if operation.decision is not Decision.HALT or options.halting is None or not running.any():
            return
        threshold = self.job.settings.halting_threshold(options)
        must_stop = np.asarray(self.step == self.step_limit and options.halting.remainder_at_cap)
        if depths is not None:
            threshold = np.iinfo(np.int64).max
            must_stop = must_stop | (np.asarray(depths) == self.step)
        p = numbers.sigmoid(self.tensors[operation.target][..., 0, 0])
        p = numbers.survivor_share(p, self.total) if options.halting.rule == "survival" else p
        stop, self.step_weight = numbers.halt(p, self.total, threshold, must_stop=must_stop)
        self.total = self.total + self.step_weight * running
        self.running = running & ~stop


def _last_reads(side: Side[Fused]) -> dict[Fused, list[Value]]:
    """What can be forgotten after each operation, so that memory does not grow with the layers."""
    found: dict[Fused, list[Value]] = {}
    for block in (block for region in side.regions.values() for block in region.blocks if block.is_layer):
        *inner, _ = block.operations  # The last result leaves the layer.
        made = {operation.result for operation in inner} - {
            value for copy in side.repeat for value in copy.inputs
        }
        for operation in reversed(block.operations):
            found[operation] = [value for value in operation.inputs if value in made]
            made -= set(found[operation])
    return found
