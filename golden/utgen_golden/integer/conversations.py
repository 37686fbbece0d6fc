"""The integer model with rooms for K and V that outlast a request, as a core has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from utgen_golden.integer.machine import Observer
from utgen_golden.integer.model import IntegerModel
from utgen_golden.integer.run import Run
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import InputError


@dataclass
class _Room:
    ids: list[int] = field(default_factory=list)  # of the positions whose K and V are complete
    run: Run | None = None


class Conversations:
    """A model with an encoder holds nothing. A looped one finishes every tail, which a core may not."""

    def __init__(self, model: IntegerModel, rooms: int = 1) -> None:
        self.model = model
        self._rooms = [_Room() for _ in range(rooms)]
        self._latest = rooms - 1

    def held(self, conversation: int = 0) -> int:
        return len(self.held_ids(conversation))

    def held_ids(self, conversation: int = 0) -> list[int]:
        return self._rooms[conversation - 1 if conversation else self._latest].ids

    def reply(
        self, ids: Sequence[int], settings: Settings, observe: Observer | None = None
    ) -> Iterator[Reply]:
        """The reply so far, after each token and each part of a prompt.

        `ids` follow those that are kept. With none kept they are an input, as `decode` takes it.
        """
        model, room = self.model, self._room_for(settings, len(ids))
        job = model.job([0], settings, observe)
        run, given, [reply] = model.begin([ids], job, {})
        if settings.keep and room.run:
            given = np.array([[*room.ids[: settings.keep], *ids]])
            run.history, run.scales = room.run.history, room.run.scales
        del room.ids[settings.keep :]
        room.run = None if model.encoder else run
        known = given[0].tolist()
        for _ in model.generate(run, given, [reply], {}):
            if room.run:  # A token's own position still has its tail to do.
                done = run.positions[-1] if reply.tokens else run.positions[-1] + 1
                room.ids = [*known, *reply.tokens][:done]
            yield replace(reply, saturations=job.saturations[0])
        if room.run:
            run.finish_tail(np.ones(1, bool))
            room.ids = [*known, *reply.tokens[:-1]]

    def _room_for(self, settings: Settings, length: int) -> _Room:
        if settings.conversation > len(self._rooms):
            raise InputError(
                f"there is no conversation {settings.conversation}; give 0 to {len(self._rooms)}"
            )
        in_turn = self._latest if settings.keep else (self._latest + 1) % len(self._rooms)
        number = settings.conversation - 1 if settings.conversation else in_turn
        room = self._rooms[number]
        if settings.keep > len(room.ids):
            raise InputError(f"keep is {settings.keep}, but only {len(room.ids)} positions are held")
        if settings.keep and not 0 < length <= (left := self.model.decoder.max_length - settings.keep):
            raise InputError(f"the request has {length} ids, and what is kept leaves room for 1 to {left}")
        if settings.keep and room.run and self._depths(room.run.job.settings) != self._depths(settings):
            raise InputError("what is held was made with another step limit or threshold; keep nothing")
        self._latest = number
        return room

    def _depths(self, settings: Settings) -> tuple[int, int]:
        """What K and V depend on, besides the ids."""
        options = self.model.options
        threshold = settings.halting_threshold(options) if options.halting else 0
        return settings.steps_allowed(options.decoder.max_steps), threshold
