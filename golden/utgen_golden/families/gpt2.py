"""GPT-2, whose matrices are stored as [inputs, outputs]."""

from functools import partial
from typing import ClassVar, Literal

from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Family, Layers
from utgen_golden.model.shape import Size


class GPT2(Family):
    aliases: ClassVar[dict[str, str]] = {
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    }
    own_tokenizer: ClassVar[str | None] = "GPT2Tokenizer"

    vocab_size: Size = 50257
    n_positions: Size = 1024
    n_embd: Size = 768
    n_layer: Layers = 12
    n_head: Size = 12
    n_inner: Size | None = None
    activation_function: ActivationName = "gelu_tanh"
    layer_norm_epsilon: float = 1e-5
    scale_attn_weights: bool = True
    tie_word_embeddings: bool = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    @property
    def context(self) -> int:
        return self.n_positions

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        width = self.n_embd
        hidden = self.n_inner or 4 * self.n_embd
        linear = partial(checkpoint.move, bias=True, transposed=True)
        for index in range(self.n_layer):
            theirs, ours = f"h.{index}", f"decoder.layers.{index}"
            joint = f"{theirs}.attn.c_attn"
            checkpoint.tensors |= {
                f"{ours}.self_attn.in_proj_weight": checkpoint.take(f"{joint}.weight", width, 3 * width).T,
                f"{ours}.self_attn.in_proj_bias": checkpoint.take(f"{joint}.bias", 3 * width),
            }
            linear(f"{theirs}.attn.c_proj", f"{ours}.self_attn.out_proj", width, width)
            linear(f"{theirs}.mlp.c_fc", f"{ours}.linear1", hidden, width)
            linear(f"{theirs}.mlp.c_proj", f"{ours}.linear2", width, hidden)
            for number in (1, 2):
                checkpoint.move(f"{theirs}.ln_{number}", f"{ours}.norm{number}", width, bias=True)
        checkpoint.move("ln_f", "decoder.norm", width, bias=True)
        checkpoint.move("wpe", "decoder.positions", self.n_positions, width)
        checkpoint.drop(".attn.bias", ".attn.masked_bias")
        return {
            "heads": self.n_head,
            "score_scale": None if self.scale_attn_weights else 1.0,
            "norm_place": "pre",
            "norm_epsilon": self.layer_norm_epsilon,
            "activation": self.activation_function,
            "tied": checkpoint.embedding_and_head(
                ["wte"], self.vocab_size, width, tied=self.tie_word_embeddings
            ),
        }
