"""Shares a backend among many requests: it fills the core's slots, and finds what the core already holds."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from utgen.runtime.backend import Backend, Token
from utgen_golden.model.settings import Settings
from utgen_golden.model.symbols import common_prefix
from utgen_golden.support.errors import CheckFailed

Listener = Callable[[Token | Exception], object]


@dataclass(eq=False)
class Job:
    """`positions` are the ids that the decoder is given. `listener` is called on the scheduler's thread."""

    ids: Sequence[int]
    positions: Sequence[int]
    settings: Settings
    listener: Listener
    kept: int = 0  # of the positions, once it has been sent
    room: int = 0
    tokens: list[int] = field(default_factory=list)
    is_cancelled: bool = False


class Scheduler:
    """Only its own thread ever touches the backend, so a signal never cuts a transfer short."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._waiting: deque[Job] = deque()
        self._open: deque[Job] = deque()
        # The ids that each room has been given, from the least recently used.
        self._rooms: dict[int, list[int]] = {room: [] for room in range(1, backend.rooms + 1)}
        self._changed = threading.Condition()
        self._is_closing = False
        self._thread = threading.Thread(target=self._work, name="scheduler", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join()

    def submit(self, job: Job) -> None:
        self.backend.require(job.settings)
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()

    def cancel(self, job: Job) -> None:
        """It does no harm to a job that is over."""
        with self._changed:
            job.is_cancelled = True
            if job in self._waiting:
                self._waiting.remove(job)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._open or self._is_closing)
                if self._is_closing:
                    break
            try:
                self._step()
            except Exception as error:  # Whoever waits must hear of it, and the next request starts afresh.
                self._fail(error)
        for job in (*self._open, *self._waiting):
            job.listener(CheckFailed("The core was shut down."))

    def _step(self) -> None:
        if self._open and self._open[0].is_cancelled:
            self._abort()
        while len(self._open) < self.backend.capacity and (job := self._next_job()):
            self._open.append(job)
            self._choose_room(job)
            self.backend.send(job.ids, replace(job.settings, keep=job.kept, conversation=job.room))
        if self._open and (token := self.backend.receive()):
            job = self._open[0]
            job.tokens.append(token.id)
            if token.last:
                self._note_room(self._open.popleft())
            job.listener(token)

    def _next_job(self) -> Job | None:
        with self._changed:
            return self._waiting.popleft() if self._waiting else None

    def _choose_room(self, job: Job) -> None:
        """One that the job carries on, if any. A shared opening is not worth another's conversation."""
        job.room = job.kept = 0
        busy = {other.room for other in self._open}
        shared = {
            room: common_prefix(ids, job.positions[:-1])
            for room, ids in self._rooms.items()
            if room not in busy
        }
        if not shared:
            return
        whole = len(job.positions) - 1
        continued = [
            room
            for room, count in shared.items()
            if count and (count == whole or 2 * count >= len(self._rooms[room]))
        ]
        job.room = max(continued, key=shared.__getitem__, default=next(iter(shared)))
        held = shared[job.room] and self.backend.held(job.room)
        if self.backend.rewinds or held <= shared[job.room]:
            job.kept = min(shared[job.room], held)

    def _note_room(self, job: Job) -> None:
        if job.room:
            del self._rooms[job.room]
            self._rooms[job.room] = [*job.positions, *job.tokens]

    def _abort(self) -> None:
        """That ends every open request. Replies come in order, so the others have had no token yet."""
        self.backend.abort()
        with self._changed:
            while self._open:
                self._note_room(job := self._open.pop())
                if not job.is_cancelled:
                    self._waiting.appendleft(job)

    def _fail(self, error: Exception) -> None:
        with suppress(Exception):
            self.backend.abort()
        self._rooms = {room: [] for room in self._rooms}
        while self._open:
            self._open.popleft().listener(error)
