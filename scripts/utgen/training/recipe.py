"""Everything that a training run can be told, and its defaults."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    ValidationError,
    model_validator,
)

from utgen_support.errors import InputError

ENCODER, DECODER = 0, 1
HALTING_SETTINGS = {"threshold", "halted", "mix", "remainder_at_cap", "ponder_weight", "mean_steps"}

Item = TypeVar("Item")
Split = Literal["characters", "words", "auto"]


def _two(value: Any) -> Any:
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

    # Shape
    width: Size = Field(64, description="Elements in a position's state.")
    heads: Size = Field(4, description="Attention heads; they must divide the width.")
    transition: Two[Size] = Field((128, 128), description="Width inside the transition.")
    layers: Two[Few] = Field((1, 1), description="Layers in the block that each step applies.")
    max_steps: Two[Few] = Field((4, 4), description="Most steps that a position takes.")
    max_length: Two[Size] | None = Field(None, description="Positions; by default, what the data needs.")
    kernels: Two[Few] | None = Field(
        None, description="Make the transition a separable convolution with these two odd kernels, as 3,5."
    )
    decoder_only: bool = Field(False, description="No encoder: the input is the prompt.")
    split: Two[Split] = Field(
        ("auto", "auto"),
        description="What the symbols are: characters, words, or auto (words if the text has spaces).",
    )

    # Options of the model
    norm_place: Literal["post", "pre"] = Field("post", description="Norm after or before each sublayer.")
    norm: Literal["layer", "rms"] = Field("layer", description="The kind of norm.")
    norm_epsilon: float = Field(1e-5, gt=0, description="Added to the variance in each norm.")
    final_norm: bool = Field(False, description="Norm each side's output; wise with pre-norm.")
    embedding_norm: bool = Field(False, description="Norm the embeddings.")
    embedding_scale: float = Field(1.0, gt=0, description="Multiplies the embeddings.")
    coordinates: Literal["attention", "state", "embedding"] = Field(
        "attention", description="Where the position and step signals are added."
    )
    learned_positions: bool = Field(False, description="Learn a position table in place of sinusoids.")
    learned_steps: bool = Field(False, description="Learn a step table in place of sinusoids.")
    bias: bool = Field(True, description="Give linear maps, convolutions and layer norms a bias.")

    # Halting
    halting: bool = Field(True, description="Let each position choose its depth.")
    threshold: float = Field(0.99, gt=0, lt=1, description="A position halts once its total passes this.")
    halted: Literal["copy", "evolve"] = Field("copy", description="What becomes of a halted state.")
    mix: Literal["sum", "blend", "last"] = Field("sum", description="How the steps make the output.")
    remainder_at_cap: bool = Field(True, description="The last step allowed takes the remainder.")
    ponder_weight: Two[NonNegativeFloat] = Field((0.01, 0.01), description="Weight of the ponder cost.")
    mean_steps: Two[float] | None = Field(
        None, description="Steer the ponder weight so that positions take this many steps on average."
    )

    # Optimization
    start_from: Path | None = Field(None, description="Begin with this model's weights, in the same shape.")
    updates: int = Field(2000, ge=1, description="Batches to train on.")
    batch_size: int = Field(128, ge=2, le=65536, description="Pairs in a batch.")
    learning_rate: float = Field(0.005, gt=0, description="Peak learning rate.")
    weight_decay: NonNegativeFloat = Field(0.05, description="Decoupled weight decay.")
    dropout: Share = Field(0.0, description="Dropout on each sublayer's output.")
    label_smoothing: Share = Field(0.0, description="Share of the target spread over all symbols.")
    position_offsets: bool = Field(
        False, description="Start each pair at a random position, to train all of max_length on short pairs."
    )
    held_out: int = Field(1000, ge=0, description="Inputs kept out of training, and at most a tenth of them.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seeds the weights, the batches and made-up data.")

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        if self.kernels and not self.decoder_only and not all(taps % 2 for taps in self.kernels):
            raise ValueError(f"kernels {self.kernels} must be odd, since the encoder centres them")
        if self.learned_steps and self.coordinates == "embedding":
            raise ValueError('coordinates = "embedding" has no step signal; leave out learned_steps')
        for wanted, most in zip(self.mean_steps or (), self.max_steps, strict=False):
            if self.halting and not 1 < wanted < most:
                raise ValueError(f"mean_steps ({wanted}) must lie between 1 and max_steps ({most})")
        return self


def make_recipe(settings: Mapping[str, Any], suggested: Mapping[str, Any]) -> Recipe:
    """Lay the user's settings over those suggested for the data, naming each one that is wrong."""
    try:
        recipe = Recipe.model_validate({**suggested, **settings})
    except ValidationError as error:
        faults = dict.fromkeys(_describe(fault) for fault in error.errors())
        raise InputError(f"cannot train with these settings: {'; '.join(faults)}") from None
    if not recipe.halting and (idle := sorted(HALTING_SETTINGS.intersection(settings))):
        raise InputError(f"{idle[0]} does nothing without halting; leave it out")
    return recipe


def _describe(fault: Any) -> str:
    if not fault["loc"]:
        return str(fault["ctx"]["error"])
    if fault["type"] == "extra_forbidden":
        return f"{fault['loc'][0]} is no setting (there are {', '.join(Recipe.model_fields)})"
    return f"{fault['loc'][0]} = {fault['input']!r}: {fault['msg'].removeprefix('Input ')}"
