"""The routes. Each completion is a job for the scheduler, which is cancelled when its client goes away."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from utgen.server.completions import chat_completions, text_completions
from utgen.server.encoders import embeddings, transcriptions
from utgen.server.jobs import Work, as_json, while_connected
from utgen.server.protocol import ApiError
from utgen.server.service import Service


class Endpoint:
    """An ASGI application, so that one block spans a request from its admission to its last chunk."""

    def __init__(self, service: Service, admit: Callable[[Service, Request], Awaitable[Work]]) -> None:
        self._service, self._admit = service, admit

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, request = self._service, Request(scope, receive)
        service.guard.check(request)
        with service.guard.admitted(), suppress(ClientDisconnect):
            work = await self._admit(service, request)

            async def answer() -> None:
                if response := await work(send):
                    await response(scope, receive, send)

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
        Route("/v1/chat/completions", Endpoint(service, chat_completions), methods=["POST"]),
        Route("/v1/completions", Endpoint(service, text_completions), methods=["POST"]),
        Route("/v1/embeddings", Endpoint(service, embeddings), methods=["POST"]),
        Route("/v1/audio/transcriptions", Endpoint(service, transcriptions), methods=["POST"]),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys((ApiError, HTTPException, 500), refuse))
    app.router.redirect_slashes = False  # That would come before the guard, and repeat any Host.
    return app
