"""What a model's tensors cannot tell: the keys of `model.toml`."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictStr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from utgen_golden.support.errors import InputError

MAX_STEPS = 255  # A token's step count leaves the core in 8 bits.
MAX_INNER_STEPS = 32  # Each has instructions of its own.
MAX_LENGTH = 32768
MAX_PREAMBLE = 3  # tokens. A table of bans tells no more positions apart.
MAX_BANDS = 1023
FRAMES_A_POSITION = 2

Id = Annotated[int, Field(strict=True, ge=0)]
Count = Annotated[int, Field(strict=True, ge=1)]
Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]
Scale = Annotated[float, Field(strict=True, ge=1e-12, le=1e12, allow_inf_nan=False)]
Pattern = Annotated[tuple[StrictBool, ...], Field(min_length=1)]
"""Which layers have something: from the prelude's to the coda's, in order. A short one repeats."""

Activation = Literal["relu", "gelu", "gelu_tanh", "silu", "relu_squared"]
NormPlace = Literal["post", "pre", "sandwich", "both"]
Positions = Literal["added", "rotary", "relative", "none"]
Injection = Literal["none", "add", "linear"]
Halted = Literal["copy", "evolve", "reuse"]
NormName = Literal["layers", "heads", "embedding_norm", "inner_norm", "step_norm", "coda_norm", "norm"]

# These are stated even where they have their defaults, since a reader would otherwise have to look them up.
_ALWAYS_STATED = {"format", "norm", "norm_epsilon", "embedding_scale", "base", "buckets", "max_distance"}


class Table(BaseModel):
    """One table of `model.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, keys: Mapping[str, object]) -> Self:
        """Check a user's keys, naming every one that is at fault."""
        try:
            return cls.model_validate(keys)
        except ValidationError as error:
            faults = dict.fromkeys(_describe(cls, fault) for fault in error.errors()[:8])
            raise InputError("; ".join(faults)) from None

    def stated(self) -> dict[str, object]:
        """The keys that are worth writing down. `parse` gives the same table back from them."""
        keys: dict[str, object] = {}
        for name, value in self:
            if isinstance(value, Table):
                keys[name] = value.stated()
            elif name in _ALWAYS_STATED or value != type(self).model_fields[name].default:
                keys[name] = value
        return keys


class EncoderOptions(Table):
    max_steps: Annotated[int, Field(strict=True, ge=1, le=MAX_STEPS)]
    max_length: Annotated[int, Field(strict=True, ge=1, le=MAX_LENGTH)]
    symbols: tuple[StrictStr, ...] | None = None
    separator: StrictStr = ""


class DecoderOptions(EncoderOptions):
    start: Id | None = None
    end: Id | tuple[Id, ...] | None = None

    @property
    def ends(self) -> tuple[int, ...]:
        """Every id that ends a reply."""
        return (self.end,) if isinstance(self.end, int) else self.end or ()


class HaltingOptions(Table):
    rule: Literal["act", "survival"] = "act"
    threshold: Annotated[float, Field(strict=True, ge=0, le=1)]
    halted: Halted
    mix: Literal["sum", "blend", "last"]
    remainder_at_cap: StrictBool


class RotaryOptions(Table):
    base: Scale = 10000.0
    pairs: Literal["halves", "adjacent"] = "halves"
    scaling: Literal["default", "linear", "llama3", "longrope"] = "default"
    factor: Scale = 1.0
    low_frequency_factor: Scale = 1.0
    high_frequency_factor: Scale = 4.0
    original_length: Count = 8192
    size: Annotated[int, Field(strict=True, ge=2, multiple_of=2)] | None = None  # of a head's part that turns
    pair_factors: tuple[Scale, ...] | None = None
    amplitude: Scale | None = None

    def conflicts(self, table: str, length: int) -> dict[str, object]:
        """Each message, with whether it applies to a model of `length` positions."""
        longrope = self.scaling == "longrope"
        return {
            f'{table}.factor needs scaling = "linear" or "llama3"': (
                self.factor != 1 and self.scaling not in ("linear", "llama3")
            ),
            f"{table}.high_frequency_factor must exceed low_frequency_factor": (
                self.high_frequency_factor <= self.low_frequency_factor
            ),
            f'{table}.pair_factors and scaling = "longrope" need each other': (
                longrope != (self.pair_factors is not None)
            ),
            "utgen computes longrope only within its original length, so the model needs --context "
            f"{self.original_length} or less": longrope and self.original_length < length,
        }


class RelativeOptions(Table):
    buckets: Annotated[int, Field(strict=True, ge=4, le=2 * MAX_LENGTH)] = 32
    max_distance: Count = 128


class SpeechOptions(Table):
    """The encoder reads log-mel frames: one of `bands` for each `hop` samples, over a `window` of them."""

    bands: Annotated[int, Field(strict=True, ge=1, le=MAX_BANDS)]
    sample_rate: Annotated[int, Field(strict=True, ge=1000, le=192_000)] = 16000
    window: Annotated[int, Field(strict=True, ge=2, le=8192)] = 400
    hop: Annotated[int, Field(strict=True, ge=16, le=2048)] = 160
    languages: dict[StrictStr, Count] = {}  # the id of each code

    @property
    def position_size(self) -> int:
        return FRAMES_A_POSITION * self.bands


class PoolingOptions(Table):
    """The decoder has no layers. It pools the source into a vector, and its one token is a label."""

    rule: Literal["mean", "first"]
    normalized: StrictBool = False  # to a length of 1
    dense: Literal["tanh", "relu"] | None = None  # the activation before a classifier; an embedder has none
    # What happens to a text first.
    prompt: StrictStr = ""
    lower_case: StrictBool = False


class CheckpointOptions(Table):
    """What a published model's files say beyond its equations."""

    name: StrictStr | None = None  # on the hub
    commit: StrictStr | None = None
    trained_length: Count | None = None
    dynamic_rotary: StrictBool = False  # Its frequencies change past that length.
    unread_tokenizer: StrictStr | None = None  # the file that it has in place of `tokenizer.json`
    repetition_penalty: Positive = 1.0
    forced_start: Id | None = None  # the token of the decoder's first position
    forced_end: Id | None = None  # the last that a reply has room for
    suppressed: tuple[Id, ...] = ()
    suppressed_at_first: tuple[Id, ...] = ()
    # The ids that each of a reply's first tokens may be. The reply proper begins after those.
    preamble: Annotated[tuple[tuple[Id, ...], ...], Field(max_length=MAX_PREAMBLE)] = ()
    uncomputed: tuple[StrictStr, ...] = ()  # its other settings that change greedy tokens
    # How `chat` and `serve` sample, unless they are told otherwise.
    temperature: Positive | None = None
    top_k: Id | None = None
    top_p: Share | None = None
    min_p: Share | None = None
    uncomputed_cuts: tuple[StrictStr, ...] = ()

    @property
    def has_bans(self) -> bool:
        forces = self.forced_start is not None or self.forced_end is not None
        return forces or bool(self.suppressed or self.suppressed_at_first or self.preamble)


class Options(Table):
    format: Literal[1] = 1
    published: StrictBool = False
    heads: Count
    key_value_heads: Count | None = None
    head_size: Count | None = None
    head_norm: StrictBool = False
    score_scale: Scale | None = None
    sliding_window: Count | None = None
    sliding_layers: Pattern | None = None
    rotary_layers: Pattern | None = None
    attention_gate: StrictBool = False
    norm_place: NormPlace
    coordinates: Literal["attention", "state", "embedding"]
    positions: Positions = "added"
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: Positive = 1e-5
    gainless_norms: tuple[NormName, ...] = ()
    activation: Activation = "relu"
    gated: StrictBool = False
    gate_half: Literal["first", "second"] = "first"
    inner_steps: Annotated[int, Field(strict=True, ge=1, le=MAX_INNER_STEPS)] | None = None
    injection: Injection = "none"
    initial_state: Literal["embedding", "zero"] = "embedding"
    embedding_scale: Scale = 1.0
    output_scale: Scale = 1.0
    tied: StrictBool = False
    shared_embedding: StrictBool = False
    shared_norm: StrictBool = False
    encoder: EncoderOptions | None = None
    decoder: DecoderOptions
    halting: HaltingOptions | None = None
    rotary: RotaryOptions | None = None
    sliding_rotary: RotaryOptions | None = None
    relative: RelativeOptions | None = None
    speech: SpeechOptions | None = None
    pooling: PoolingOptions | None = None
    checkpoint: CheckpointOptions | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        relative = self.relative or RelativeOptions()
        window = self.window
        checkpoint = self.checkpoint or CheckpointOptions()
        trained = checkpoint.trained_length
        conflicts: dict[str, object] = {
            f"key_value_heads = {self.key_value_heads} does not divide heads = {self.heads}": (
                self.heads % (self.key_value_heads or self.heads)
            ),
            f"sliding_window = {window} needs --context {window} or less, or else sliding_layers to say "
            "which layers have it ([true] for all)": window and not self.sliding_layers,
            "sliding_layers needs a sliding_window": self.sliding_layers and not self.sliding_window,
            f"utgen computes no dynamic rotary scaling, so the model needs --context {trained} or less": (
                checkpoint.dynamic_rotary and trained and trained < self.decoder.max_length
            ),
            "forced and suppressed tokens need published = true": checkpoint.has_bans and not self.published,
            'head_norm needs norm = "rms"': self.head_norm and self.norm != "rms",
            'initial_state = "zero" needs an injection, or the input is never read': (
                self.initial_state == "zero" and self.injection == "none"
            ),
            "shared_embedding needs an [encoder] table": self.shared_embedding and not self.encoder,
            "decoder.start is missing; a model with an encoder needs it": (
                self.encoder and self.decoder.start is None
            ),
            'halting.rule = "survival" needs mix = "last"': (
                self.halting and self.halting.rule == "survival" and self.halting.mix != "last"
            ),
            '[rotary] needs positions = "rotary"': self.rotary and self.positions != "rotary",
            'rotary_layers needs positions = "rotary"': self.rotary_layers and self.positions != "rotary",
            '[sliding_rotary] needs positions = "rotary" and sliding_layers': (
                self.sliding_rotary and not (self.positions == "rotary" and self.sliding_layers)
            ),
            'attention_gate needs activation = "silu", since a core has one table for both': (
                self.attention_gate and self.activation != "silu"
            ),
            'gainless_norms has "heads", which needs head_norm = true': (
                "heads" in self.gainless_norms and not self.head_norm
            ),
            'gainless_norms has "inner_norm", which needs inner_steps': (
                "inner_norm" in self.gainless_norms and not self.inner_steps
            ),
            "inner_steps needs a model without [halting]": self.inner_steps and self.halting,
            '[relative] needs positions = "relative"': self.relative and self.positions != "relative",
            "relative.max_distance must exceed half of the buckets": (
                relative.max_distance <= relative.buckets // 2
            ),
        }
        conflicts |= self._conflicts_of_ends(checkpoint)
        for name, rotary in {"rotary": self.rotary, "sliding_rotary": self.sliding_rotary}.items():
            conflicts |= rotary.conflicts(name, self.decoder.max_length) if rotary else {}
        if found := [message for message, conflict in conflicts.items() if conflict]:
            raise ValueError("; ".join(found))
        return self

    def _conflicts_of_ends(self, checkpoint: CheckpointOptions) -> dict[str, object]:
        table = "[speech]" if self.speech else "[pooling]"
        needs = {"published": True, "coordinates": "embedding", "positions": "added", "norm": "layer"}
        lacks = (
            "halting",
            "inner_steps",
            "key_value_heads",
            "attention_gate",
            "head_norm",
            "shared_embedding",
        )
        conflicts: dict[str, object] = {
            **{
                f"{table} needs {key} = {json.dumps(needs[key])}": getattr(self, key) != needs[key]
                for key in needs
            },
            **{f"{table} needs a model without {key}": getattr(self, key) for key in lacks},
            f"{table} needs an [encoder] table": not self.encoder,
            f'{table} needs norm_place = "pre" or "post"': self.norm_place not in ("pre", "post"),
            '[speech] needs activation = "gelu", and no [pooling]': (
                self.speech and (self.activation != "gelu" or self.pooling)
            ),
            "[pooling] needs a decoder of one step and one position, with no tied head": (
                self.pooling and (self.decoder.max_steps * self.decoder.max_length > 1 or self.tied)
            ),
        }
        if self.speech or self.pooling:
            return conflicts
        return {"checkpoint.preamble needs a [speech] table": checkpoint.preamble}

    @property
    def preamble_length(self) -> int:
        return len(self.checkpoint.preamble) if self.checkpoint else 0

    @property
    def embeds(self) -> bool:
        return self.pooling is not None and self.pooling.dense is None

    @property
    def gate(self) -> Activation:
        """The smooth activation whose table a core has. A classifier's tanh needs one."""
        is_smooth = self.activation not in ("relu", "relu_squared")
        return "silu" if self.pooling and self.pooling.dense == "tanh" and not is_smooth else self.activation

    @property
    def is_all_encoder(self) -> bool:
        """Whether most of its work is on a long source. It then attends with a few heads at a time."""
        return self.speech is not None or self.pooling is not None

    @property
    def sized_by_context(self) -> tuple[str, ...]:
        """The stacks whose length a user may choose."""
        if self.pooling:
            return ("encoder",)
        return ("encoder", "decoder") if self.encoder and not self.speech else ("decoder",)

    @property
    def has_bans(self) -> bool:
        """Whether some ids are forced or suppressed."""
        return self.checkpoint is not None and self.checkpoint.has_bans

    @property
    def reuses(self) -> bool:
        """Whether later steps read a halted position's last K and V."""
        return self.halting is not None and self.halting.halted == "reuse"

    @property
    def window(self) -> int | None:
        """How many positions a sliding layer of the decoder sees, if that is fewer than the context."""
        window = self.sliding_window
        return window if window and window < self.decoder.max_length else None

    def of(self, stack: str) -> EncoderOptions:
        """The table of the stack called "encoder" or "decoder"."""
        table = self.encoder if stack == "encoder" else self.decoder
        assert table is not None
        return table

    # All that `published` decides, each under the name by which it is asked.

    @property
    def needs_dynamic_numbers(self) -> bool:
        """Whether its activations span too wide a range for any calibration."""
        return self.published

    @property
    def suits_the_chip(self) -> bool:
        """Whether its weights lie on chip by default, and its samples are run just to tell its cost."""
        return not self.published

    @property
    def has_room_for_biases(self) -> bool:
        """Whether its core keeps zeros for the biases that it lacks, so that other weights may have them."""
        return not self.published

    @property
    def keeps_stored_precision(self) -> bool:
        """Whether its matrices stay as its files have them, and a long text is run in pieces."""
        return self.published

    @property
    def may_have_tokenizer(self) -> bool:
        return self.published


def holds_for(pattern: Pattern | None, layer: int) -> bool:
    return pattern is not None and pattern[layer % len(pattern)]


_TABLES: dict[str, type[Table]] = {
    "encoder": EncoderOptions,
    "decoder": DecoderOptions,
    "halting": HaltingOptions,
    "rotary": RotaryOptions,
    "sliding_rotary": RotaryOptions,
    "relative": RelativeOptions,
    "speech": SpeechOptions,
    "pooling": PoolingOptions,
    "checkpoint": CheckpointOptions,
}
_ELEMENTS = {"sliding_layers": "true and false", "rotary_layers": "true and false", "pair_factors": "numbers"}


def _describe(root: type[Table], fault: ErrorDetails) -> str:
    *parents, name = map(str, fault["loc"] or ("options",))
    key = ".".join([*parents, name])
    table = _TABLES.get(".".join(parents), root)
    if parents[:2] == ["decoder", "end"]:
        return "decoder.end should be an id, from 0, or a list of ids"
    match fault["type"]:
        case "value_error":
            return str(fault["ctx"]["error"])
        case "missing":
            annotation = table.model_fields[name].annotation
            choices = get_args(annotation) if get_origin(annotation) is Literal else ()
            return f"{key} is missing" + (f" (one of {', '.join(map(repr, choices))})" if choices else "")
        case "extra_forbidden":
            return f"{key} is not a known key (the keys there are {', '.join(table.model_fields)})"
        case "model_type":
            return f"{key} should be a table of keys"
        case "tuple_type":
            return f"{key} should be a list of {_ELEMENTS.get(name, 'strings')}"
        case _:
            return f"{key} {fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.60}"
