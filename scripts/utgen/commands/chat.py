"""`utgen.chat`: a conversation, in which each turn pays only for what is new."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, Unpack

from utgen.choices import On, RunChoices, takes_choices
from utgen.cores.decoding import token_limit
from utgen.cores.drafts import Drafts, for_replay
from utgen.cores.inputs import require_text
from utgen.cores.results import Decoded, workload_of
from utgen.cores.subject import ModelLike, Subject
from utgen.runtime.completion import Completion
from utgen.runtime.dialogue import Sampling, chat_ids, open_for_dialogue
from utgen.runtime.opening import open_backend
from utgen.runtime.scheduler import Scheduler
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import replay
from utgen_tb.core.effort import rough_cycles


@dataclass(frozen=True)
class Turn:
    """Of the `prompt_tokens`, which are the whole conversation so far, the core already had those `kept`.

    A simulator or a device counts the `cycles`. On a golden model they are `predicted`, and only roughly.
    """

    input: str
    text: str
    tokens: list[int]
    prompt_tokens: int
    kept: int
    cycles: int | None
    predicted: bool
    finish: Literal["end", "limit", "context", "interrupted"]
    saturations: int
    drafts: Drafts | None = None


class Chat:
    """`messages` is the conversation so far, and may be changed. Close it, or use it in a `with` block."""

    def __init__(
        self, subject: Subject, on: On, device: str | None, settings: Settings, system: str | None
    ) -> None:
        self._settings = settings
        self._opening = [] if system is None else [{"role": "system", "content": system}]
        self._predicts = device is None and on in ("float", "integer")
        self._has_integers = on != "float"
        self.messages = [*self._opening]
        # This refuses a model that cannot chat, before any long work.
        chat_ids(subject.model, [*self.messages, {"role": "user", "content": ""}])
        self._subject = subject.for_chat()
        with ExitStack() as stack:
            backend = stack.enter_context(open_backend(self._subject, on, device))
            backend.require(settings)
            self._scheduler = stack.enter_context(Scheduler(backend))
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def clear(self) -> None:
        """Begin again, with the same system message."""
        self.messages = [*self._opening]

    def say(self, message: str, on_text: Callable[[str], object] | None = None) -> Turn:
        """Ctrl-C stops the reply, and what has come of it stays in the conversation.

        A message that does not fit the context is refused, and leaves the conversation as it was.
        """
        asked = [*self.messages, {"role": "user", "content": message}]
        completion = Completion(self._subject, chat_ids(self._subject.model, asked), self._settings)
        with suppress(KeyboardInterrupt):
            completion.run(self._scheduler, on_text)
        self.messages = [*asked, {"role": "assistant", "content": completion.text}]
        tokens = completion.tokens
        result = completion.result() if tokens else None
        if result and self._predicts:
            result = self._predict(result, completion.kept)
        return Turn(
            input=message,
            text=completion.text,
            tokens=[token.id for token in tokens],
            prompt_tokens=completion.prompt_tokens,
            kept=completion.kept,
            cycles=result.cycles if result else None,
            predicted=self._predicts,
            finish=result.finish if result and completion.is_over else "interrupted",
            saturations=tokens[-1].saturations if tokens else 0,
            drafts=result.drafts if result else None,
        )

    @cached_property
    def _design(self) -> Design:
        return self._subject.design(outlined=not self._has_integers)

    def _predict(self, result: Decoded, kept: int) -> Decoded:
        workload = workload_of(self._subject.model, result, kept)
        workload = workload if self._has_integers else replace(workload, ids=())
        design, drafts = for_replay(self._subject, self._design, workload), None
        if design.config.guesses and workload.ids:
            drafts = Drafts.replayed(
                len(result.tokens), replay(design, workload, self._settings, waits=False)
            )
        return replace(result, cycles=rough_cycles(design, workload, self._settings), drafts=drafts)


@takes_choices()
def chat(
    model: ModelLike,
    *,
    on: On = "integer",
    device: str | None = None,
    system: str | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    min_p: float | None = None,
    seed: int = 0,
    **choices: Unpack[RunChoices],
) -> Chat:
    """Open a conversation with a model that has a chat template. The arguments are `decode`'s.

    Where one for sampling is left out, it is that of the model's `generation_config.json`. The context is
    the model's own, up to 4,096.
    """
    limit = token_limit(max_tokens)
    sampling = Sampling(temperature, top_k, top_p, min_p, choices["repetition_penalty"])
    subject = open_for_dialogue(model, choices)
    require_text(subject.model, "chat")
    return Chat(subject, on, device, sampling.settings(subject.model, seed, limit), system)
