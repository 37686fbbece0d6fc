"""Llama 2 and 3, and SmolLM2."""

from typing import ClassVar, Literal, TypeVar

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


Table = TypeVar("Table", bound=BaseModel)


def first_stated(*tables: Table | None) -> Table | None:
    """An empty `rope_scaling` is as good as none."""
    return next((table for table in tables if table and table.model_fields_set), None)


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
        return first_stated(self.rope_scaling, self.rope_parameters) or Rope.model_validate({})

    def has_bias(self, projection: str) -> bool:
        return self.attention_bias

    @property
    def shared_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        self.move_layers(checkpoint)
        checkpoint.drop("rotary_emb.inv_freq")
        return {
            "heads": self.num_attention_heads,
            "key_value_heads": self.shared_heads,
            "head_size": self.head_size,
            "head_norm": self.head_norm,
            "sliding_window": self.window,
            "sliding_layers": self.sliding_layers if self.window else None,
            "norm_place": "pre",
            "norm": "rms",
            "norm_epsilon": self.rms_norm_eps,
            "activation": self.hidden_act,
            "gated": True,
            "positions": "rotary",
            "rotary": self.rotary(self.rope, self.rope_theta),
            "checkpoint": {"dynamic_rotary": self.rope.kind == "dynamic"},
            "tied": checkpoint.embedding_and_head(
                ["embed_tokens"], self.vocab_size, self.hidden_size, tied=self.tie_word_embeddings
            ),
        }

    def move_layers(self, checkpoint: Checkpoint) -> None:
        for index in range(self.num_hidden_layers):
            self.move_layer(checkpoint, f"layers.{index}", f"decoder.layers.{index}")
        checkpoint.move("norm", f"decoder.{self.last_norm}", self.hidden_size)

    def move_layer(self, checkpoint: Checkpoint, theirs: str, ours: str) -> None:
        width = self.hidden_size
        hidden = self.intermediate_size
        for name, rows in self.projections("self_attn").items():
            bias = self.has_bias(name.removeprefix("self_attn.").removesuffix("_proj"))
            checkpoint.move(f"{theirs}.{name}", f"{ours}.{name}", rows, width, bias=bias)
        checkpoint.move(
            f"{theirs}.self_attn.o_proj",
            f"{ours}.self_attn.out_proj",
            width,
            self.num_attention_heads * self.head_size,
            bias=self.has_bias("o"),
        )
        for name in ["self_attn.q_norm", "self_attn.k_norm"] if self.head_norm else []:
            checkpoint.move(f"{theirs}.{name}", f"{ours}.{name}", self.head_size)
        checkpoint.move(f"{theirs}.mlp.gate_proj", f"{ours}.gate", hidden, width, bias=self.mlp_bias)
        checkpoint.move(f"{theirs}.mlp.up_proj", f"{ours}.linear1", hidden, width, bias=self.mlp_bias)
        checkpoint.move(f"{theirs}.mlp.down_proj", f"{ours}.linear2", width, hidden, bias=self.mlp_bias)
        for their_norm, our_norm in self.norms.items():
            checkpoint.move(f"{theirs}.{their_norm}", f"{ours}.{our_norm}", width)

    def projections(self, attention: str) -> dict[str, int]:
        """The modules that read an attention's input, with their rows."""
        heads = {"q": self.num_attention_heads, "k": self.shared_heads, "v": self.shared_heads}
        return {f"{attention}.{part}_proj": count * self.head_size for part, count in heads.items()}

    def split_gate_and_up(self, checkpoint: Checkpoint, layer: str) -> None:
        halves = dict.fromkeys([f"{layer}.mlp.gate_proj", f"{layer}.mlp.up_proj"], self.intermediate_size)
        checkpoint.split(f"{layer}.mlp.gate_up_proj", halves, self.hidden_size)

    def rotary(self, rope: Rope, base: float) -> dict[str, object]:
        keys: dict[str, object] = {"base": rope.rope_theta or base}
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
