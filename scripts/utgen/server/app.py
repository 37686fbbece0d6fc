"""The routes. Each completion is a job for the scheduler, which is cancelled when its client goes away."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from utgen.server.answers import Answer, Json
from utgen.server.encoders import Work, embeddings, transcriptions
from utgen.server.guard import read_json
from utgen.server.jobs import as_json, running, while_connected
from utgen.server.protocol import ApiError, ChatBody, TextBody, parse
from utgen.server.service import Service

_EVENT_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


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
            with running(service.scheduler, completion) as pieces:
                if body.stream:
                    work = _stream(pieces, answer, send, with_usage=bool(body.stream_options.include_usage))
                else:
                    work = _reply(pieces, answer, scope, receive, send)
                await while_connected(work, receive)


class Whole:
    """For an answer that comes in one piece. Its work is given up if the client goes away."""

    def __init__(self, service: Service, admit: Callable[[Service, Request], Awaitable[Work]]) -> None:
        self._service, self._admit = service, admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request = self._service, Request(scope, receive)
        service.guard.check(request)
        with service.guard.admitted(), suppress(ClientDisconnect):
            work = await self._admit(service, request)

            async def answer() -> None:
                await (await work())(scope, receive, send)

            await while_connected(answer(), receive)


def application(service: Service) -> Starlette:
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "utgen"}

    async def models(request: Request) -> Response:
        service.guard.check(request)
        service.require_name(name := request.path_params.get("name"))
        return as_json(card if name else {"object": "list", "data": [card]})

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = ApiError(error.status_code, f"{error.detail}: {request.method} {request.url.path[:100]}")
        if not isinstance(error, ApiError):
            error = ApiError(500, "The server has failed; its log says how.")
        return as_json(error.body, error.status)

    routes = [
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", models),
        Route("/v1/chat/completions", Completions(service, ChatBody), methods=["POST"]),
        Route("/v1/completions", Completions(service, TextBody), methods=["POST"]),
        Route("/v1/embeddings", Whole(service, embeddings), methods=["POST"]),
        Route("/v1/audio/transcriptions", Whole(service, transcriptions), methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys((ApiError, HTTPException, 500), refuse))
    app.router.redirect_slashes = False  # That would come before the guard, and repeat any Host.
    return app


async def _reply(
    pieces: AsyncIterator[str], answer: Answer, scope: Scope, receive: Receive, send: Send
) -> None:
    async for _ in pieces:
        pass
    await as_json(answer.whole())(scope, receive, send)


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
