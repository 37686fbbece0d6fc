"""What drafts did for a reply: by a core's own counters, or by a replay of a golden model's tokens."""

from dataclasses import dataclass, replace

from utgen.cores.subject import Subject
from utgen_golden.ir.values import Constant
from utgen_golden.passes.followers import find_followers, with_followers
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Estimate, Workload


@dataclass(frozen=True)
class Drafts:
    """Without guesses, a model of one step gives 1 token a pass, and one that takes four steps 0.25."""

    tokens_per_pass: float
    guesses: int
    guesses_kept: int
    predicted: bool = False

    @classmethod
    def counted(cls, tokens: int, guesses: int, guesses_kept: int, passes: int) -> "Drafts":
        return cls(round(tokens / passes, 3), guesses, guesses_kept)

    @classmethod
    def replayed(cls, tokens: int, estimate: Estimate) -> "Drafts":
        return replace(
            cls.counted(tokens, estimate.guesses, estimate.guesses_kept, estimate.passes), predicted=True
        )

    def __str__(self) -> str:
        kept = f"{self.guesses_kept:,} of {self.guesses:,} guesses kept"
        return f"{self.tokens_per_pass:.2f} tokens a pass, with {kept}"


def for_replay(subject: Subject, design: Design, workload: Workload) -> Design:
    """A large model's whole table takes minutes, so this has just the followers that one reply needs."""
    if not (design.config.guesses and workload.ids) or subject.core or subject.is_small:
        return design
    followers = find_followers(subject.model, workload.ids[workload.kept + workload.given - 1 :])
    return replace(design, model=with_followers(design.model, Constant.of(followers)))
