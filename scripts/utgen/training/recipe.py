"""Everything that a training run can be told, and its defaults."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from utgen_golden.model.options import (
    Activation,
    Halted,
    HaltingOptions,
    Injection,
    NormPlace,
    Options,
    Positions,
    RelativeOptions,
    RotaryOptions,
)
from utgen_golden.support.errors import InputError, flag

ENCODER, DECODER = 0, 1
HALTING_SETTINGS = {
    "halting_rule", "threshold", "halted", "mix", "remainder_at_cap", "deep_start", "ponder_weight",
    "mean_steps", "exit_entropy",
}  # fmt: skip
POSITION_SETTINGS = {
    "added": {"learned_positions", "position_offsets"},
    "rotary": {f"rotary_{name}" for name in RotaryOptions.model_fields},
    "relative": {f"relative_{name}" for name in RelativeOptions.model_fields},
}
IDLE_SETTINGS = {
    "text": ({"split", "curriculum"}, {"vocabulary"}),
    "step_loss": ({"ponder_weight", "mean_steps"}, {"distillation", "depth_gain", "exit_entropy"}),
}
"""The settings that do nothing with each of these, and those that do nothing without it."""
_ANY_SIDE = {"max_length": 1}
# In a message about options: a key, perhaps after its table and before its value.
_KEY = re.compile(r"(?:\w+\.)?(?P<name>\w+_\w+|\w+(?= =)|(?<=\.)\w+)(?: =)?")

Item = TypeVar("Item")
Split = Literal["characters", "words", "auto"]


def _two(value: object) -> list[object]:
    """Let one value stand for two, and "3,5" for (3, 5)."""
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",")]
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * 2 if len(values) == 1 else values


Two = Annotated[tuple[Item, Item], BeforeValidator(_two)]
Size = Annotated[int, Field(ge=1, le=4096)]
Few = Annotated[int, Field(ge=1, le=64)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Recipe(BaseModel):
    """The settings of `utgen.train`. A `Two` is the encoder's value and the decoder's, or one for both."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Data
    text: bool = Field(False, description="DATA is running text: train a tokenizer and a language model.")
    vocabulary: int = Field(1024, ge=258, le=65536, description="Most tokens in the tokenizer, with --text.")

    # Shape
    width: Size = Field(64, description="Elements in a position's state.")
    heads: Size = Field(4, description="Attention heads; they must divide the width.")
    key_value_heads: Size | None = Field(None, description="Heads of K and V, if fewer than of Q.")
    head_size: Size | None = Field(None, description="Elements in a head, if not width / heads.")
    transition: Two[Size] = Field((128, 128), description="Width inside the transition.")
    layers: Two[Few] = Field((1, 1), description="Layers in the block that each step applies.")
    prelude: int = Field(0, ge=0, le=64, description="Layers that come once, before the steps.")
    coda: int = Field(0, ge=0, le=64, description="Layers that come once, after the steps.")
    max_steps: Two[Few] = Field((4, 4), description="Most steps that a position takes.")
    max_length: Two[Size] | None = Field(None, description="Positions; by default, what the data needs.")
    kernels: Two[Few] | None = Field(
        None, description="Make the transition a separable convolution with these two odd kernels, as 3,5."
    )
    decoder_only: bool = Field(False, description="No encoder: the input is the prompt.")
    start_symbol: bool = Field(True, description="Put a start symbol before a decoder-only model's prompt.")
    split: Two[Split] = Field(
        ("auto", "auto"),
        description="What the symbols are: characters, words, or auto (words if the text has spaces).",
    )

    # Options of the model
    norm_place: NormPlace = Field("post", description="Norm after or before each sublayer, or twice.")
    norm: Literal["layer", "rms"] = Field("layer", description="The kind of norm.")
    norm_epsilon: float = Field(1e-5, gt=0, description="Added to the variance in each norm.")
    final_norm: bool = Field(False, description="Norm each side's output; wise with pre-norm.")
    embedding_norm: bool = Field(False, description="Norm the embeddings.")
    step_norm: bool = Field(False, description="Norm the state after each step.")
    coda_norm: bool = Field(False, description="Norm the steps' result, before the coda.")
    shared_norm: bool = Field(False, description="One norm serves before the coda and on the output.")
    head_norm: bool = Field(False, description="Norm each head of Q and K; needs --norm rms.")
    activation: Activation = Field("relu", description="The transition's activation.")
    gated: bool = Field(False, description="Multiply the activation by a second linear map.")
    injection: Injection = Field("none", description="How each step is given the input again.")
    initial_state: Literal["embedding", "zero"] = Field("embedding", description="The first step's state.")
    tied: bool = Field(False, description="The decoder's embedding is also the output layer.")
    shared_embedding: bool = Field(False, description="Both sides have one vocabulary and one embedding.")
    score_scale: float | None = Field(
        None, description="Multiplies scores, if not 1 / root of the head size."
    )
    output_scale: float = Field(1.0, description="Multiplies what the output layer reads.")
    embedding_scale: float = Field(1.0, gt=0, description="Multiplies the embeddings.")
    coordinates: Literal["attention", "state", "embedding"] = Field(
        "attention", description="Where the position and step signals are added."
    )
    positions: Positions = Field("added", description="How positions are told apart.")
    rotary_base: float = Field(10000.0, description="The base of the rotary frequencies.")
    rotary_pairs: Literal["halves", "adjacent"] = Field(
        "halves", description="The elements that turn together."
    )
    rotary_scaling: Literal["default", "linear", "llama3"] = Field(
        "default", description="Slows the rotation."
    )
    rotary_factor: float = Field(1.0, description="By how much the scaling slows it.")
    rotary_original_length: int = Field(8192, description="The length that llama3 scaling starts from.")
    rotary_low_frequency_factor: float = Field(1.0, description="Fewer turns in that length are slowed.")
    rotary_high_frequency_factor: float = Field(4.0, description="More turns are not.")
    relative_buckets: int = Field(32, description="Distances that the relative bias tells apart.")
    relative_max_distance: int = Field(128, description="The distance of its last bucket.")
    learned_positions: bool = Field(False, description="Learn a position table in place of sinusoids.")
    learned_steps: bool = Field(False, description="Learn a step table in place of sinusoids.")
    bias: bool = Field(True, description="Give linear maps, convolutions and layer norms a bias.")

    # Halting
    halting: bool = Field(True, description="Let each position choose its depth.")
    halting_rule: Literal["act", "survival"] = Field("act", description="Graves's rule, or Ouro's exit gate.")
    threshold: float = Field(0.99, gt=0, le=1, description="A position halts once its total passes this.")
    halted: Halted = Field("copy", description="What later steps read of a halted position.")
    mix: Literal["sum", "blend", "last"] = Field("sum", description="How the steps make the output.")
    remainder_at_cap: bool = Field(True, description="The last step allowed takes the remainder.")
    deep_start: Share = Field(0.0, description="Share of the run before positions may begin to halt.")
    ponder_weight: Two[NonNegativeFloat] = Field((0.01, 0.01), description="Weight of the ponder cost.")
    mean_steps: Two[float] | None = Field(
        None, description="Steer the ponder weight so that positions take this many steps on average."
    )

    # A loss at every step
    step_loss: NonNegativeFloat = Field(0.0, description="Weight of the loss at each step before the last.")
    distillation: float = Field(
        1.0, ge=0, le=1, description="Share of that loss that is the divergence from the last step."
    )
    depth_gain: Share = Field(
        0.0, description="Steer that weight so that the later steps lower perplexity by this share."
    )
    exit_entropy: float = Field(0.05, gt=0, description="Weight of the entropy in the exit gate's loss.")

    # Optimization
    start_from: Path | None = Field(None, description="Begin with this model's weights, in the same shape.")
    updates: int = Field(2000, ge=1, description="Batches to train on.")
    batch_size: int = Field(128, ge=2, le=65536, description="Pairs, or windows of text, in a batch.")
    learning_rate: float = Field(0.005, gt=0, description="Peak learning rate.")
    weight_decay: NonNegativeFloat = Field(0.05, description="Decoupled weight decay.")
    dropout: Share = Field(0.0, description="Dropout on each sublayer's output.")
    label_smoothing: Share = Field(0.0, description="Share of the target spread over all symbols.")
    position_offsets: bool = Field(
        False, description="Start each pair at a random position, to train all of max_length on short pairs."
    )
    curriculum: Share = Field(0.0, description="Share of the run over which ever longer pairs are let in.")
    held_out: int = Field(1000, ge=0, description="Inputs kept out of training, and at most a tenth of them.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the weights, the batches and made-up data.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.head_size is None and self.width % self.heads:
            raise ValueError(f"--heads ({self.heads}) must divide --width ({self.width})")
        if self.positions == "rotary" and self.each_head % 2:
            raise ValueError(f"--positions rotary needs an even --head-size, not {self.each_head}")
        if not (self.start_symbol or self.decoder_only):
            raise ValueError("--no-start-symbol needs --decoder-only")
        if self.shared_embedding and self.decoder_only:
            raise ValueError("--shared-embedding needs an encoder, so it cannot go with --decoder-only")
        if self.kernels and not self.decoder_only and not all(taps % 2 for taps in self.kernels):
            raise ValueError(f"--kernels {self.kernels} must be odd, since the encoder centres them")
        if self.kernels and self.halting and self.halted == "reuse":
            raise ValueError("--halted reuse keeps only K and V, so it cannot go with --kernels")
        if self.halting and self.deep_start and not self.bias:
            raise ValueError("--deep-start sets the halting unit's bias, so it cannot go with --no-bias")
        if self.learned_steps and self.coordinates == "embedding":
            raise ValueError("--coordinates embedding has no step signal; leave out --learned-steps")
        if self.text and not self.decoder_only:
            raise ValueError("--text trains a decoder alone; leave out --no-decoder-only")
        if self.step_loss and not self.decoder_only:
            raise ValueError("--step-loss needs --decoder-only")
        if self.step_loss and self.halting and (self.halting_rule, self.threshold) != ("survival", 1):
            raise ValueError(
                "a loss at every step takes every step, so it needs --halting-rule survival and "
                "--threshold 1, or --no-halting; lower the threshold when decoding, or give --step-loss 0"
            )
        for wanted, most in zip(self.mean_steps or (), self.max_steps, strict=False):
            if self.halting and not 1 < wanted < most:
                raise ValueError(f"--mean-steps ({wanted}) must lie between 1 and --max-steps ({most})")
        return self

    @property
    def each_head(self) -> int:
        return self.head_size or self.width // self.heads

    def options(
        self,
        encoder: Mapping[str, object] = _ANY_SIDE,
        decoder: Mapping[str, object] = _ANY_SIDE | {"start": 0},
    ) -> Options:
        """The model's options. `encoder` and `decoder` hold the keys that the data decides."""
        keys = self.model_dump(include=set(Options.model_fields)) | {
            "encoder": None if self.decoder_only else {"max_steps": self.max_steps[ENCODER], **encoder},
            "decoder": {"max_steps": self.max_steps[DECODER], **decoder},
            "halting": None,
            "published": self.text,  # It has a tokenizer, and no samples bound what it may be given.
        }
        if self.halting:
            keys["halting"] = {"rule": self.halting_rule} | self.model_dump(
                include=set(HaltingOptions.model_fields)
            )
        if self.positions in ("rotary", "relative"):
            names = POSITION_SETTINGS[self.positions] & set(Recipe.model_fields)
            keys[self.positions] = {name.partition("_")[2]: getattr(self, name) for name in names}
        return Options.parse(keys)


def make_recipe(settings: Mapping[str, object], suggested: Mapping[str, object]) -> Recipe:
    """Lay the user's settings over those suggested for the data, naming each one that is wrong."""
    if settings.get("halting_rule") == "survival":
        suggested = {**suggested, "mix": "last"}
    try:
        recipe = Recipe.model_validate({**suggested, **settings})
    except ValidationError as error:
        faults = dict.fromkeys(_describe(fault) for fault in error.errors())
        raise InputError(f"cannot train with these settings: {'; '.join(faults)}") from None
    if not recipe.halting and (idle := sorted(HALTING_SETTINGS.intersection(settings))):
        raise InputError(f"{flag(idle[0])} does nothing with --no-halting; leave it out")
    for setting, (with_it, without_it) in IDLE_SETTINGS.items():
        names, word = (with_it, "with") if getattr(recipe, setting) else (without_it, "without")
        if idle := sorted(names.intersection(settings)):
            raise InputError(f"{flag(idle[0])} does nothing {word} {flag(setting)}; leave it out")
    for kind, names in POSITION_SETTINGS.items():
        if recipe.positions != kind and (idle := sorted(name for name in names if settings.get(name))):
            raise InputError(f"{flag(idle[0])} does nothing without --positions {kind}; leave it out")
    try:
        recipe.options()
    except InputError as error:
        raise InputError(f"cannot train with these settings: {_KEY.sub(_as_flag, str(error))}") from None
    return recipe


def _as_flag(key: re.Match[str]) -> str:
    """The flag that sets a key of `model.toml`. A few have their table's name before their own."""
    name = key["name"]
    for setting in (name, f"halting_{name}", f"rotary_{name}", f"relative_{name}"):
        if setting in Recipe.model_fields:
            return flag(setting)
    return key[0]


def _describe(fault: ErrorDetails) -> str:
    if not fault["loc"]:
        return str(fault["ctx"]["error"])
    if fault["type"] == "extra_forbidden":
        return f"{fault['loc'][0]} is no setting (there are {', '.join(Recipe.model_fields)})"
    return f"{flag(str(fault['loc'][0]))} is {fault['input']!r}: {fault['msg'].removeprefix('Input ')}"
