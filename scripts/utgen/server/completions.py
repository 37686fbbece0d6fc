"""The routes of models that write text. Each checks a request, and gives the work that is left."""

import json
from collections.abc import AsyncIterator

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from utgen.server.answers import Answer, Json
from utgen.server.guard import read_json
from utgen.server.jobs import Work, as_json, finish, running
from utgen.server.protocol import ApiError, ChatBody, TextBody, parse
from utgen.server.service import Service

_EVENT_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


async def chat_completions(service: Service, request: Request) -> Work:
    return await _work_of(service, parse(ChatBody, await read_json(request)))


async def text_completions(service: Service, request: Request) -> Work:
    return await _work_of(service, parse(TextBody, await read_json(request)))


async def _work_of(service: Service, body: ChatBody | TextBody) -> Work:
    completion = await run_in_threadpool(service.completion, body)
    answer = Answer(completion, service.name, is_chat=isinstance(body, ChatBody))

    async def work(send: Send) -> Response | None:
        if not body.stream:
            await finish(service.scheduler, completion)
            return as_json(answer.whole())
        with running(service.scheduler, completion) as pieces:
            await _stream(pieces, answer, send, with_usage=bool(body.stream_options.include_usage))
        return None

    return work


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
