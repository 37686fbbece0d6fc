"""What halting is measured against: the cheapest fixed depth that is as accurate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from utgen.analysis.scoring import accuracy
from utgen.cores.subject import Subject
from utgen_golden.formats.samples import Answers
from utgen_golden.model.options import Options
from utgen_golden.model.reply import Reply
from utgen_golden.passes.pipeline import outline
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.perf.estimate import Workload, replay

TOLERANCE = 0.01
"""A model is as accurate as another if its share of right sequences is no more than this below."""


@dataclass(frozen=True)
class FixedDepth:
    """`steps` has each side's, and `cycles` is for each input. `trained` is False for the same weights."""

    steps: tuple[int, ...]
    accuracy: float
    cycles: float
    trained: bool

    def __str__(self) -> str:
        depth = " and ".join(map(str, self.steps if len(set(self.steps)) > 1 else self.steps[:1]))
        return f"{'a model trained' if self.trained else 'the same weights'} at a depth of {depth}"


@dataclass(frozen=True)
class Comparison:
    """The halting model's core, and its `replies` to `answers`. Cycles are counted on the `timed` ones."""

    model: Model
    design: Design
    answers: Answers
    replies: Sequence[Reply]
    timed: Sequence[int]

    def cheapest(self, limited: Iterable[Sequence[Reply]], rivals: Iterable[FixedDepth] = ()) -> FixedDepth:
        """`limited` has the model's replies under rising step limits."""
        least = self.accuracy(self.replies) - TOLERANCE - 1e-9
        own = next((replies for replies in limited if self.accuracy(replies) >= least), self.replies)
        found = [self._own(own), *(rival for rival in rivals if rival.accuracy >= least)]
        return min(found, key=lambda core: core.cycles)

    def rival(self, subject: Subject) -> FixedDepth:
        """What a model that was trained without halting makes of the same inputs."""
        replies = subject.integer.decode(list(self.answers))
        steps = tuple(side.max_steps for side in subject.integer.program.sides)
        return FixedDepth(steps, self.accuracy(replies), self.cycles(subject.design(), replies), trained=True)

    def accuracy(self, replies: Sequence[Reply]) -> float:
        return accuracy(self.model, [reply.tokens for reply in replies], self.answers)[0]

    def cycles(self, design: Design, replies: Sequence[Reply]) -> float:
        """Without drafts, which a core that is only outlined could not make."""
        workloads = (replace(Workload.of(replies[index]), ids=()) for index in self.timed)
        return fmean(replay(design, workload).cycles for workload in workloads)

    def _own(self, replies: Sequence[Reply]) -> FixedDepth:
        """Each side takes as many steps as its deepest position did, in a core that has no halting unit."""
        steps = {
            "encoder": max((count for reply in replies for count in reply.encoder_steps), default=0),
            "decoder": max(count for reply in replies for count in reply.prompt_steps + reply.steps),
        }
        steps = {side: count for side, count in steps.items() if count}
        design = self.design
        formats = self.design.model.formats
        fixed = outline(_without_halting(self.model, steps), formats.name, formats.weight_bits)
        port = design.window.port if design.window else None
        core = compile_for(fixed, design.geometry, design.host_encoder, port, design.slots.count)
        cycles = self.cycles(core, self.replies)
        return FixedDepth(tuple(steps.values()), self.accuracy(replies), cycles, trained=False)


def require_rival(model: Model, rival: Model) -> None:
    if model.options.halting is None:
        raise InputError("the model has no halting to weigh against a fixed depth; leave out --against")
    if rival.options.halting is not None:
        raise InputError("it halts; give a model that was trained with --no-halting")
    if _symbols(model) != _symbols(rival):
        raise InputError("it has other symbols than the model; give one that was trained on the same data")


def _symbols(model: Model) -> list[object]:
    return [(len(side), side.names) for side in (model.source_symbols, model.target_symbols)]


def _without_halting(model: Model, steps: dict[str, int]) -> Model:
    keys = model.options.model_dump(exclude_none=True, exclude={"halting"})
    for side, count in steps.items():
        keys[side]["max_steps"] = count
    return Model(
        Options.parse(keys),
        {name: tensor for name, tensor in model.tensors.items() if ".halting." not in name},
    )
