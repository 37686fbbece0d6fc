"""What decoding one input gives, from any of the models."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reply:
    tokens: list[int]  # the generated ids, the end symbol included
    steps: list[int]  # for each token, the steps that its position took
    probabilities: list[float]  # for each token, its softmax probability
    encoder_steps: list[int]  # for each source position; empty without an encoder
    prompt_steps: list[int] = field(default_factory=list)  # for the positions before the first token's
    # With pooling: the embedding, or the probability of each label.
    vector: list[float] = field(default_factory=list)
    saturations: int = field(default=0, compare=False)  # elements that were clipped enough to do harm
    # From the integer model, for what a core's guesses depend on:
    given: list[int] = field(default_factory=list, compare=False)  # the decoder's ids before the tokens
    source: list[int] = field(default_factory=list, compare=False)
