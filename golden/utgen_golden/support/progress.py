"""How long work says what it is doing. Nothing is shown unless someone listens, as the command line does."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol, TypeVar

Item = TypeVar("Item")


@dataclass(eq=False)
class Stage:
    """A piece of work under way. Whoever does it keeps `done` and `note` current."""

    description: str
    total: float | None = None
    done: float = 0
    note: str = ""


class Listener(Protocol):
    def begin(self, stage: Stage) -> None: ...

    def end(self, stage: Stage) -> None: ...


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Tell `listener`, or nobody, of every stage that begins or ends within the block."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def stage(description: str, total: float | None = None) -> Iterator[Stage]:
    """Announce the work that the block does."""
    current = Stage(description, total)
    listener = _listener.get()
    if listener is not None:
        listener.begin(current)
    try:
        yield current
    finally:
        if listener is not None:
            listener.end(current)


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    """Yield `items`, counting them as one stage."""
    with stage(description, len(items) if isinstance(items, Sized) else None) as current:
        for item in items:
            yield item
            current.done += 1
