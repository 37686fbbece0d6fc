"""What every route works with: the model, its backend and its defaults."""

import secrets
from dataclasses import dataclass

from utgen.cores.decoding import token_limit
from utgen.cores.subject import Subject
from utgen.runtime.completion import Completion
from utgen.runtime.dialogue import ContextExceeded, Sampling, chat_ids, fitting
from utgen.runtime.scheduler import Scheduler
from utgen.server.guard import Guard
from utgen.server.protocol import ApiError, ChatBody, TextBody
from utgen_golden.model.settings import Settings
from utgen_golden.model.sources import reply_room
from utgen_golden.numbers import RANDOM_BITS
from utgen_golden.support.errors import InputError

_USUAL_TEXT_TOKENS = 16  # OpenAI's, for a completion that names no limit


@dataclass(frozen=True)
class Service:
    """`chatting` is `subject`, with replies that also end where the chat template ends a turn."""

    name: str
    subject: Subject
    chatting: Subject
    scheduler: Scheduler
    guard: Guard
    sampling: Sampling
    seed: int | None  # for a request that names none; None: a new one each time

    def require_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            message = f"This server has only the model {self.name!r}."
            raise ApiError(404, message, param="model", code="model_not_found")

    def require_route(self, route: str) -> None:
        options = self.subject.model.options
        own = "audio/transcriptions" if options.speech else "embeddings" if options.embeds else "completions"
        if route != own:
            raise ApiError(404, f"This model answers at /v1/{own}.", param="model")

    def completion(self, body: ChatBody | TextBody) -> Completion:
        self.require_name(body.model)
        self.require_route("completions")
        is_chat = isinstance(body, ChatBody)
        try:
            ids, limit = self._prompt(body)
            settings = self.settings(body.sampling, body.seed, limit)
        except ContextExceeded as error:
            param = "messages" if is_chat else "prompt"
            raise ApiError(400, str(error), param=param, code="context_length_exceeded") from None
        except InputError as error:
            raise ApiError(400, str(error)) from None
        return Completion(self.chatting if is_chat else self.subject, ids, settings, body.stop)

    def settings(self, sampling: Sampling, seed: int | None = None, limit: int | None = None) -> Settings:
        seed = next(each for each in (seed, self.seed, secrets.randbits(RANDOM_BITS)) if each is not None)
        settings = sampling.over(self.sampling).settings(
            self.subject.model, seed % (1 << RANDOM_BITS), token_limit(limit)
        )
        self.scheduler.backend.require(settings)
        return settings

    def _prompt(self, body: ChatBody | TextBody) -> tuple[list[int], int | None]:
        """Its ids, and the most tokens that may follow."""
        model = self.subject.model
        if isinstance(body, ChatBody):
            ids = chat_ids(model, [message.plain for message in body.messages])
            asked, usual = body.max_completion_tokens or body.max_tokens, None
        else:
            prompt = body.prompt
            ids = fitting(model, model.source_symbols.parse(prompt) if isinstance(prompt, str) else prompt)
            asked, usual = body.max_tokens, _USUAL_TEXT_TOKENS
        room = reply_room(model.options, ids)
        if asked and asked > room:
            raise ContextExceeded(
                f"the context has room for {room:,} tokens after these {len(ids):,}, and {asked:,} were "
                "asked for; ask for fewer, or give a larger --context"
            )
        return ids, asked or usual
