"""Who may ask, and how much. Each refusal comes before any work."""

import asyncio
import ipaddress
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.requests import Request

from utgen.server.protocol import ApiError

MOST_BODY_BYTES = 1 << 20
BODY_SECONDS = 30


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
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._key.encode()):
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
    too_large = ApiError(413, f"A body may have {MOST_BODY_BYTES:,} bytes.", code="request_too_large")
    if int(request.headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise too_large
    # A browser sends no other page's JSON without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise ApiError(400, "Give the header Content-Type: application/json.")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MOST_BODY_BYTES:
                    raise too_large
        return json.loads(body)
    except TimeoutError:
        raise ApiError(408, f"The body did not come within {BODY_SECONDS} seconds.") from None
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The body is not JSON: {error!s:.100}.") from None
