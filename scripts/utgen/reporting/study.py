"""The measurements that a report shows."""

from collections import Counter
from collections.abc import Sequence
from contextvars import Context
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from utgen.analysis.cost import describe, given_requests
from utgen.analysis.fixed_depth import TOLERANCE, Comparison
from utgen.analysis.savings import cycles_without_buffer
from utgen.analysis.scoring import accuracy
from utgen.cores.drafts import Drafts
from utgen.cores.subject import Subject
from utgen.quality.fidelity import Fidelity
from utgen_golden.formats.samples import Answers
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN
from utgen_golden.support.progress import track
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Estimate, Workload, replay

THRESHOLDS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_STEP_LIMITS = 8
CLOSE_POSITIONS = 800  # Errors and cycles settle after so many; accuracy is over every input.


class Score(NamedTuple):
    sequences: float
    symbols: float
    mean_steps: float


@dataclass(frozen=True)
class Trial:
    """The integer model under one value of a setting."""

    value: float
    score: Score
    cycles: float  # for each input
    replies: Sequence[Reply]


class Study:
    """Without `answers`, the float model's outputs count as right.

    `close` numbers the inputs, spread evenly over all of them, on which errors and cycles are measured.
    `rivals` were trained at fixed depths.
    """

    def __init__(
        self,
        subject: Subject,
        design: Design,
        inputs: Sequence[Sequence[int]],
        answers: Answers | None,
        rivals: Sequence[Subject] = (),
    ) -> None:
        model = subject.model
        self.model = model
        self.design = design
        self.inputs = inputs
        self.floats = [model.decode(ids) for ids in track(inputs, "Decoding in floating point")]
        self.has_answers = answers is not None
        self.answers = answers or {
            tuple(ids): [model.without_end(reply.tokens)]
            for ids, reply in zip(inputs, self.floats, strict=True)
        }
        self.fidelity = Fidelity(model, design.model)
        self.integers = design.model.decode(inputs, observe=self.fidelity.count_saturation)
        self.float_score, self.integer_score = self._score(self.floats), self._score(self.integers)
        self.agreement = fmean(a.tokens == b.tokens for a, b in zip(self.floats, self.integers, strict=True))

        positions = fmean(
            len(ids) + len(reply.tokens) for ids, reply in zip(inputs, self.floats, strict=True)
        )
        self.close = spread(len(inputs), max(2, round(CLOSE_POSITIONS / positions)))
        for index in track(self.close, "Comparing tensors"):
            self.fidelity.compare(inputs[index], self.floats[index])

        self.info = describe(
            subject, design, given_requests(subject, [list(inputs[index]) for index in self.close])
        )
        workloads = [Workload.of(self.integers[index]) for index in self.close]
        estimates = [replay(design, workload) for workload in workloads]
        self.cycles = fmean(estimate.cycles for estimate in estimates)
        tokens = sum(workload.tokens for workload in workloads)
        self.drafts = Drafts.replayed(tokens, Estimate.total(estimates)) if design.config.guesses else None
        self.by_operation = _mean([estimate.by_operation for estimate in estimates])
        self.by_stage = _mean([estimate.by_stage for estimate in estimates])
        self.without_buffer = fmean(cycles_without_buffer(design, workload) for workload in workloads)
        self.without_halting = self.cycles / (1 - self.info.halting.saves)
        self.trials = self._sweep()
        comparison = Comparison(model, design, self.answers, self.integers, self.close)
        self.without_drafts = comparison.cycles(design, self.integers) if self.drafts else self.cycles
        self.rivals = [comparison.rival(rival) for rival in rivals]
        self.fixed_depth = None
        # Where next to nothing is right, every depth would be as accurate.
        if "threshold" in self.trials and self.integer_score.sequences > TOLERANCE:
            limited = (trial.replies for trial in self.trials["step limit"])
            self.fixed_depth = comparison.cheapest(limited, self.rivals)

    def depths(self) -> dict[str, list[float]]:
        """For each stack, the share of the integer model's positions that took 1, 2, ... steps."""
        steps = {
            "encoder": [count for reply in self.integers for count in reply.encoder_steps],
            "decoder": [count for reply in self.integers for count in reply.prompt_steps + reply.steps],
        }
        return {
            stack: (np.bincount(counts, minlength=self.design.max_steps + 1)[1:] / len(counts)).tolist()
            for stack, counts in steps.items()
            if counts
        }

    def _sweep(self) -> dict[str, list[Trial]]:
        deepest = self.design.max_steps
        halting = self.model.options.halting
        if deepest == 1:
            return {}
        settings = [
            ("step limit", index + 1.0, Settings(step_limit=(index + 1) % deepest))
            for index in spread(deepest, MOST_STEP_LIMITS)
        ]
        for value in sorted({*THRESHOLDS, halting.threshold}) if halting else ():
            own = halting and value == halting.threshold
            settings.append(("threshold", value, Settings(threshold=None if own else int(value * CERTAIN))))
        trials: dict[str, list[Trial]] = {}
        for name, value, setting in track(settings, "Varying the threshold and the step limit"):
            # In an empty context nobody listens, so each trial's decoding is not announced again.
            trials.setdefault(name, []).append(Context().run(self._try, value, setting))
        return trials

    def _try(self, value: float, settings: Settings) -> Trial:
        if settings == Settings():
            return Trial(value, self.integer_score, self.cycles, self.integers)
        replies = self.design.model.decode(self.inputs, settings)
        cycles = (replay(self.design, Workload.of(replies[index]), settings).cycles for index in self.close)
        return Trial(value, self._score(replies), fmean(cycles), replies)

    def _score(self, replies: Sequence[Reply]) -> Score:
        accuracies = accuracy(self.model, [reply.tokens for reply in replies], self.answers)
        return Score(*accuracies, fmean(count for reply in replies for count in reply.steps))


def spread(total: int, most: int) -> list[int]:
    """At most `most` indices below `total`, evenly spaced, with the first and the last."""
    return sorted(set(np.linspace(0, total - 1, most).round().astype(int).tolist()))


def _mean(counts: Sequence[dict[str, int]]) -> dict[str, float]:
    total = sum(map(Counter, counts), Counter[str]())
    return {name: cycles / len(counts) for name, cycles in total.most_common()}
