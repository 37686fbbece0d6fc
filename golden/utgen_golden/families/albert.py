"""ALBERT: BERT whose layers share their weights, so a looped encoder. Its narrow embedding is projected."""

from typing import ClassVar

from utgen_golden.families.bert import Bert
from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Layers
from utgen_golden.model.shape import Size


class Albert(Bert):
    own_tokenizer: ClassVar[str | None] = None
    prefix: ClassVar[str] = "albert."
    layer_names: ClassVar[dict[str, str]] = {
        **{f"self_attn.{name[0]}_proj": f"attention.{name}" for name in ("query", "key", "value")},
        "self_attn.out_proj": "attention.dense",
        "norm1": "attention.LayerNorm",
        "linear1": "ffn",
        "linear2": "ffn_output",
        "norm2": "full_layer_layer_norm",
    }
    head_names: ClassVar[tuple[str, str]] = "pooler", "classifier"

    vocab_size: Size = 30000
    embedding_size: Size = 128
    hidden_size: Size = 4096
    num_attention_heads: Size = 64
    intermediate_size: Size = 16384
    hidden_act: ActivationName = "gelu_tanh"
    num_hidden_groups: Layers = 1
    inner_group_num: Layers = 1

    @property
    def embedding_width(self) -> int:
        return self.embedding_size

    def layers(self, checkpoint: Checkpoint) -> int:
        """Several groups are no one loop, so each step of theirs is written out as layers of its own."""
        shape = self.hidden_size, self.embedding_size
        checkpoint.move("encoder.embedding_hidden_mapping_in", "encoder.projection", *shape, bias=True)
        steps, groups = self.num_hidden_layers, self.num_hidden_groups
        run = [0] if groups == 1 else [int(step / (steps / groups)) for step in range(steps)]
        layers = [
            f"encoder.albert_layer_groups.{group}.albert_layers.{inner}"
            for group in run
            for inner in range(self.inner_group_num)
        ]
        stored = dict(checkpoint.left)
        for index, theirs in enumerate(layers):
            checkpoint.left |= {name: stored[name] for name in stored if name.startswith(f"{theirs}.")}
            self.layer(checkpoint, theirs, f"encoder.layers.{index}")
        return steps if groups == 1 else 1
