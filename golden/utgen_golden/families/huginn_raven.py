"""Huginn: a prelude, a looped block into which the input is injected at each step, and a coda."""

import warnings
from typing import Literal

import numpy as np

from utgen_golden.families.checkpoint import ActivationName, Checkpoint, Family, Layers
from utgen_golden.model.shape import Depth, Size


class Huginn(Family):
    vocab_size: Size = 65536
    padded_vocab_size: Size | None = None
    n_embd: Size = 5280
    n_heads: Size = 55
    intermediate_size: Size = 17920
    n_layers_in_prelude: Depth = 2
    n_layers_in_recurrent_block: Layers = 4
    n_layers_in_coda: Depth = 2
    mean_recurrence: int = 32
    block_size: int = 4096
    norm_eps: float = 1e-6
    rope_base: float = 50000.0
    nonlin_name: ActivationName = "silu"
    qk_bias: bool = True
    tie_embeddings: bool = True
    init_values: dict[str, float] | None = None
    test_time_noise: Literal[0] = 0
    bias: Literal[False] = False
    injection_type: Literal["linear"] = "linear"
    block_class_name: Literal["SandwichBlock"] = "SandwichBlock"

    @property
    def context(self) -> int:
        return self.block_size

    def convert(self, checkpoint: Checkpoint) -> dict[str, object]:
        width = self.n_embd
        for theirs, ours, count in [
            ("prelude", "prelude", self.n_layers_in_prelude),
            ("core_block", "layers", self.n_layers_in_recurrent_block),
            ("coda", "coda", self.n_layers_in_coda),
        ]:
            for index in range(count):
                self.layer(checkpoint, f"{theirs}.{index}", f"decoder.{ours}.{index}")
        checkpoint.move("adapter", "decoder.injection", width, 2 * width)
        checkpoint.move("ln_f", "decoder.norm", width)
        checkpoint.drop("freqs_cis")
        if checkpoint.has_weights:
            warnings.warn(
                "Huginn's state starts from zero here, as with its authors' init_scale=0, and not from noise",
                stacklevel=1,
            )
        vocabulary = self.padded_vocab_size or self.vocab_size
        return {
            "heads": self.n_heads,
            "norm_place": "both",
            "norm": "rms",
            "norm_epsilon": self.norm_eps,
            "shared_norm": True,
            "activation": self.nonlin_name,
            "gated": True,
            "positions": "rotary",
            "rotary": {"base": self.rope_base, "pairs": "adjacent"},
            "injection": "linear",
            "initial_state": "zero",
            "embedding_scale": (self.init_values or {}).get("embed_scale", width**0.5),
            "tied": checkpoint.embedding_and_head(["wte"], vocabulary, width, tied=self.tie_embeddings),
            "decoder": {"max_steps": self.mean_recurrence},
        }

    def layer(self, checkpoint: Checkpoint, theirs: str, ours: str) -> None:
        width = self.n_embd
        hidden = self.intermediate_size
        tensors = checkpoint.tensors
        joint = checkpoint.take(f"{theirs}.attn.Wqkv.weight", 3 * width, width)
        for part, weight in zip("qkv", np.split(joint, 3), strict=True):
            tensors[f"{ours}.self_attn.{part}_proj.weight"] = weight
        if self.qk_bias:
            biases = checkpoint.take(f"{theirs}.attn.qk_bias", 2, 1, self.n_heads, width // self.n_heads)
            for part, bias in zip("qk", biases, strict=True):
                tensors[f"{ours}.self_attn.{part}_proj.bias"] = bias.reshape(-1)
        checkpoint.move(f"{theirs}.attn.proj", f"{ours}.self_attn.out_proj", width, width)
        joint = checkpoint.take(f"{theirs}.mlp.fc.weight", 2 * hidden, width)
        tensors[f"{ours}.gate.weight"], tensors[f"{ours}.linear1.weight"] = np.split(joint, 2)
        checkpoint.move(f"{theirs}.mlp.proj", f"{ours}.linear2", width, hidden)
        for number, norm in enumerate(["norm1", "second_norm1", "norm2", "second_norm2"], start=1):
            checkpoint.move(f"{theirs}.norm_{number}", f"{ours}.{norm}", width)
