"""How far each tensor of the integer model lies from the float model's, and where it saturates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from utgen_golden.integer.machine import Record
from utgen_golden.integer.model import IntegerModel
from utgen_golden.ir.interpreter import Depths, Interpreter
from utgen_golden.ir.values import Numeric, Value
from utgen_golden.model.reply import Reply
from utgen_golden.passes.pipeline import Pipeline
from utgen_golden.reference.model import Model

_DRIFTING = 0.05  # Rounding alone leaves a tensor within about a fifth of this.


@dataclass
class Tally:
    """Sums over one tensor at one step."""

    squared_error: float = 0
    squared_value: float = 0
    saturated: int = 0
    elements: int = 0

    @property
    def error(self) -> float | None:
        """Root mean square, as a share of the tensor's own; None if the tensor has no fixed unit."""
        return (self.squared_error / self.squared_value) ** 0.5 if self.squared_value else None


class Fidelity:
    """`tallies` is by tensor, in the order of the equations, then by step (0 is outside the loop)."""

    def __init__(self, model: Model, integer: IntegerModel) -> None:
        self.model = model
        self.integer = integer
        self.tallies: dict[str, dict[int, Tally]] = defaultdict(dict)
        self.in_order: list[tuple[str, int, Tally]] = []  # in which they were first computed
        self.positions = self.same_depths = 0
        self._interpreter = Interpreter(Pipeline(integer.formats).prepare(model))

    def count_saturation(self, record: Record) -> None:
        """An observer for decoding, which does just the operations that the core does."""
        tally = self._tally(record)
        tally.saturated += int(record.saturated.sum())
        tally.elements += record.values.size

    def compare(self, ids: Sequence[int], reply: Reply) -> None:
        """Give both models the tokens and depths of the float `reply`, so that only rounding differs."""
        arguments = teacher_forced(self.model, ids, reply)
        depths = {"encoder": reply.encoder_steps, "decoder": reply.prompt_steps + reply.steps}
        self._add_errors(*arguments, depths)

        free = self.integer.forward(*arguments)
        same = np.equal([*free.encoder_steps, *free.decoder_steps], depths["encoder"] + depths["decoder"])
        self.positions += len(same)
        self.same_depths += int(same.sum())

    def compare_forward(self, source: Sequence[int], decoder_input: Sequence[int]) -> None:
        """Likewise, for any tokens, at the depths that they take in float. This counts saturation too."""
        floats = self.model.forward(source, decoder_input)
        depths = {"encoder": floats.encoder_steps.tolist(), "decoder": floats.decoder_steps.tolist()}
        self.integer.forward(source, decoder_input, observe=self.count_saturation, depths=depths)
        self._add_errors(source, decoder_input, depths)

    def _add_errors(self, source: Sequence[int], decoder_input: Sequence[int], depths: Depths) -> None:
        floats: dict[tuple[str, int], Numeric] = {}

        def keep(value: Value, step: int, found: Numeric) -> None:
            floats[value.label, step] = found

        self._interpreter.run(source, decoder_input, keep, depths)
        observe = partial(self._add_error, floats, depths)
        self.integer.forward(source, decoder_input, observe=observe, depths=depths)

    def _add_error(self, floats: dict[tuple[str, int], Numeric], depths: Depths, record: Record) -> None:
        operation, step = record.operation, record.step
        twin = floats.get((operation.label, step))
        if twin is None or operation.rounding.scale is None:
            return
        used = np.ones(len(record.positions), bool)
        if step and not operation.is_cached:
            used = np.asarray(depths[record.side])[record.positions] >= step
        if not used.any():
            return
        found = operation.rounding.dequantize(record.values[used])
        wanted = twin[record.positions[used]]
        if operation.result is self.integer.decoder.result:  # Equalisation drops what all logits share.
            found, wanted = (logits - logits.mean(axis=1, keepdims=True) for logits in (found, wanted))
        tally = self._tally(record)
        tally.squared_error += float(np.square(found - wanted).sum())
        tally.squared_value += float(np.square(wanted).sum())

    def _tally(self, record: Record) -> Tally:
        label = record.operation.label
        step = record.step
        if step not in self.tallies[label]:
            self.tallies[label][step] = Tally()
            self.in_order.append((label, step, self.tallies[label][step]))
        return self.tallies[label][step]

    @property
    def saturations(self) -> dict[str, int]:
        """The tensors that saturated, most often first."""
        counts = {name: sum(t.saturated for t in steps.values()) for name, steps in self.tallies.items()}
        return {name: counts[name] for name in sorted(counts, key=lambda name: -counts[name]) if counts[name]}

    @property
    def worst(self) -> tuple[float, str, int]:
        """The largest error, its tensor and its step."""
        return max((tally.error or 0, name, step) for name, step, tally in self.in_order)

    def first_drift(self) -> str:
        """In words: the first tensor that is clearly wrong, and what saturates most up to there."""
        least = min(_DRIFTING, self.worst[0] / 2)
        place = next(place for place, (*_, tally) in enumerate(self.in_order) if (tally.error or 0) >= least)
        name, step, tally = self.in_order[place]
        drift = f"The first tensor that drifts is {name}, by {tally.error or 0:.0%}"
        drift += f" at step {step}." if step else "."
        share, name = max(
            (tally.saturated / tally.elements, name) for name, _, tally in self.in_order[: place + 1]
        )
        return f"{drift} On the way to it, {share:.0%} of {name} saturates." if share >= 0.01 else drift


def teacher_forced(model: Model, ids: Sequence[int], reply: Reply) -> tuple[Sequence[int], list[int]]:
    """The arguments with which `forward` goes through the positions that gave `reply`."""
    source, prompt = (ids, ()) if model.encoder else ((), ids)
    return source, model.decoder_input([*prompt, *reply.tokens[:-1]])
