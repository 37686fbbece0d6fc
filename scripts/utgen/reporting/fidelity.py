"""How far each tensor of the integer model lies from the float model's, and where it saturates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from utgen_golden.integer.model import IntegerModel
from utgen_golden.integer.machine import Record
from utgen_golden.model.reply import Reply
from utgen_golden.model.weights import Array
from utgen_golden.reference.model import Model


@dataclass
class Tally:
    """Sums over one tensor at one step."""

    squared_error: float = 0
    squared_value: float = 0
    saturated: int = 0
    elements: int = 0

    @property
    def error(self) -> float | None:
        """Root mean square, as a share of the tensor's own; None if the float model has no such tensor."""
        return (self.squared_error / self.squared_value) ** 0.5 if self.squared_value else None


class Fidelity:
    """`tallies` is by tensor, in the order of the equations, then by step (0 is outside the loop)."""

    def __init__(self, model: Model, integer: IntegerModel) -> None:
        self.model, self.integer = model, integer
        self.tallies: dict[str, dict[int, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.positions = self.same_depths = 0

    def count_saturation(self, record: Record) -> None:
        """An observer for decoding, which does just the operations that the core does."""
        tally = self.tallies[record.operation.name][record.step]
        tally.saturated += int(record.saturated.sum())
        tally.elements += record.values.size

    def compare(self, ids: Sequence[int], reply: Reply) -> None:
        """Give both models the tokens and depths of the float `reply`, so that only rounding differs."""
        arguments = teacher_forced(self.model, ids, reply)
        floats: dict[tuple[str, int], Array] = {}
        self.model.forward(*arguments, observe=lambda name, step, value: floats.update({(name, step): value}))
        depths = {"encoder": reply.encoder_steps, "decoder": reply.prompt_steps + reply.steps}
        self.integer.forward(*arguments, observe=partial(self._add_error, floats, depths), depths=depths)

        free = self.integer.forward(*arguments)
        same = np.equal([*free.encoder_steps, *free.decoder_steps], depths["encoder"] + depths["decoder"])
        self.positions += len(same)
        self.same_depths += int(same.sum())

    def _add_error(
        self, floats: dict[tuple[str, int], Array], depths: dict[str, list[int]], record: Record
    ) -> None:
        operation, step = record.operation, record.step
        # The float model shows the cross-attention's K and V at each step; in integers they come before any.
        twin = floats.get((operation.name, max(step, 1) if operation.is_cached else step))
        if twin is None or operation.unit is None:
            return
        used = np.ones(len(record.positions), bool)
        if step and not operation.is_cached:
            used = np.asarray(depths[operation.name.partition(".")[0]])[record.positions] >= step
        wanted = twin[record.positions[used]]
        if len(wanted):
            tally = self.tallies[operation.name][step]
            tally.squared_error += float(np.square(operation.real(record.values[used], step) - wanted).sum())
            tally.squared_value += float(np.square(wanted).sum())

    @property
    def saturations(self) -> dict[str, int]:
        """The tensors that saturated, most often first."""
        counts = {name: sum(t.saturated for t in steps.values()) for name, steps in self.tallies.items()}
        return {name: counts[name] for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]}

    @property
    def worst(self) -> tuple[float, str, int]:
        """The largest error, its tensor and its step."""
        return max(
            (tally.error or 0, name, step)
            for name, steps in self.tallies.items()
            for step, tally in steps.items()
        )


def teacher_forced(model: Model, ids: Sequence[int], reply: Reply) -> tuple[Sequence[int], list[int]]:
    """The arguments with which `forward` goes through the positions that gave `reply`."""
    source, prompt = (ids, ()) if model.encoder else ((), ids)
    return source, model.decoder_input([*prompt, *reply.tokens[:-1]])
