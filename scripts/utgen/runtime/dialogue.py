"""What `chat` and `serve` share: a model opened for conversations, its prompts, and its own way to sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike

from utgen.choices import RunChoices
from utgen.cores.subject import ModelLike, Subject
from utgen.store.folder import is_core
from utgen_golden.formats.model_folder import read_model
from utgen_golden.model.chat import Message
from utgen_golden.model.settings import Settings
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError

MOST_DEFAULT_CONTEXT = 4096


class ContextExceeded(InputError):
    """A conversation is never cut in silence."""


@dataclass(frozen=True)
class Sampling:
    """A user's wishes. None leaves one to the model's `generation_config.json`."""

    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None

    def over(self, defaults: "Sampling") -> "Sampling":
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})

    def settings(self, model: Model, seed: int, token_limit: int = 0) -> Settings:
        own = model.checkpoint
        whole = self.over(Sampling(own.temperature, own.top_k, own.top_p, own.min_p))
        if whole.temperature and own.uncomputed_cuts:
            raise InputError(
                f"the model samples with {', '.join(own.uncomputed_cuts)}, which utgen does not compute; "
                "give --temperature 0, or remove that from its generation_config.json"
            )
        settings = Settings.sampling(
            whole.temperature or 0,
            seed,
            top_k=whole.top_k or 0,
            top_p=1 if whole.top_p is None else whole.top_p,
            min_p=whole.min_p or 0,
            repetition_penalty=whole.repetition_penalty,
        )
        return replace(settings, token_limit=token_limit)


def open_for_dialogue(model: ModelLike, choices: RunChoices) -> Subject:
    """A published model gets the context that it was trained on. The penalty is left to each request."""
    choices = choices | {"repetition_penalty": None}
    is_open = choices["context"] is None and not choices["core"]
    if is_open and isinstance(model, str | PathLike) and not is_core(model):
        trained = read_model(model, weights=False).checkpoint.trained_length
        choices["context"] = trained and min(trained, MOST_DEFAULT_CONTEXT)
    return Subject(model, **choices)


def chat_ids(model: Model, messages: Sequence[Message]) -> list[int]:
    if model.tokenizer is None:
        raise InputError("the model has no tokenizer, and so no chat template; `utgen decode` runs it")
    return fitting(model, model.tokenizer.encode(model.tokenizer.chat(messages), framed=False))


def fitting(model: Model, ids: list[int]) -> list[int]:
    if len(ids) > model.longest_input:
        raise ContextExceeded(
            f"the context has room for {model.longest_input:,} tokens, and this would be {len(ids):,}; send "
            "less, or give a larger --context"
        )
    return model.check_input(ids)
