"""What training minimizes at each position. Logits are [sequences, positions, vocabulary]."""

import torch
from torch import Tensor
from torch.nn import functional

from utgen.training.batches import PADDING
from utgen.training.recipe import Recipe


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """[sequences, positions], with zeros where nothing is learned."""
    return functional.cross_entropy(
        logits.flatten(0, 1),
        labels.flatten(),
        ignore_index=PADDING,
        reduction="none",
        label_smoothing=smoothing,
    ).view_as(labels)


def step_losses(logits: list[Tensor], labels: Tensor, recipe: Recipe) -> Tensor:
    """[steps, sequences, positions]: the cross-entropy, mixed with the divergence from the last step."""
    teacher = logits[-1].detach().log_softmax(dim=-1)
    wanted = teacher.exp()

    def loss(step: Tensor) -> Tensor:
        divergence = (wanted * (teacher - step.log_softmax(dim=-1))).sum(dim=-1) * (labels != PADDING)
        if recipe.distillation == 1:
            return divergence
        return cross_entropy(step, labels, recipe.label_smoothing).lerp(divergence, recipe.distillation)

    return torch.stack([*map(loss, logits[:-1]), loss(logits[-1].detach())])


def gate_loss(exits: Tensor, losses: Tensor, labels: Tensor, recipe: Recipe) -> Tensor:
    """Ouro's objective: the loss expected under the exit distribution, less that distribution's entropy."""
    surprise = -exits.clamp(min=1e-6).log()
    return (exits * (losses.detach() - recipe.exit_entropy * surprise)).sum(dim=0) * (labels != PADDING)
