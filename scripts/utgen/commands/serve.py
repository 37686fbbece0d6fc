"""`utgen.serve`: OpenAI's HTTP API, for a model or a core."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import Unpack

import uvicorn

from utgen.choices import On, RunChoices, takes_choices
from utgen.cores.inputs import its_use
from utgen.cores.subject import ModelLike
from utgen.runtime.dialogue import Sampling, open_for_dialogue
from utgen.runtime.opening import open_backend
from utgen.runtime.scheduler import Scheduler
from utgen.server.app import application
from utgen.server.guard import Guard, is_loopback
from utgen.server.service import Service
from utgen_golden.support.errors import InputError

KEY_VARIABLE = "UTGEN_API_KEY"
_SPARE_CONNECTIONS = 512  # besides those of the requests that it holds
_GRACE_SECONDS = 2  # for the replies under way, when it is stopped


@takes_choices()
def serve(
    model: ModelLike,
    *,
    listen: str = "127.0.0.1:8000",
    api_key: str | None = None,
    max_waiting: int = 64,
    on: On = "integer",
    device: str | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    seed: int | None = None,
    on_ready: Callable[[str, Callable[[], None]], object] | None = None,
    **choices: Unpack[RunChoices],
) -> None:
    """Answer requests under /v1 until it is stopped. The arguments for sampling are a request's defaults.

    Any host but a loopback one needs an `api_key`, which may also come from the variable UTGEN_API_KEY. Up
    to `max_waiting` requests wait beside those in the core. `on_ready` is given the URL, and a function that
    stops the server. Port 0 takes any that is free.
    """
    key = _key(api_key or os.environ.get(KEY_VARIABLE, ""))
    host, port = _address(listen, key)
    if not (isinstance(max_waiting, int) and max_waiting >= 0):
        raise InputError(f"--max-waiting is {max_waiting!r}; give a whole number from 0")
    sampling = Sampling(temperature, top_k, top_p, min_p, choices["repetition_penalty"])
    with _bound(host, port) as listener:  # before the long work, so that a port in use is said at once
        subject = open_for_dialogue(model, choices)
        if subject.model.options.pooling and not subject.model.options.embeds:
            raise InputError(f"OpenAI's API has no route for such a model; {its_use(subject.model)}")
        defaults = sampling.settings(subject.model, seed or 0)
        with open_backend(subject, on, device) as backend, Scheduler(backend) as scheduler:
            backend.require(defaults)
            name = os.fspath(model) if isinstance(model, str | PathLike) else "model"
            most = backend.capacity + max_waiting
            service = Service(name, subject, subject.for_chat(), scheduler, Guard(key, most), sampling, seed)
            config = uvicorn.Config(
                application(service),
                log_level="warning",
                lifespan="off",
                proxy_headers=False,
                limit_concurrency=most + _SPARE_CONNECTIONS,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
            server = uvicorn.Server(config)
            listener.listen()
            if on_ready:
                where = f"[{host}]" if ":" in host else host
                url = f"http://{where}:{listener.getsockname()[1]}/v1"
                on_ready(url, lambda: setattr(server, "should_exit", True))
            with suppress(KeyboardInterrupt):
                server.run([listener])


def _key(given: str) -> str | None:
    """One that comes from a file may bring a byte-order mark and a line's end."""
    key = given.removeprefix("\ufeff").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("no client could send that key in a header; give one line of ASCII")
    return key or None


def _address(listen: str, key: str | None) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    host = host.removeprefix("[").removesuffix("]")
    if not (host and port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) < 1 << 16):
        raise InputError(f"--listen is {listen!r:.60}; give HOST:PORT, such as 127.0.0.1:8000")
    if key is None and not is_loopback(host):
        raise InputError(
            f"others could reach {host}, so the server needs a key; set {KEY_VARIABLE}, or give --api-key"
        )
    return host, int(port)


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}; give another --listen") from None
    return listener
