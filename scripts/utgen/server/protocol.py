"""The bodies of OpenAI's requests, and its form of errors. What cannot be honoured is refused by name."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from utgen.runtime.dialogue import Sampling
from utgen_golden.model.settings import (
    LEAST_PENALTY,
    LEAST_TEMPERATURE,
    MOST_PENALTY,
    MOST_TEMPERATURE,
    MOST_TOP_K,
)

MOST_STOPS, LONGEST_STOP = 4, 256
MOST_TEXTS = 2048  # in a request for embeddings

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Stop = Annotated[str, Field(min_length=1, max_length=LONGEST_STOP)]
Body = TypeVar("Body", bound="Named")

# Parameters that utgen does not compute, and the values at which they do nothing. Null always does nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "function_call": ("none",),
    "functions": ([],),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "n": (1,),
    "parallel_tool_calls": (True, False),
    "presence_penalty": (0,),
    "response_format": ({"type": "text"},),
    "service_tier": ("auto", "default"),
    "store": (False,),
    "suffix": ("",),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
    "top_logprobs": (0,),
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        kinds = {429: "rate_limit_error", 500: "server_error"}
        kind = kinds.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class StreamOptions(Strict):
    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class Named(Strict):
    model: str | None = None


class Common(Named):
    max_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=MOST_TEMPERATURE)] | None = None
    top_k: Annotated[int, Field(ge=0, le=MOST_TOP_K)] | None = None
    top_p: Share | None = None
    min_p: Share | None = None
    repetition_penalty: Annotated[float, Field(ge=LEAST_PENALTY, le=MOST_PENALTY)] | None = None
    seed: int | None = None
    stop: Annotated[list[Stop], Field(max_length=MOST_STOPS)] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    # These only label a request.
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None

    @field_validator("temperature")
    @classmethod
    def _within_reach(cls, temperature: float) -> float:
        if 0 < temperature < LEAST_TEMPERATURE:
            raise ValueError(f"give 0 for greedy, or at least {LEAST_TEMPERATURE}")
        return temperature

    @field_validator("stop", mode="before")
    @classmethod
    def _listed(cls, stop: object) -> object:
        return [stop] if isinstance(stop, str) else stop

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_k, self.top_p, self.min_p, self.repetition_penalty)


class TextPart(Strict):
    type: Literal["text"]
    text: str


class Message(Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[TextPart]
    annotations: Annotated[list[object], Field(max_length=0)] = []

    @field_validator("content", mode="before")
    @classmethod
    def _in_parts(cls, content: object) -> object:
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    @property
    def plain(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "".join(part.text for part in self.content)}


class ChatBody(Common):
    messages: Annotated[list[Message], Field(min_length=1)]
    max_completion_tokens: Count | None = None
    logprobs: Literal[False] = False

    @field_validator("messages", mode="before")
    @classmethod
    def _without_nulls(cls, messages: object) -> object:
        """A client may send a reply back as it got it."""
        return [_stated(each) for each in messages] if isinstance(messages, list) else messages


class TextBody(Common):
    prompt: str | list[int]

    @field_validator("prompt", mode="before")
    @classmethod
    def _alone(cls, prompt: object) -> object:
        if isinstance(prompt, list) and any(isinstance(each, str | list) for each in prompt):
            if len(prompt) > 1:
                raise ValueError("send one prompt in each request")
            return prompt[0]
        return prompt


class EmbeddingBody(Named):
    input: Annotated[list[str] | list[list[int]], Field(min_length=1, max_length=MOST_TEXTS)]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: Count | None = None
    user: str | None = None

    @field_validator("input", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        is_ids = isinstance(given, list) and given and isinstance(given[0], int)
        return [given] if isinstance(given, str) or is_ids else given


class TranscriptionBody(Named):
    """A form, whose numbers are text."""

    file: bytes
    language: str | None = None
    response_format: Literal["json", "text", "verbose_json"] = "json"
    temperature: Annotated[float, Field(ge=0, le=256, strict=False)] | None = None
    prompt: Literal[""] = ""
    stream: Literal["false", "False"] = "false"


def parse(kind: type[Body], keys: object) -> Body:
    if not isinstance(keys, dict):
        raise ApiError(400, "The body should be a JSON object.")
    stated = {key: value for key, value in _stated(keys).items() if value not in _NEUTRAL.get(key, ())}
    try:
        return kind.model_validate(stated)
    except ValidationError as error:
        fault = error.errors()[0]
        place = fault["loc"]
        if place[:1] in (("prompt",), ("input",)):  # The rest would only name a member of the union.
            place = place[:1]
        name = ".".join(map(str, place))[:100]
        if fault["type"] == "extra_forbidden":
            message = f"This server cannot honour {name}; leave it out."
            raise ApiError(400, message, param=name, code="unsupported_parameter") from None
        raise ApiError(400, f"{name}: {fault['msg']}.", param=name or None, code="invalid_value") from None


def _stated(keys: Any) -> Any:
    return (
        {key: value for key, value in keys.items() if value is not None} if isinstance(keys, dict) else keys
    )
