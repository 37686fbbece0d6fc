"""Between the scheduler's thread and a client's connection."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from starlette.responses import Response
from starlette.types import Receive, Send

from utgen.runtime.backend import Token
from utgen.runtime.completion import Completion
from utgen.runtime.scheduler import Scheduler
from utgen.server.protocol import ApiError
from utgen_golden.support.errors import CheckFailed, InputError

Work = Callable[[Send], Awaitable[Response | None]]
"""What is left of a request that has been checked. It gives the answer, unless it has streamed that."""


@contextmanager
def running(scheduler: Scheduler, completion: Completion) -> Iterator[AsyncIterator[str]]:
    """The pieces of its text. Whatever ends the block, the core is freed."""
    events: asyncio.Queue[Token | Exception] = asyncio.Queue()
    job = completion.submit(scheduler, partial(_hand_over, asyncio.get_running_loop(), events))
    try:
        yield _pieces(completion, events)
    finally:
        scheduler.cancel(job)


async def finish(scheduler: Scheduler, completion: Completion) -> None:
    with running(scheduler, completion) as pieces:
        async for _ in pieces:
            pass


async def while_connected(work: Coroutine[object, object, None], receive: Receive) -> None:
    """After the body, all that can come from a client is that it has gone."""
    task, gone = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait((task, gone), return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
    finally:
        task.cancel()
        gone.cancel()
        await asyncio.wait((task,))  # Its job is cancelled before its place is given to another.


def as_json(content: object, status: int = 200) -> Response:
    """In ASCII, since a client's own text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, media_type="application/json")


def _hand_over(
    loop: asyncio.AbstractEventLoop, events: asyncio.Queue[Token | Exception], event: Token | Exception
) -> None:
    with suppress(RuntimeError):  # The server has stopped.
        loop.call_soon_threadsafe(events.put_nowait, event)


async def _pieces(completion: Completion, events: asyncio.Queue[Token | Exception]) -> AsyncIterator[str]:
    while not completion.is_over:
        try:
            piece = completion.add(await events.get())
        except (CheckFailed, InputError, OSError) as error:
            raise ApiError(500, str(error)) from None
        if piece:
            yield piece
