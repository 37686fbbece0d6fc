"""HRM-Text: a low block that takes several turns for each of a high block, with gated attention."""

import warnings
from typing import ClassVar

from utgen_golden.families.checkpoint import Checkpoint, Layers
from utgen_golden.families.llama import Llama
from utgen_golden.model.options import Count, Positive
from utgen_golden.model.shape import Size
from utgen_golden.support.errors import InputError


class HRM(Llama):
    norms: ClassVar[dict[str, str]] = {}
    # Where both are given, the second counts every call of a layer.
    aliases: ClassVar[dict[str, str]] = {"num_layers_per_stack": "num_hidden_layers"}

    vocab_size: Size = 151808
    hidden_size: Size = 1536
    intermediate_size: Size = 4096
    num_hidden_layers: Layers = 16
    num_attention_heads: Size = 12
    head_dim: Size | None = 128
    H_cycles: Count = 2
    L_cycles: Count = 3
    initializer_range: Positive = 0.02
    embedding_scale: Positive | None = None
    prefix_lm: bool = True

    @property
    def shared_heads(self) -> int:
        return self.num_attention_heads

    def projections(self, attention: str) -> dict[str, int]:
        return {f"{attention}.gate_proj": self.shared_heads * self.head_size} | super().projections(attention)

    def move_layers(self, checkpoint: Checkpoint) -> None:
        # Its authors' files, which transformers also writes, have another name for the attention.
        checkpoint.left = {
            name.replace(".attn.", ".self_attn."): each for name, each in checkpoint.left.items()
        }
        for module, part in {"L_module": "inner", "H_module": "layers"}.items():
            for index in range(self.num_hidden_layers):
                theirs = f"{module}.layers.{index}"
                attention = f"{theirs}.self_attn"
                checkpoint.split(f"{attention}.gqkv_proj", self.projections(attention), self.hidden_size)
                self.split_gate_and_up(checkpoint, theirs)
                self.move_layer(checkpoint, theirs, f"decoder.{part}.{index}")
        checkpoint.tensors["decoder.inner_state"] = checkpoint.take("z_L_init", self.hidden_size)

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        if self.hidden_act != "silu":
            raise InputError(
                f"config.json has hidden_act = {self.hidden_act!r}, but utgen gates attention only under silu"
            )
        if self.prefix_lm and checkpoint.has_weights:
            warnings.warn(
                "HRM-Text reads its prompt causally here, as in transformers without token_type_ids, though "
                "it was trained to read it in both directions",
                stacklevel=1,
            )
        return super().convert(checkpoint) | {
            "attention_gate": True,
            "gainless_norms": ["layers", "inner_norm", "step_norm"],
            "embedding_scale": self.embedding_scale or 1 / self.initializer_range,
            "inner_steps": self.L_cycles,
            "decoder": {"max_steps": self.H_cycles},
        }
