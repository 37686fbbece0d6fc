"""The routes. Each completion is a job for the scheduler, which is cancelled when its client goes away."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from utgen.cores.decoding import token_limit
from utgen.cores.subject import Subject
from utgen.runtime.backend import Token
from utgen.runtime.completion import Completion
from utgen.runtime.dialogue import ContextExceeded, Sampling, chat_ids, fitting
from utgen.runtime.scheduler import Scheduler
from utgen.server.answers import Answer, Json
from utgen.server.guard import Guard, read_json
from utgen.server.protocol import ApiError, ChatBody, TextBody, parse
from utgen_golden.numbers import RANDOM_BITS
from utgen_golden.support.errors import CheckFailed, InputError

_USUAL_TEXT_TOKENS = 16  # OpenAI's, for a completion that names no limit
_EVENT_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


@dataclass(frozen=True)
class Service:
    """`chatting` is `subject`, with replies that also end where the chat template ends a turn."""

    name: str
    subject: Subject
    chatting: Subject
    scheduler: Scheduler
    guard: Guard
    sampling: Sampling
    seed: int | None  # for a request that names none; None: a new one each time

    def require_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            message = f"This server has only the model {self.name!r}."
            raise ApiError(404, message, param="model", code="model_not_found")

    def completion(self, body: ChatBody | TextBody) -> Completion:
        self.require_name(body.model)
        is_chat = isinstance(body, ChatBody)
        try:
            ids, limit = self._prompt(body)
            seed = next(
                each for each in (body.seed, self.seed, secrets.randbits(RANDOM_BITS)) if each is not None
            )
            sampling = body.sampling.over(self.sampling)
            settings = sampling.settings(self.subject.model, seed % (1 << RANDOM_BITS), token_limit(limit))
            self.scheduler.backend.require(settings)
        except ContextExceeded as error:
            param = "messages" if is_chat else "prompt"
            raise ApiError(400, str(error), param=param, code="context_length_exceeded") from None
        except InputError as error:
            raise ApiError(400, str(error)) from None
        return Completion(self.chatting if is_chat else self.subject, ids, settings, body.stop)

    def _prompt(self, body: ChatBody | TextBody) -> tuple[list[int], int | None]:
        """Its ids, and the most tokens that may follow."""
        model = self.subject.model
        if isinstance(body, ChatBody):
            ids = chat_ids(model, [message.plain for message in body.messages])
            asked, usual = body.max_completion_tokens or body.max_tokens, None
        else:
            prompt = body.prompt
            ids = fitting(model, model.source_symbols.parse(prompt) if isinstance(prompt, str) else prompt)
            asked, usual = body.max_tokens, _USUAL_TEXT_TOKENS
        room = model.decoder.max_length + 1 - len(model.decoder_input([] if model.encoder else ids))
        if asked and asked > room:
            raise ContextExceeded(
                f"the context has room for {room:,} tokens after these {len(ids):,}, and {asked:,} were "
                "asked for; ask for fewer, or give a larger --context"
            )
        return ids, asked or usual


class Completions:
    """An ASGI application, so that one block spans a request from its admission to its last chunk."""

    def __init__(self, service: Service, kind: type[ChatBody] | type[TextBody]) -> None:
        self._service, self._kind = service, kind

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request = self._service, Request(scope, receive)
        service.guard.check(request)
        with service.guard.admitted(), suppress(ClientDisconnect):
            keys = await read_json(request)
            body = parse(ChatBody, keys) if self._kind is ChatBody else parse(TextBody, keys)
            completion = await run_in_threadpool(service.completion, body)
            answer = Answer(completion, service.name, is_chat=self._kind is ChatBody)
            events: asyncio.Queue[Token | Exception] = asyncio.Queue()
            job = completion.submit(
                service.scheduler, partial(_hand_over, asyncio.get_running_loop(), events)
            )
            pieces = _pieces(completion, events)
            try:
                if body.stream:
                    work = _stream(pieces, answer, send, with_usage=bool(body.stream_options.include_usage))
                else:
                    work = _reply(pieces, answer, scope, receive, send)
                await _while_connected(work, receive)
            finally:
                service.scheduler.cancel(job)


def application(service: Service) -> Starlette:
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "utgen"}

    async def models(request: Request) -> Response:
        service.guard.check(request)
        service.require_name(name := request.path_params.get("name"))
        return _json(card if name else {"object": "list", "data": [card]})

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = ApiError(error.status_code, f"{error.detail}: {request.method} {request.url.path[:100]}")
        if not isinstance(error, ApiError):
            error = ApiError(500, "The server has failed; its log says how.")
        return _json(error.body, error.status)

    routes = [
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", models),
        Route("/v1/chat/completions", Completions(service, ChatBody), methods=["POST"]),
        Route("/v1/completions", Completions(service, TextBody), methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys((ApiError, HTTPException, 500), refuse))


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


async def _reply(
    pieces: AsyncIterator[str], answer: Answer, scope: Scope, receive: Receive, send: Send
) -> None:
    async for _ in pieces:
        pass
    await _json(answer.whole())(scope, receive, send)


async def _stream(pieces: AsyncIterator[str], answer: Answer, send: Send, *, with_usage: bool) -> None:
    async def tell(*chunks: Json) -> None:
        text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

    await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
    await tell(*answer.opening())
    try:
        async for piece in pieces:
            await tell(answer.chunk(piece))
        await tell(answer.chunk("", is_last=True), *([answer.usage_chunk()] if with_usage else []))
    except ApiError as error:
        await tell({**error.body})
    await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def _while_connected(work: Coroutine[object, object, None], receive: Receive) -> None:
    """After the body, all that can come from a client is that it has gone."""
    task, gone = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait((task, gone), return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
    finally:
        task.cancel()
        gone.cancel()


def _json(content: object, status: int = 200) -> Response:
    """In ASCII, since a client's own text may hold half of a surrogate pair."""
    return Response(json.dumps(content), status, media_type="application/json")
