"""The simulator's twin of the drafter: which guesses a core makes, and which of them it keeps.

Nothing is known of the logits after a wrong guess. They are taken to be the right path's, which only changes
how many doomed slots are at work.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, lru_cache

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import Integers
from utgen_hdl.isa.drafting import (
    FIRST_DOUBT,
    MOST_DOUBT,
    STRONG_MATCH,
    STRONG_MISS,
    WEAK_MISS,
    longest_match,
)
from utgen_hdl.perf.workload import Workload

_UNKNOWN = -1


@dataclass(eq=False)
class Link:
    """A position that owes a token. It counts from the conversation's first, and holds the id `symbol`."""

    workload: Workload
    position: int
    symbol: int
    is_guess: bool = False
    guess: int | None = None
    is_strong: bool = False
    favourite: int | None = None

    @property
    def token(self) -> int:
        return _id_at(self.workload, self.position + 1)

    @property
    def is_wrong(self) -> bool:
        return None not in (self.guess, self.favourite) and self.guess != self.favourite


class Drafter:
    """`chain` has the positions that owe a token. A lone request's real one comes before its guesses."""

    def __init__(self, model: IntegerModel, settings: Settings, most: int) -> None:
        self._model, self._settings, self._most = model, settings, most
        self.chain: list[Link] = []
        self.offered: Link | None = None
        self.made = self.kept = self._doubt = 0
        self._guessed: list[Link] = []  # in this pass

    @cached_property
    def _followers(self) -> Integers:
        assert self._model.followers is not None
        return self._model.followers()

    @property
    def is_confident(self) -> bool:
        return self._doubt < MOST_DOUBT and bool(self.chain and self.chain[0].workload.ids)

    def wants_guess(self, link: Link | None) -> bool:
        return link in self.chain[-1:] and link not in self._guessed

    def guess(self) -> int:
        """Gives how many ids were searched."""
        head, newest, has_encoder = self.chain[0], self.chain[-1], self._model.encoder is not None
        workload, had_weak = head.workload, not all(link.is_strong for link in self._guessed)
        self._guessed.append(newest)
        if workload.ids:
            context = [
                *workload.ids[has_encoder : head.position + 1],
                *(link.symbol for link in self.chain[1:]),
            ]
            match = longest_match(context)
            newest.guess = match.follower if match.length else int(self._followers[newest.symbol, 0])
            newest.is_strong = match.length >= STRONG_MATCH
            if newest.favourite is not None:
                newest.guess, newest.is_strong = newest.favourite, True
            if self.is_confident and self._has_room and (newest.is_strong or not had_weak):
                self.offered = Link(workload, newest.position + 1, newest.guess, is_guess=True)
        return newest.position + 1 - has_encoder

    @property
    def _has_room(self) -> bool:
        newest = self.chain[-1]
        number = newest.position + 2 - newest.workload.kept - newest.workload.given
        is_last = (
            number == self._settings.token_limit or newest.position + 1 == self._model.decoder.max_length
        )
        return not is_last and len(self.chain) <= self._most

    def admit(self, workload: Workload, position: int) -> Link:
        """The guess that is on offer, or else a real position."""
        link, self.offered = self.offered or Link(workload, position, _id_at(workload, position)), None
        self.chain.append(link)
        self.made += link.is_guess
        return link

    def rank(self, link: Link, step: int, *, is_early: bool) -> None:
        """Its logits have gone by, after so many steps."""
        workload = link.workload
        link.is_strong |= is_early
        if workload.ids and self._model.decoder.max_steps > 1 and not self._model.program.has_coda:
            early = _early_tokens(
                self._model, tuple(workload.source), tuple(workload.ids[:-1]), self._settings
            )
            link.favourite = int(early[min(link.position, len(early) - 1), step - 1])
        else:
            link.favourite = link.token

    def release(self, chosen: Collection[Link], undecided: Collection[Link], *, ending: bool) -> list[Link]:
        """Some tokens have been `chosen`. Gives the guesses that are squashed."""
        for link in chosen:
            link.favourite = link.token
        self._weigh([link for link in chosen if link.guess is not None])
        wrong = (place for place, link in enumerate(self.chain) if link.is_wrong and link not in undecided)
        squashed = self._squash(0 if ending else next(wrong, len(self.chain)) + 1)
        self.chain = [link for link in self.chain if link not in chosen]
        if self.chain and self.chain[0].is_guess:
            self.chain[0].is_guess = False
            self.kept += 1
        return squashed

    def start(self) -> list[Link]:
        """Another request does. Gives the guesses that are squashed."""
        self._doubt = FIRST_DOUBT
        return self._squash(0)

    def end_pass(self) -> None:
        self._guessed = []

    def _squash(self, first: int) -> list[Link]:
        squashed = [link for link in self.chain[first:] if link.is_guess]
        self.chain = [link for link in self.chain if link not in squashed]
        return squashed

    def _weigh(self, judged: list[Link]) -> None:
        if not judged:
            return
        if not any(link.is_wrong for link in judged):
            self._doubt = 0 if self._doubt < MOST_DOUBT else FIRST_DOUBT
        elif self._doubt < MOST_DOUBT:
            self._doubt += STRONG_MISS if any(link.is_strong for link in judged) else WEAK_MISS


def _id_at(workload: Workload, position: int) -> int:
    return workload.ids[position] if position < len(workload.ids) else _UNKNOWN


_early_tokens = lru_cache(maxsize=32)(IntegerModel.early_tokens)
