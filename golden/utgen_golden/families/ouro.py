"""Ouro: a Universal Transformer of Llama's parts, with sandwich norms and an exit gate."""

from typing import ClassVar

from utgen_golden.families.checkpoint import Checkpoint
from utgen_golden.families.qwen2 import Qwen2


class Ouro(Qwen2):
    norms: ClassVar[dict[str, str]] = Qwen2.norms | {
        "input_layernorm_2": "second_norm1",
        "post_attention_layernorm_2": "second_norm2",
    }
    last_norm: ClassVar[str] = "step_norm"
    own_tokenizer: ClassVar[str | None] = None
    insists_on_tokenizer: ClassVar[bool] = False

    total_ut_steps: int = 4
    early_exit_threshold: float | None = 1.0
    early_exit_step: int | None = None  # from 0; it overrules the threshold

    def has_bias(self, projection: str) -> bool:
        return False

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        checkpoint.move("early_exit_gate", "decoder.halting", 1, self.hidden_size, bias=True)
        steps, threshold = self.total_ut_steps, self.early_exit_threshold
        if self.early_exit_step is not None and 0 <= self.early_exit_step < steps:
            steps = self.early_exit_step + 1
            threshold = None
        return super().convert(checkpoint) | {
            "norm_place": "sandwich",
            "decoder": {"max_steps": steps},
            "halting": {
                "rule": "survival",
                "threshold": 1.0 if threshold is None else threshold,
                "halted": "evolve",
                "mix": "last",
                "remainder_at_cap": True,
            },
        }
