"""Ouro: a Universal Transformer of Llama's parts, with sandwich norms and an exit gate."""

from typing import Any, ClassVar

from utgen_golden.families.checkpoint import Checkpoint
from utgen_golden.families.qwen2 import Qwen2


class Ouro(Qwen2):
    norms: ClassVar[dict[str, str]] = Qwen2.norms | {
        "input_layernorm_2": "second_norm1",
        "post_attention_layernorm_2": "second_norm2",
    }
    last_norm: ClassVar[str] = "step_norm"

    total_ut_steps: int = 4
    early_exit_threshold: float = 1.0

    def has_bias(self, projection: str) -> bool:
        return False

    def convert(self, checkpoint: Checkpoint) -> dict[str, Any]:
        checkpoint.move("early_exit_gate", "decoder.halting", 1, self.hidden_size, bias=True)
        return super().convert(checkpoint) | {
            "norm_place": "sandwich",
            "decoder": {"max_steps": self.total_ut_steps},
            "halting": {
                "rule": "survival",
                "threshold": self.early_exit_threshold,
                "halted": "evolve",
                "mix": "last",
                "remainder_at_cap": True,
            },
        }
