"""`utgen serve`, with OpenAI's own client on the loopback."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import utgen
from utgen.runtime.golden import IntegerBackend
from utgen.server.guard import MOST_BODY_BYTES

ASKED = [{"role": "user", "content": "the cat"}]


@pytest.fixture(scope="module")
def client(serving, talker):
    with serving(talker) as client:
        yield client


@pytest.fixture(scope="module")
def name(talker):
    return str(talker)


def post(client, body, **headers):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port)
    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"} | headers)
    response = connection.getresponse()
    return response.status, json.load(response)["error"]["message"]


def test_a_reply_is_decodes_whole_or_streamed(client, talker, name):
    assert [model.id for model in client.models.list()] == [client.models.retrieve(name).id] == [name]
    sampled = {"temperature": 1.2, "top_p": 0.9, "seed": 5, "max_tokens": 12}
    more = {"top_k": 30, "min_p": 0.01, "repetition_penalty": 1.2}
    [wanted] = utgen.decode(talker, "the cat", chat=True, **sampled, **more)
    options = {"model": name, "messages": ASKED, "extra_body": more, "n": 1, "presence_penalty": 0, **sampled}
    whole = client.chat.completions.create(**options)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (wanted.text, "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(wanted.input_ids), 12)

    *chunks, last, counts = client.chat.completions.create(
        **options, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == wanted.text
    assert last.choices[0].finish_reason == "length"
    assert counts.usage.prompt_tokens_details.cached_tokens == len(wanted.input_ids) - 1

    [plain] = utgen.decode(talker, "the cat", max_tokens=16)
    for prompt in ("the cat", ["the cat"], plain.input_ids):
        assert client.completions.create(model=name, prompt=prompt).choices[0].text == plain.text
    again = [*ASKED, whole.choices[0].message.model_dump(), *ASKED]
    assert (
        client.chat.completions.create(model=name, messages=again, max_tokens=1).usage.completion_tokens == 1
    )


def test_a_stop_string_that_spans_tokens_is_never_shown_in_part(client, name):
    options = {"model": name, "prompt": "sat", "max_tokens": 40, "temperature": 2, "seed": 1}
    pieces = [chunk.choices[0].text for chunk in client.completions.create(**options, stream=True)]
    text, stop = "".join(pieces), pieces[5][-1] + pieces[6] + pieces[7][0]
    stops = [stop, pieces[2] + "never"]
    chunks = [chunk.choices[0] for chunk in client.completions.create(**options, stop=stops, stream=True)]
    assert "".join(chunk.text for chunk in chunks) == text[: text.index(stop)]
    assert chunks[-1].finish_reason == "stop"
    assert client.completions.create(**options, stop=stop).choices[0].text == text[: text.index(stop)]


@pytest.mark.parametrize(
    ("options", "param", "code"),
    [
        ({"n": 2}, "n", "unsupported_parameter"),
        ({"frequency_penalty": 0.5}, "frequency_penalty", "unsupported_parameter"),
        ({"logit_bias": {"3": 1}}, "logit_bias", "unsupported_parameter"),
        ({"extra_body": {"typical_p": 0.5}}, "typical_p", "unsupported_parameter"),
        ({"logprobs": True}, "logprobs", "invalid_value"),
        ({"temperature": 0.001}, "temperature", "invalid_value"),
        ({"top_p": 2}, "top_p", "invalid_value"),
        ({"stop": list("abcde")}, "stop", "invalid_value"),
        ({"messages": [{"role": "tool", "content": "1"}]}, "messages.0.role", "invalid_value"),
        ({"messages": [{"role": "user", "content": "x" * 99}]}, "messages", "context_length_exceeded"),
        ({"max_tokens": 96}, "messages", "context_length_exceeded"),
        ({"model": "gpt-4"}, "model", "model_not_found"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_in_openais_form(client, name, options, param, code):
    with pytest.raises((openai.BadRequestError, openai.NotFoundError)) as raised:
        client.chat.completions.create(**{"model": name, "messages": ASKED} | options)
    assert (raised.value.param, raised.value.code) == (param, code)


def test_a_bad_body_is_refused(client):
    assert post(client, "{")[0] == post(client, "[" * 100_000)[0] == post(client, "[]")[0] == 400
    assert post(client, r'{"prompt": "\ud800"}')[0] == post(client, '{"prompt": [999]}')[0] == 400
    assert post(client, '{"prompt": "a"}', **{"Content-Type": "text/plain"})[0] == 400
    assert post(client, '{"prompt": "a"}', Host="example.invalid")[0] == 403
    assert post(client, None, **{"Content-Length": str(MOST_BODY_BYTES + 1)})[0] == 413
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model="any", input="a")


def test_32_clients_of_which_some_hang_up_each_get_their_own_reply(client, talker, name):
    prompts = [f"{'the cat' * (number % 3)}{number}" for number in range(32)]
    wanted = utgen.decode(talker, prompts, max_tokens=10)

    def ask(number):
        tokens = 80 if number % 4 == 1 else 10
        with client.completions.create(
            model=name, prompt=prompts[number], max_tokens=tokens, stream=True
        ) as chunks:
            return (
                next(chunks) and None if tokens == 80 else "".join(chunk.choices[0].text for chunk in chunks)
            )

    with ThreadPoolExecutor(32) as pool:
        found = list(pool.map(ask, range(32)))
    assert found == [None if number % 4 == 1 else result.text for number, result in enumerate(wanted)]


def test_a_key_the_limit_on_waiting_and_the_abort_after_a_hang_up(serving, talker, name, monkeypatch):
    aborted, abort = threading.Event(), IntegerBackend.abort
    receive = IntegerBackend.receive
    monkeypatch.setattr(IntegerBackend, "abort", lambda self: (abort(self), aborted.set()))
    # Until then the core is slow.
    monkeypatch.setattr(IntegerBackend, "receive", lambda self: receive(self) if aborted.wait(0.01) else None)
    with serving(talker, api_key="\ufeffsecret\r\n", max_waiting=0) as stranger:
        with pytest.raises(openai.AuthenticationError):
            stranger.models.list()
        client = stranger.with_options(api_key="secret")
        with client.chat.completions.create(model=name, messages=ASKED, stream=True) as chunks:
            next(chunks)
            with pytest.raises(openai.RateLimitError):
                client.completions.create(model=name, prompt="a")
        assert aborted.wait(60)
        [wanted] = utgen.decode(talker, "a", max_tokens=16)
        assert client.completions.create(model=name, prompt="a").choices[0].text == wanted.text


def test_another_host_needs_a_key(command, monkeypatch):
    monkeypatch.delenv("UTGEN_API_KEY", raising=False)
    monkeypatch.setattr("utgen.commands.serve._bound", lambda *_: pytest.fail("It would have listened"))
    assert "needs a key" in command("serve", "reverse", "--listen", "0.0.0.0:8000", status=2)["error"]
    assert (
        "needs a key"
        in command("serve", "reverse", "--listen", "0.0.0.0:1", "--api-key", " ", status=2)["error"]
    )
    assert "one line of ASCII" in command("serve", "reverse", "--api-key", "a\nb", status=2)["error"]
    assert "give HOST:PORT" in command("serve", "reverse", "--listen", "8000", status=2)["error"]
