"""What training reports."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Score:
    """On held-out pairs, with the right earlier symbols given.

    `sequence_accuracy` is that of greedy decoding all the same, since one wrong symbol spoils a sequence.
    The depths are the share of positions that took 1, 2, ... steps.
    """

    inputs: int
    sequence_accuracy: float
    symbol_accuracy: float
    loss: float
    encoder_depths: list[float]
    decoder_depths: list[float]

    def __str__(self) -> str:
        sides = filter(None, [self.encoder_depths, self.decoder_depths])
        depths = " and ".join("/".join(f"{100 * share:.0f}" for share in side) for side in sides)
        return f"{self.sequence_accuracy:.1%} right, depths {depths}"


@dataclass(frozen=True)
class Vocabulary:
    """How one side's text was split: into "characters" or "words". `size` counts special symbols too."""

    split: str
    size: int
    first_symbols: list[str]


@dataclass(frozen=True)
class Training:
    """`resumed_at` counts the updates that came from a checkpoint. Too few inputs leave none `held_out`."""

    folder: Path
    parameters: int
    pairs: int
    updates: int
    resumed_at: int
    device: str
    held_out: Score | None
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
