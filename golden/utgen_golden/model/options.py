"""What a model's tensors cannot tell: the keys of `model.toml`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictStr, ValidationError

from utgen_support.errors import InputError

MAX_STEPS = 255  # A token's step count leaves the core in 8 bits.
MAX_LENGTH = 4096

Id = Annotated[int, Field(strict=True, ge=0)]
Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]


class Table(BaseModel):
    """One table of `model.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class EncoderOptions(Table):
    max_steps: Annotated[int, Field(strict=True, ge=1, le=MAX_STEPS)]
    max_length: Annotated[int, Field(strict=True, ge=1, le=MAX_LENGTH)]
    symbols: tuple[StrictStr, ...] | None = None
    separator: StrictStr = ""


class DecoderOptions(EncoderOptions):
    start: Id
    end: Id | None = None


class HaltingOptions(Table):
    threshold: Annotated[float, Field(strict=True, ge=0, le=1)]
    halted: Literal["copy", "evolve"]
    mix: Literal["sum", "blend", "last"]
    remainder_at_cap: StrictBool


class Options(Table):
    format: Literal[1] = 1
    heads: Annotated[int, Field(strict=True, ge=1)]
    norm_place: Literal["post", "pre"]
    coordinates: Literal["attention", "state", "embedding"]
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: Positive = 1e-5
    embedding_scale: Positive = 1.0
    encoder: EncoderOptions | None = None
    decoder: DecoderOptions
    halting: HaltingOptions | None = None

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> Self:
        """Check a user's keys, naming every one that is at fault."""
        try:
            return cls.model_validate(keys)
        except ValidationError as error:
            raise InputError("; ".join(map(_describe, error.errors()[:8]))) from None

    def of(self, stack: str) -> EncoderOptions:
        """The table of the stack called "encoder" or "decoder"."""
        table: EncoderOptions = getattr(self, stack)
        return table


_TABLES: dict[str, type[Table]] = {
    "": Options,
    "encoder": EncoderOptions,
    "decoder": DecoderOptions,
    "halting": HaltingOptions,
}


def _describe(fault: Mapping[str, Any]) -> str:
    *parents, name = map(str, fault["loc"] or ("options",))
    key, table = ".".join([*parents, name]), _TABLES.get(".".join(parents), Table)
    match fault["type"]:
        case "missing":
            choices = getattr(table.model_fields[name].annotation, "__args__", ())
            return f"{key} is missing" + (f" (one of {', '.join(map(repr, choices))})" if choices else "")
        case "extra_forbidden":
            return f"{key} is not a known key (the keys there are {', '.join(table.model_fields)})"
        case "model_type":
            return f"{key} should be a table of keys"
        case "tuple_type":
            return f"{key} should be a list of strings"
        case _:
            return f"{key} {fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.60}"
