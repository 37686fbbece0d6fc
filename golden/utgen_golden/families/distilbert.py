"""DistilBERT: BERT under other names, with no segments, and a ReLU in its classifier."""

from typing import ClassVar

from pydantic import AliasChoices, Field

from utgen_golden.families.bert import Bert
from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Layers
from utgen_golden.model.shape import Size


class DistilBert(Bert):
    own_tokenizer: ClassVar[str | None] = "DistilBertTokenizer"
    prefix: ClassVar[str] = "distilbert."
    layer_names: ClassVar[dict[str, str]] = {
        **{f"self_attn.{part}_proj": f"attention.{part}_lin" for part in ("q", "k", "v", "out")},
        "norm1": "sa_layer_norm",
        "linear1": "ffn.lin1",
        "linear2": "ffn.lin2",
        "norm2": "output_layer_norm",
    }
    head_names: ClassVar[tuple[str, str]] = "pre_classifier", "classifier"
    dense_activation: ClassVar[str] = "relu"

    hidden_size: Size = Field(768, validation_alias=AliasChoices("hidden_size", "dim"))
    num_hidden_layers: Layers = Field(6, validation_alias=AliasChoices("num_hidden_layers", "n_layers"))
    num_attention_heads: Size = Field(12, validation_alias=AliasChoices("num_attention_heads", "n_heads"))
    intermediate_size: Size = Field(3072, validation_alias="hidden_dim")
    hidden_act: ActivationName = Field("gelu", validation_alias="activation")
    # transformers reads neither of these.
    type_vocab_size: Size | None = Field(None, validation_alias="")
    layer_norm_eps: float = Field(1e-12, validation_alias="")

    def layers(self, checkpoint: Checkpoint) -> int:
        for index in range(self.num_hidden_layers):
            self.layer(checkpoint, f"layer.{index}", f"encoder.layers.{index}")
        return 1
