"""Muon (Jordan et al., 2024) for the block's matrices, AdamW for the rest, and their schedule."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from utgen.training.recipe import Recipe

WARM_UP = 0.02
DECAY = 0.8
"""The shares of a run over which the learning rate rises from zero, and falls back to it."""
HALTING_PACE = 0.1
"""At the full rate, the halting units would move every position's depth in a single update."""


def may_halt(recipe: Recipe, update: int) -> bool:
    """Until then, the halting units stay as they began, and the ponder weights are not steered."""
    return (update + 0.5) / recipe.updates > recipe.deep_start


def learning_rate(recipe: Recipe, update: int, *, halting: bool = False) -> float:
    done = (update + 0.5) / recipe.updates
    pace = HALTING_PACE * may_halt(recipe, update) if halting else 1
    return recipe.learning_rate * min(done / WARM_UP, 1, (1 - done) / DECAY) * pace


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1, by Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize(matrices.mT).mT
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


class Muon(torch.optim.Optimizer):
    """PyTorch's own Muon iterates in bfloat16, which most CPUs emulate slowly, and fuses Q, K and V."""

    MOMENTUM = 0.95

    def __init__(self, matrices: Iterable[tuple[str, nn.Parameter]], recipe: Recipe) -> None:
        joint = 3 if recipe.key_value_heads in (None, recipe.heads) else 1  # Only equal parts make a batch.
        groups = [
            {"params": [matrix], "parts": joint if "in_proj" in name else 1} for name, matrix in matrices
        ]
        super().__init__(groups, {"lr": 0.0, "weight_decay": recipe.weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            (matrix,) = group["params"]
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - self.MOMENTUM)
            parts = matrix.grad.lerp(momentum, self.MOMENTUM).unflatten(0, (group["parts"], -1))
            # This scale makes an update as large as AdamW's, so one learning rate serves both.
            size = 0.2 * max(parts.shape[1:]) ** 0.5
            matrix.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.sub_(orthogonalize(parts).flatten(0, 1), alpha=group["lr"] * size)


def make_optimizers(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    named = dict(network.named_parameters())
    inner = re.compile(r"\.(prelude|injection|layers|coda)\.")
    matrices = {name: value for name, value in named.items() if inner.search(name) and value.ndim == 2}
    halting = [value for name, value in named.items() if ".halting." in name]
    rest = [value for name, value in named.items() if name not in matrices and ".halting." not in name]
    groups: list[dict[str, Any]] = [{"params": rest}, {"params": halting, "halting": True}]
    adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
    return [Muon(matrices.items(), recipe), adam]
