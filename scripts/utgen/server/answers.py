"""A completion in the shapes that OpenAI gives it: whole, or in chunks."""

import secrets
import time

from utgen.runtime.completion import Completion

Json = dict[str, object]


class Answer:
    def __init__(self, completion: Completion, model: str, *, is_chat: bool) -> None:
        self._completion, self._is_chat = completion, is_chat
        prefix = "chatcmpl" if is_chat else "cmpl"
        self._head = {"id": f"{prefix}-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def whole(self) -> Json:
        text = self._completion.text
        said: Json = {"message": {"role": "assistant", "content": text}} if self._is_chat else {"text": text}
        return self._object([self._choice(said, is_last=True)], chunk=False) | {"usage": self._usage()}

    def opening(self) -> list[Json]:
        role: Json = {"delta": {"role": "assistant", "content": ""}}
        return [self._object([self._choice(role, is_last=False)], chunk=True)] if self._is_chat else []

    def chunk(self, text: str, *, is_last: bool = False) -> Json:
        said: Json = {"delta": {"content": text} if text else {}} if self._is_chat else {"text": text}
        return self._object([self._choice(said, is_last=is_last)], chunk=True)

    def usage_chunk(self) -> Json:
        return self._object([], chunk=True) | {"usage": self._usage()}

    def _object(self, choices: list[Json], *, chunk: bool) -> Json:
        chat_kind = "chat.completion.chunk" if chunk else "chat.completion"
        kind = chat_kind if self._is_chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices}

    def _choice(self, said: Json, *, is_last: bool) -> Json:
        return {"index": 0, **said, "logprobs": None, "finish_reason": self._finish() if is_last else None}

    def _finish(self) -> str:
        completion = self._completion
        return "stop" if completion.is_stopped or completion.result().finish == "end" else "length"

    def _usage(self) -> Json:
        completion = self._completion
        prompt, made = completion.prompt_tokens, len(completion.tokens)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": made,
            "total_tokens": prompt + made,
            "prompt_tokens_details": {"cached_tokens": completion.kept},
        }
