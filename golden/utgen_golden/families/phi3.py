"""Phi-3 and Phi-4: Llama with joint matrices, a window, rotation of part of a head, and LongRoPE."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import AliasChoices, Field

from utgen_golden.families.checkpoint import Checkpoint
from utgen_golden.families.llama import Llama, Rope, first_stated
from utgen_golden.model.options import Positive
from utgen_golden.model.shape import Size
from utgen_golden.support.errors import InputError

Share = Annotated[float, Field(gt=0, le=1)]


class LongRope(Rope):
    # For this family, transformers reads "su" and "yarn" as "longrope".
    kind: Literal["default", "longrope", "su", "yarn"] = Field(  # type: ignore[assignment]
        "default", validation_alias=AliasChoices("rope_type", "type")
    )
    partial_rotary_factor: Share | None = None  # type: ignore[assignment]
    short_factor: list[Positive] | None = None
    attention_factor: Positive | None = None


class Phi3(Llama):
    own_tokenizer: ClassVar[str | None] = "TokenizersBackend"
    insists_on_tokenizer: ClassVar[bool] = True

    vocab_size: Size = 32064
    hidden_size: Size = 3072
    intermediate_size: Size = 8192
    max_position_embeddings: int = 4096
    original_max_position_embeddings: Annotated[int, Field(ge=2)] = 4096
    rms_norm_eps: float = 1e-5
    rope_scaling: LongRope | None = None
    rope_parameters: LongRope | None = None
    partial_rotary_factor: Share = 1  # type: ignore[assignment]
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False

    @property
    def rope(self) -> LongRope:
        return first_stated(self.rope_scaling, self.rope_parameters) or LongRope.model_validate({})

    @property
    def context(self) -> int:
        """Past its original length, LongRoPE turns all earlier positions anew."""
        is_plain = self.rope.kind == "default"
        return self.max_position_embeddings if is_plain else self.original_max_position_embeddings

    @property
    def sliding_layers(self) -> list[bool]:
        return [True]

    def move_layer(self, checkpoint: Checkpoint, theirs: str, ours: str) -> None:
        attention = f"{theirs}.self_attn"
        checkpoint.split(f"{attention}.qkv_proj", self.projections(attention), self.hidden_size)
        self.split_gate_and_up(checkpoint, theirs)
        super().move_layer(checkpoint, theirs, ours)

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        rope = self.rope
        share = rope.partial_rotary_factor or self.partial_rotary_factor
        rotary = self.rotary(rope, self.rope_theta) | ({} if rope.kind == "default" else self.longrope())
        if share < 1:
            if (size := int(self.head_size * share)) % 2 or not size:
                raise InputError(
                    f"config.json has partial_rotary_factor = {share}, which turns {size} elements of a "
                    "head; utgen turns whole pairs"
                )
            rotary["size"] = size
        return super().convert(checkpoint) | {"rotary": rotary}

    def longrope(self) -> dict[str, object]:
        rope = self.rope
        original = self.original_max_position_embeddings
        if rope.short_factor is None:
            raise InputError(f"config.json has rope_type = {rope.kind!r}, but no short_factor")
        stretch = (
            rope.factor if "factor" in rope.model_fields_set else self.max_position_embeddings / original
        )
        return {
            "scaling": "longrope",
            "pair_factors": rope.short_factor,
            "original_length": original,
            "amplitude": rope.attention_factor or math.sqrt(1 + math.log(max(stretch, 1), original)),
        }
