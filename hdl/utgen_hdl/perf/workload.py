"""A request, as far as its cycles go."""

from collections.abc import Sequence
from dataclasses import dataclass

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.reply import Reply


@dataclass(frozen=True)
class Workload:
    """All that a request's cycles depend on: the depth of each position, and how many the request brings.

    A core's guesses also depend on the `ids`. Without those, it is taken to have given up guessing.
    """

    encoder_steps: Sequence[int]
    decoder_steps: Sequence[int]  # a prompt's positions included
    given: int = 1  # of the decoder's positions, the start symbol's included
    kept: int = 0  # positions before all of those, whose K and V are there already
    ids: Sequence[int] = ()  # of every position, kept ones too, and then the last token
    source: Sequence[int] = ()

    @classmethod
    def of(cls, reply: Reply, kept: int = 0) -> "Workload":
        steps, ids = [*reply.prompt_steps, *reply.steps], [*reply.given, *reply.tokens] if reply.given else []
        return cls(reply.encoder_steps, steps, len(reply.prompt_steps) + 1, kept, ids, reply.source)

    @classmethod
    def uniform(cls, model: IntegerModel, *, length: int, tokens: int, steps: int) -> "Workload":
        """`length` source positions and `tokens` tokens, all at one depth, as far as the model allows."""
        encoder, decoder = model.options.encoder, model.options.decoder
        source = [min(steps, encoder.max_steps)] * min(length, encoder.max_length) if encoder else []
        return cls(source, [min(steps, decoder.max_steps)] * min(tokens, decoder.max_length))

    @property
    def length(self) -> int:
        """The positions that the request brings."""
        return len(self.encoder_steps) or self.given

    @property
    def tokens(self) -> int:
        return len(self.decoder_steps) - self.given + 1
