"""Llama 2 and 3, and SmolLM2."""

from typing import ClassVar, Literal

from pydantic import AliasChoices, BaseModel, Field

from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Family, Layers
from utgen_golden.model.shape import Size


class Rope(BaseModel):
    """`rope_scaling` of transformers 4, and `rope_parameters` of 5."""

    kind: Literal["default", "linear", "llama3", "dynamic"] = Field(
        "default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: float | None = None
    partial_rotary_factor: Literal[1] | None = None
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_max_position_embeddings: int | None = None
    # A set of these keys for each kind of layer.
    full_attention: None = None
    sliding_attention: None = None


class Llama(Family):
    norms: ClassVar[dict[str, str]] = {"input_layernorm": "norm1", "post_attention_layernorm": "norm2"}
    last_norm: ClassVar[str] = "norm"
    head_norm: ClassVar[bool] = False

    vocab_size: Size = 32000
    hidden_size: Size = 4096
    intermediate_size: Size = 11008
    num_hidden_layers: Layers = 32
    num_attention_heads: Size = 32
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    hidden_act: ActivationName = "silu"
    max_position_embeddings: int = 2048
    rms_norm_eps: float = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    sliding_window: int | None = None
    rope_theta: float = 10000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None
    original_max_position_embeddings: int | None = None
    partial_rotary_factor: Literal[1] | None = None

    @property
    def context(self) -> int:
        return self.max_position_embeddings

    @property
    def window(self) -> int | None:
        return self.sliding_window

    @property
    def sliding_layers(self) -> list[bool] | None:
        """Llama's window holds in transformers' cache but not in its mask, so it only bounds the context."""
        return None

    @property
    def rope(self) -> Rope:
        """An empty `rope_scaling` is as good as none."""
        scaling = self.rope_scaling if self.rope_scaling and self.rope_scaling.model_fields_set else None
        return scaling or self.rope_parameters or Rope.model_validate({})

    def has_bias(self, projection: str) -> bool:
        return self.attention_bias

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        width = self.hidden_size
        hidden = self.intermediate_size
        heads = self.num_attention_heads
        shared = self.num_key_value_heads or heads
        size = self.head_dim or width // heads
        for index in range(self.num_hidden_layers):
            theirs, ours = f"layers.{index}", f"decoder.layers.{index}"
            for part, count in {"q": heads, "k": shared, "v": shared}.items():
                name = f"self_attn.{part}_proj"
                checkpoint.move(
                    f"{theirs}.{name}", f"{ours}.{name}", count * size, width, bias=self.has_bias(part)
                )
            checkpoint.move(
                f"{theirs}.self_attn.o_proj",
                f"{ours}.self_attn.out_proj",
                width,
                heads * size,
                bias=self.has_bias("o"),
            )
            for name in ["self_attn.q_norm", "self_attn.k_norm"] if self.head_norm else []:
                checkpoint.move(f"{theirs}.{name}", f"{ours}.{name}", size)
            checkpoint.move(f"{theirs}.mlp.gate_proj", f"{ours}.gate", hidden, width, bias=self.mlp_bias)
            checkpoint.move(f"{theirs}.mlp.up_proj", f"{ours}.linear1", hidden, width, bias=self.mlp_bias)
            checkpoint.move(f"{theirs}.mlp.down_proj", f"{ours}.linear2", width, hidden, bias=self.mlp_bias)
            for their_norm, our_norm in self.norms.items():
                checkpoint.move(f"{theirs}.{their_norm}", f"{ours}.{our_norm}", width)
        checkpoint.move("norm", f"decoder.{self.last_norm}", width)
        checkpoint.drop("rotary_emb.inv_freq")
        return {
            "heads": heads,
            "key_value_heads": shared,
            "head_size": size,
            "head_norm": self.head_norm,
            "sliding_window": self.window,
            "sliding_layers": self.sliding_layers if self.window else None,
            "norm_place": "pre",
            "norm": "rms",
            "norm_epsilon": self.rms_norm_eps,
            "activation": self.hidden_act,
            "gated": True,
            "positions": "rotary",
            "rotary": self.rotary(),
            "checkpoint": {"dynamic_rotary": self.rope.kind == "dynamic"},
            "tied": checkpoint.embedding_and_head(
                ["embed_tokens"], self.vocab_size, width, tied=self.tie_word_embeddings
            ),
        }

    def rotary(self) -> dict[str, object]:
        rope = self.rope
        keys: dict[str, object] = {"base": rope.rope_theta or self.rope_theta}
        if rope.kind in ("linear", "llama3"):  # Dynamic scaling begins only past the model's own context.
            keys |= {"scaling": rope.kind, "factor": rope.factor}
        if rope.kind == "llama3":
            keys["low_frequency_factor"] = rope.low_freq_factor
            keys["high_frequency_factor"] = rope.high_freq_factor
            keys["original_length"] = (
                self.original_max_position_embeddings
                or rope.original_max_position_embeddings
                or self.max_position_embeddings
            )
        return keys
