"""Whatever a client sends, the server gives a reply or an error in OpenAI's form, and goes on as before."""

import http.client
import json
import random
from contextlib import closing

import pytest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VALUES = [0, -1, 1, 2.5, 1e-300, 1e300, 1 << 64, 10**400, float("nan"), True, None, [], {}, [[]], [""], [-1]]
VALUES += ["", " ", "\0", "\ud800", "é" * 300, "{{ 1 }}", "</s>", [1, "a"], [[1 << 70]], [True], {"a": {}}]
HEADERS = ["Host", "Origin", "Content-Type", "Authorization", "Accept", "Content-Encoding"]
HEADER_VALUES = ["", "[", "localhost:x", "[::1", "\xff\xfe", "multipart/form-data", "null", "a" * 5000]
HEADER_VALUES += [f"multipart/form-data; {more}" for more in ('boundary=""', "boundary=B; charset=x")]
PATHS = ["/", "/v1/models/", "/v1/models/%00%ff", "/v1/models/../..", "//[", "/v1/completions/", "*"]

SAMPLING = {"max_tokens": 2, "temperature": 1, "top_k": 5, "top_p": 0.9, "min_p": 0.1, "seed": 1, "n": 1}
SAMPLING |= {"repetition_penalty": 1.1, "stop": ["zz"], "stream_options": {"include_usage": True}}
MESSAGES = [{"role": "system", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "b"}]}]
BODIES = {
    "chat/completions": SAMPLING | {"messages": MESSAGES, "stream": False},
    "completions": SAMPLING | {"prompt": [5, 6], "stream": True},
    "embeddings": {"input": ["the cat", "sat"], "encoding_format": "base64", "dimensions": 24},
    "audio/transcriptions": {"language": "en", "temperature": 0, "response_format": "verbose_json"},
}


def changed(value, generator):
    """With one of its parts, at any depth, replaced or left out."""
    if not (isinstance(value, dict | list) and generator.random() < 0.7 + 0.25 * isinstance(value, dict)):
        return generator.choice(VALUES)
    copy = value.copy()
    key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if generator.random() < 0.1:
        del copy[key]
    else:
        copy[key] = changed(value[key], generator)
    return copy


def as_form(fields, sound):
    named = fields.items() if isinstance(fields, dict) else ()
    parts = [(f'name="{name}"', str(value).encode(errors="surrogatepass")) for name, value in named]
    parts.append(('name="file"; filename="a.wav"', sound))
    heads = (f"--B\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + body for head, body in parts)
    return b"\r\n".join([*heads, b"--B--\r\n"])


class Route:
    def __init__(self, url, name, sound):
        self.url, self.name, self.sound = url, name, sound

    def ask(self, fields, *, spoil=bytes, headers=(), method="POST", path=None):
        is_form = self.name.startswith("audio")
        body = as_form(fields, self.sound) if is_form else json.dumps(fields).encode()
        kind = "multipart/form-data; boundary=B" if is_form else "application/json"
        with closing(http.client.HTTPConnection(self.url.host, self.url.port, timeout=60)) as connection:
            path = path or f"/v1/{self.name}"
            connection.request(method, path, spoil(body), {"Content-Type": kind} | dict(headers))
            response = connection.getresponse()
            return response.status, response.read()

    def ask_wrongly(self, generator, spoiled):
        fields = BODIES[self.name]
        match generator.randrange(8):
            case 0 | 1:
                return self.ask(fields, spoil=lambda body: spoiled(body[:600], generator) + body[600:])
            case 2:
                return self.ask(fields, headers={generator.choice(HEADERS): generator.choice(HEADER_VALUES)})
            case 3:
                method = generator.choice(["GET", "POST", "PUT"])
                return self.ask(fields, method=method, path=generator.choice([None, *PATHS]))
        return self.ask(changed(fields, generator))

    def usual_reply(self):
        status, text = self.ask({key: value for key, value in BODIES[self.name].items() if key != "stream"})
        assert status == 200, text
        return {key: value for key, value in json.loads(text).items() if key in ("choices", "data", "text")}


@pytest.mark.parametrize("name", BODIES)
def test_every_route(serving, talker, embedder, checkpoint, clip, spoiled, seeds, name):
    model = checkpoint("whisper") if "audio" in name else embedder if name == "embeddings" else talker
    with serving(model) as client:
        route = Route(client.base_url, name, clip(0.05).read_bytes())
        usual, statuses = route.usual_reply(), set()
        for seed in seeds:
            status, text = route.ask_wrongly(random.Random(seed), spoiled)
            statuses.add(status)
            if status == 200:
                assert b'"error"' not in text, f"seed {seed}"
                assert text.endswith(b"data: [DONE]\n\n") or json.loads(text, parse_constant=pytest.fail)
            else:
                assert 400 <= status < 500, f"seed {seed}: {text}"
                assert 10 < len(json.loads(text)["error"]["message"]) < 500, f"seed {seed}"
        assert statuses > {200, 400}
        assert route.usual_reply() == usual != {}
