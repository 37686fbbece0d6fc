"""SmolLM3: Llama in which some layers have no rotation."""

from utgen_golden.families.checkpoint import Checkpoint, Layers, LayerTypes, for_each_layer, sliding_among
from utgen_golden.families.llama import Llama
from utgen_golden.model.shape import Size


class SmolLM3(Llama):
    vocab_size: Size = 128256
    hidden_size: Size = 2048
    num_hidden_layers: Layers = 36
    num_attention_heads: Size = 16
    num_key_value_heads: Size | None = 4
    max_position_embeddings: int = 32768
    tie_word_embeddings: bool = True
    rope_theta: float = 2000000.0
    no_rope_layers: list[int | bool] | None = None  # In spite of the name, 1 is a layer that rotates.
    no_rope_layer_interval: Size = 4
    use_sliding_window: bool = False
    layer_types: LayerTypes | None = None

    @property
    def rotary_layers(self) -> list[bool]:
        layers = self.num_hidden_layers
        if self.no_rope_layers is None:
            return [number % self.no_rope_layer_interval != 0 for number in range(1, layers + 1)]
        return for_each_layer("no_rope_layers", list(map(bool, self.no_rope_layers)), layers)

    @property
    def window(self) -> int | None:
        return self.sliding_window if any(self.sliding_layers) else None

    @property
    def sliding_layers(self) -> list[bool]:
        if self.layer_types is None:
            return [self.use_sliding_window and not rotates for rotates in self.rotary_layers]
        return sliding_among(self.layer_types, self.num_hidden_layers)

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        return super().convert(checkpoint) | {"rotary_layers": self.rotary_layers}
