"""The one interface behind which lie the golden models, the simulators and the devices."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from utgen_golden.model.settings import Settings


class Token(NamedTuple):
    """`cycles` and `saturations` are of the whole request, and come with its `last` token."""

    id: int
    probability: float
    steps: int
    last: bool
    cycles: int | None = None
    saturations: int = 0
    encoder_steps: Sequence[int] = ()  # which only a golden model tells
    draft_counts: Sequence[int] = ()  # the `DRAFT_REGISTERS`, of a core that guesses
    vector: Sequence[float] = ()  # with pooling


class Backend(Protocol):
    """It behaves as a core does: replies come whole, and in the order of their requests."""

    rooms: int  # conversations whose K and V it can keep
    rewinds: bool  # whether a request may keep only some of the positions that are held
    capacity: int  # requests that can be open at once

    def require(self, settings: Settings) -> None:
        """Refuse what it cannot honour. Any thread may ask."""

    def send(self, ids: Sequence[int], settings: Settings) -> None:
        """`ids` are a whole input, as `decode` takes it. Of its positions, `settings.keep` are not sent."""

    def receive(self) -> Token | None:
        """The oldest open request's next token, or None if a short while brings none."""

    def abort(self) -> None:
        """Give up every open request."""

    def held(self, conversation: int) -> int:
        """The positions of that room that a request may keep."""
