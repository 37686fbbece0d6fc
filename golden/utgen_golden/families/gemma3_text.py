"""Gemma 3's language model: sandwich norms, and sliding and full layers that each have a rotary base."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Layers, LayerTypes, sliding_among
from utgen_golden.families.llama import Llama, Rope
from utgen_golden.model.options import Positive
from utgen_golden.model.shape import Size


class Ropes(BaseModel):
    model_config = ConfigDict(extra="forbid")

    full_attention: Rope | None = None
    sliding_attention: Rope | None = None


class Gemma3(Llama):
    norms: ClassVar[dict[str, str]] = {
        "input_layernorm": "norm1",
        "post_attention_layernorm": "second_norm1",
        "pre_feedforward_layernorm": "norm2",
        "post_feedforward_layernorm": "second_norm2",
    }
    head_norm: ClassVar[bool] = True
    own_tokenizer: ClassVar[str | None] = "GemmaTokenizer"

    vocab_size: Size = 262208
    hidden_size: Size = 2304
    intermediate_size: Size = 9216
    num_hidden_layers: Layers = 26
    num_attention_heads: Size = 8
    num_key_value_heads: Size | None = 4
    head_dim: Size | None = 256
    hidden_act: ActivationName = Field("gelu_tanh", validation_alias="hidden_activation")
    max_position_embeddings: int = 131072
    tie_word_embeddings: bool = True
    query_pre_attn_scalar: Positive = 256
    sliding_window: Size = 4096
    sliding_window_pattern: Size = 6
    layer_types: LayerTypes | None = None
    rope_theta: float = 1000000.0
    rope_local_base_freq: float = 10000.0
    rope_parameters: Ropes | None = None  # type: ignore[assignment]
    mlp_bias: Literal[False] = False
    final_logit_softcapping: None = None
    attn_logit_softcapping: None = None
    use_bidirectional_attention: Literal[False] | None = False

    @property
    def sliding_layers(self) -> list[bool]:
        layers = self.num_hidden_layers
        if self.layer_types is None:
            return [number % self.sliding_window_pattern != 0 for number in range(1, layers + 1)]
        return sliding_among(self.layer_types, layers)

    @property
    def rope(self) -> Rope:
        """Of the full layers, which alone take `rope_scaling`."""
        own = (self.rope_parameters or Ropes()).full_attention or Rope.model_validate({})
        scaling = self.rope_scaling.model_dump(exclude_unset=True) if self.rope_scaling else {}
        return own.model_copy(update=scaling)

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        keys = super().convert(checkpoint)
        tensors = checkpoint.tensors
        for name in [name for name in tensors if "norm" in name and checkpoint.has_weights]:
            tensors[name] = tensors[name].astype(np.float64) + 1  # Its gains are stored less 1.
        sliding = (self.rope_parameters or Ropes()).sliding_attention or Rope.model_validate({})
        return keys | {
            "norm_place": "sandwich",
            "score_scale": self.query_pre_attn_scalar**-0.5,
            "embedding_scale": self.hidden_size**0.5,
            "sliding_rotary": self.rotary(sliding, self.rope_local_base_freq),
            "checkpoint": {"dynamic_rotary": "dynamic" in (self.rope.kind, sliding.kind)},
        }
