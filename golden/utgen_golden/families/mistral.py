"""Mistral: Llama with a sliding window."""

from typing import ClassVar, Literal

from utgen_golden.families.checkpoint import LayerTypes, sliding_among
from utgen_golden.families.llama import Llama
from utgen_golden.model.shape import Size


class Mistral(Llama):
    own_tokenizer: ClassVar[str | None] = "TokenizersBackend"
    insists_on_tokenizer: ClassVar[bool] = True

    intermediate_size: Size = 14336
    num_key_value_heads: Size | None = 8
    max_position_embeddings: int = 131072
    sliding_window: int | None = 4096
    layer_types: LayerTypes | None = None  # With these, transformers runs it as Ministral.
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False

    @property
    def sliding_layers(self) -> list[bool]:
        return [True] if self.layer_types is None else sliding_among(self.layer_types, self.num_hidden_layers)
