"""The routes of embedders and speech models. Each checks a request, and gives the work that is left."""

import base64
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Send

from utgen.cores.recordings import Recording
from utgen.runtime.completion import Completion
from utgen.runtime.dialogue import Sampling
from utgen.runtime.pooling import Text
from utgen.runtime.transcription import Transcription
from utgen.server.guard import read_form, read_json
from utgen.server.jobs import Work, as_json, finish
from utgen.server.protocol import ApiError, EmbeddingBody, TranscriptionBody, parse
from utgen.server.service import Service
from utgen_golden.formats.sound import decode_sound
from utgen_golden.model.mel import Sound
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import InputError

_MOST_SECONDS = 1800  # of a recording. A small file can hold hours of silence.


async def embeddings(service: Service, request: Request) -> Work:
    service.require_route("embeddings")
    body, subject = parse(EmbeddingBody, await read_json(request)), service.subject
    service.require_name(body.model)
    if body.dimensions not in (None, width := subject.model.width):
        raise ApiError(400, f"This model's vectors have {width} dimensions.", param="dimensions")
    with _refusing("input"):
        texts = await run_in_threadpool(lambda: [Text.of(subject, given) for given in body.input])

    async def work(send: Send) -> Response:
        found = []
        for index, text in enumerate(texts):
            await finish(service.scheduler, completion := Completion(subject, text.ids, Settings()))
            vector = _encoded(completion.tokens[-1].vector, body.encoding_format)
            found.append(
                {"object": "embedding", "index": index, "embedding": vector, "truncated": text.truncated}
            )
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(len(text.ids) for text in texts))
        return as_json({"object": "list", "data": found, "model": service.name, "usage": usage})

    return work


async def transcriptions(service: Service, request: Request) -> Work:
    service.require_route("audio/transcriptions")
    body, subject = parse(TranscriptionBody, await read_form(request)), service.subject
    service.require_name(body.model)
    options = subject.model.options
    assert options.speech is not None
    rate = options.speech.sample_rate
    with _refusing("file"):
        sound = await run_in_threadpool(_sound, body.file, rate)
    with _refusing("temperature"):
        settings = service.settings(Sampling(body.temperature))
    with _refusing("language"):
        transcription = Transcription(
            subject, Recording(options, "file", sound), settings, body.language or None
        )

    async def work(send: Send) -> Response:
        async for completion in iterate_in_threadpool(transcription.completions()):
            await finish(service.scheduler, completion)
        result = transcription.result()
        text = result.text.strip()
        if body.response_format == "text":
            return PlainTextResponse(f"{text}\n")
        more = {"task": "transcribe", "language": result.language, "duration": len(sound) / rate}
        return as_json(
            {"text": text, "finish": result.finish} | (more if body.response_format != "json" else {})
        )

    return work


def _sound(upload: bytes, rate: int) -> Sound:
    with tempfile.TemporaryFile() as file:
        file.write(upload)
        file.seek(0)
        return decode_sound(file, rate, _MOST_SECONDS)


@contextmanager
def _refusing(param: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise ApiError(400, f"{param}: {error}.", param=param, code="invalid_value") from None


def _encoded(vector: Sequence[float], encoding: str) -> str | list[float]:
    return base64.b64encode(np.array(vector, "<f4").tobytes()).decode() if encoding == "base64" else [*vector]
