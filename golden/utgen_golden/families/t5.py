"""T5, T5 1.1 and Flan-T5."""

from typing import ClassVar, NoReturn

from pydantic import field_validator

from utgen_golden.families.checkpoint import Checkpoint, Family, Layers, activation_named
from utgen_golden.model.shape import Size
from utgen_golden.support.errors import InputError


class T5(Family):
    aliases: ClassVar[dict[str, str]] = {
        "hidden_size": "d_model",
        "num_attention_heads": "num_heads",
        "num_hidden_layers": "num_layers",
        "head_dim": "d_kv",
    }
    own_tokenizer: ClassVar[str | None] = "T5Tokenizer"

    vocab_size: Size = 32128
    d_model: Size = 512
    d_kv: Size = 64
    d_ff: Size = 2048
    num_layers: Layers = 6
    num_decoder_layers: Layers | None = None
    num_heads: Size = 8
    n_positions: int = 512
    relative_attention_num_buckets: Size = 32
    relative_attention_max_distance: int = 128
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: str = "relu"
    dense_act_fn: str | None = None
    is_gated_act: bool | None = None
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None  # transformers 4 scales exactly where it ties
    decoder_start_token_id: int | None = None  # for where the settings for generation name no start
    is_encoder_decoder: bool = True

    @field_validator("is_causal", mode="before")
    @classmethod
    def _sides_differ(cls, value: object) -> NoReturn:
        raise InputError(f"config.json has is_causal = {value!r:.60}, but utgen masks a T5's decoder alone")

    @property
    def context(self) -> int:
        return self.n_positions

    @property
    def gated(self) -> bool:
        return self.feed_forward_proj.startswith("gated-") if self.is_gated_act is None else self.is_gated_act

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        width, buckets = self.d_model, self.relative_attention_num_buckets
        depths = {"encoder": self.num_layers, "decoder": self.num_decoder_layers or self.num_layers}
        for stack, depth in depths.items():
            for index in range(depth):
                self.layer(checkpoint, f"{stack}.block.{index}.layer", f"{stack}.layers.{index}")
            table = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"
            checkpoint.move(table, f"{stack}.relative_bias", buckets, self.num_heads)
            checkpoint.move(f"{stack}.final_layer_norm", f"{stack}.norm", width)
        checkpoint.drop("EncDecAttention.relative_attention_bias.weight")  # Early files have it, unused.
        embeddings = ["shared", "encoder.embed_tokens", "decoder.embed_tokens"]
        scaled = (
            self.tie_word_embeddings if self.scale_decoder_outputs is None else self.scale_decoder_outputs
        )
        activation = "gelu_new" if self.feed_forward_proj == "gated-gelu" else self.feed_forward_proj
        return {
            "heads": self.num_heads,
            "head_size": self.d_kv,
            "score_scale": 1.0,
            "norm_place": "pre",
            "norm": "rms",
            "norm_epsilon": self.layer_norm_epsilon,
            "activation": activation_named(self.dense_act_fn or activation.removeprefix("gated-")),
            "gated": self.gated,
            "positions": "relative",
            "relative": {"buckets": buckets, "max_distance": self.relative_attention_max_distance},
            "output_scale": width**-0.5 if scaled else 1.0,
            "shared_embedding": True,
            "tied": checkpoint.embedding_and_head(
                embeddings, self.vocab_size, width, tied=self.tie_word_embeddings
            ),
            "encoder": {"max_steps": 1},
            "decoder": {"max_steps": 1, "start": self.decoder_start_token_id or 0},
        }

    def layer(self, checkpoint: Checkpoint, theirs: str, ours: str) -> None:
        width = self.d_model
        hidden = self.d_ff
        inner = self.num_heads * self.d_kv
        attentions = {"0.SelfAttention": "self_attn"}
        if ours.startswith("decoder"):
            attentions["1.EncDecAttention"] = "multihead_attn"
        for their_name, our_name in attentions.items():
            for part in "qkv":
                checkpoint.move(
                    f"{theirs}.{their_name}.{part}", f"{ours}.{our_name}.{part}_proj", inner, width
                )
            checkpoint.move(f"{theirs}.{their_name}.o", f"{ours}.{our_name}.out_proj", width, inner)
        dense = f"{theirs}.{len(attentions)}.DenseReluDense"
        if self.gated:
            checkpoint.move(f"{dense}.wi_0", f"{ours}.gate", hidden, width)
        checkpoint.move(f"{dense}.wi_1" if self.gated else f"{dense}.wi", f"{ours}.linear1", hidden, width)
        checkpoint.move(f"{dense}.wo", f"{ours}.linear2", width, hidden)
        for index in range(len(attentions) + 1):
            checkpoint.move(f"{theirs}.{index}.layer_norm", f"{ours}.norm{index + 1}", width)
