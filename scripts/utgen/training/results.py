"""What training reports."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Score:
    """On held-out pairs, with the right earlier symbols given.

    `sequence_accuracy` is that of greedy decoding all the same, since one wrong symbol spoils a sequence.
    The depths are the share of positions that took 1, 2, ... steps. `perplexities` has one for each step that
    has a loss, and `agreements` the share of positions at which that step's top token is the last step's.
    """

    inputs: int
    sequence_accuracy: float
    symbol_accuracy: float
    loss: float
    encoder_depths: list[float]
    decoder_depths: list[float]
    perplexities: list[float]
    agreements: list[float]

    def __str__(self) -> str:
        sides = filter(None, [self.encoder_depths, self.decoder_depths])
        depths = " and ".join("/".join(f"{100 * share:.0f}" for share in side) for side in sides)
        return f"{self.sequence_accuracy:.1%} right, depths {depths}"

    @property
    def of_text(self) -> str:
        return "perplexity " + "/".join(f"{perplexity:.1f}" for perplexity in self.perplexities)


@dataclass(frozen=True)
class Vocabulary:
    """How one side's text was split: into "characters", "words" or "tokens". `size` has the special ones."""

    split: str
    size: int
    first_symbols: list[str]


@dataclass(frozen=True)
class Training:
    """`resumed_at` counts the updates that came from a checkpoint. Too few inputs leave none `held_out`.

    For running text, `pairs` and the held-out inputs are windows of the context.
    """

    folder: Path
    parameters: int
    pairs: int
    updates: int
    resumed_at: int
    device: str
    held_out: Score | None
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
