"""Qwen 2 and 2.5: Llama with biases on Q, K and V."""

from typing import ClassVar

from utgen_golden.families.checkpoint import LayerTypes, sliding_among
from utgen_golden.families.llama import Llama
from utgen_golden.model.shape import Size


class Qwen2(Llama):
    own_tokenizer: ClassVar[str | None] = "Qwen2Tokenizer"
    insists_on_tokenizer: ClassVar[bool] = True

    vocab_size: Size = 151936
    intermediate_size: Size = 22016
    num_key_value_heads: Size | None = 32
    max_position_embeddings: int = 32768
    use_sliding_window: bool = False
    sliding_window: int | None = 4096
    max_window_layers: int = 28
    layer_types: LayerTypes | None = None

    @property
    def window(self) -> int | None:
        return self.sliding_window if self.use_sliding_window and any(self.sliding_layers) else None

    @property
    def sliding_layers(self) -> list[bool]:
        if self.layer_types is None:
            return [index >= self.max_window_layers for index in range(self.num_hidden_layers)]
        return sliding_among(self.layer_types, self.num_hidden_layers)

    def has_bias(self, projection: str) -> bool:
        return projection != "o"
