"""Qwen 3: Qwen 2 with a norm on each head of Q and K, and without its biases."""

from typing import ClassVar

from utgen_golden.families.qwen2 import Qwen2
from utgen_golden.model.shape import Size


class Qwen3(Qwen2):
    head_norm: ClassVar[bool] = True
    insists_on_tokenizer: ClassVar[bool] = False

    head_dim: Size | None = 128

    def has_bias(self, projection: str) -> bool:
        return self.attention_bias
