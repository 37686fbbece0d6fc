"""Who may ask, and how much. Each refusal comes before any work."""

import asyncio
import ipaddress
import json
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from utgen.server.protocol import ApiError

MOST_BODY_BYTES = 1 << 20
MOST_FORM_BYTES = 26 << 20  # OpenAI takes a file of 25 MiB.
BODY_SECONDS = 30
_MOST_FIELDS = 32


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, key: str | None, most_requests: int) -> None:
        self._key, self._most_requests = key, most_requests
        self._requests = 0

    def check(self, request: Request) -> None:
        """With no key, a web page must not reach the server under a name of its own."""
        if self._key is None:
            if not is_loopback(request.url.hostname or ""):
                raise ApiError(
                    403, "With no key, this server answers only as localhost.", code="invalid_host"
                )
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(
            given.strip().encode(), self._key.encode()
        ):
            raise ApiError(401, "Give the server's key as a bearer token.", code="invalid_api_key")

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self._requests >= self._most_requests:
            message = f"The server holds {self._requests} requests, which is its limit; try again later."
            raise ApiError(429, message, code="rate_limit_exceeded")
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1


async def read_json(request: Request) -> object:
    """A browser sends no other page's JSON without asking first."""
    body = await _read_body(request, "application/json", MOST_BODY_BYTES)
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not JSON: {error!s:.100}.") from None


async def read_form(request: Request) -> dict[str, str | bytes]:
    """A browser does send another page's form, but then says whose it is."""
    origin = request.headers.get("origin")
    if origin is not None and origin != f"{request.url.scheme}://{request.url.netloc}":
        raise ApiError(403, "This server takes no form from another site's page.", code="invalid_origin")
    body = await _read_body(request, "multipart/form-data", MOST_FORM_BYTES)

    async def whole() -> AsyncGenerator[bytes]:
        yield body

    try:
        form = await MultiPartParser(request.headers, whole(), max_files=1, max_fields=_MOST_FIELDS).parse()
    except (MultiPartException, ValueError) as error:
        raise ApiError(400, f"The body is not a form with one file: {error!s:.100}") from None
    try:
        return {name: part if isinstance(part, str) else await part.read() for name, part in form.items()}
    finally:
        await form.close()


async def _read_body(request: Request, kind: str, most_bytes: int) -> bytes:
    too_large = ApiError(413, f"A body may have {most_bytes:,} bytes.", code="request_too_large")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != kind:
        raise ApiError(400, f"Give the header Content-Type: {kind}.")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > most_bytes:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"The body did not come within {BODY_SECONDS} seconds.") from None
    return bytes(body)
