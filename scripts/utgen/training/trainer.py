"""One update of the weights, and the score on held-out examples."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from utgen.training.batches import PADDING, make_batch, training_batch
from utgen.training.corpus import Corpus, Example
from utgen.training.losses import cross_entropy, gate_loss, step_losses
from utgen.training.network import Network
from utgen.training.optimizer import learning_rate, make_optimizers, may_halt
from utgen.training.recipe import DECODER, ENCODER, Recipe
from utgen.training.results import Score
from utgen_golden.support.errors import InputError

STEERING_NOW, STEERING_SUMMED = 0.02, 2e-4
"""What the ponder weight gains for each step of excess depth: at once, and for good with each update."""
STEP_WEIGHT_PACE, STEP_WEIGHT_RANGE = 0.05, (0.02, 10)
"""The most by which an update changes the earlier steps' weight, and its bounds, over `step_loss`."""


class Diverged(InputError):
    """The gradient is no longer finite."""


class Trainer:
    """All that a run carries from one update to the next."""

    def __init__(self, corpus: Corpus, recipe: Recipe) -> None:
        self.corpus = corpus
        self.recipe = recipe
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        torch.manual_seed(recipe.seed)
        self.network = Network(recipe, [len(side) for side in corpus.symbols], corpus.max_lengths).to(
            self.device
        )
        self.optimizers = make_optimizers(self.network, recipe)
        self.updates_done = 0
        self.ponder_weights = list(recipe.ponder_weight)
        self.excess_steps = [0.0, 0.0]
        self.step_weight = recipe.step_loss

    def update(self) -> float:
        """Train on the next batch, and return its cross-entropy for each symbol."""
        recipe = self.recipe
        torch.manual_seed(hash((recipe.seed, self.updates_done)))  # For dropout.
        pieces = training_batch(self.corpus, recipe, self.updates_done, self.device)
        symbols = _count([piece.labels for piece in pieces])
        positions = (
            _count([piece.source for piece in pieces]),
            _count([piece.decoder_input for piece in pieces]),
        )

        self.network.train().zero_grad()
        total = first_total = 0.0
        mean_steps = dict[int, float]()
        for piece in pieces:
            logits, depths = self.network(piece)
            loss = cross_entropy(logits[-1], piece.labels, recipe.label_smoothing).sum() / symbols
            total += loss.item()
            if recipe.step_loss:
                losses = step_losses(logits, piece.labels, recipe)
                loss = loss + self.step_weight * losses[:-1].sum() / symbols
                first = cross_entropy(logits[0].detach(), piece.labels, recipe.label_smoothing)
                first_total += first.sum().item() / symbols
                if exits := depths.pop(DECODER).weights:  # The gate's loss stands in for the ponder cost.
                    loss = loss + gate_loss(torch.stack(exits), losses, piece.labels, recipe).sum() / symbols
            for side, depth in depths.items():
                mean_steps[side] = mean_steps.get(side, 0) + depth.steps.sum().item() / positions[side]
                ponder_cost = (depth.steps + depth.remainders).sum() / positions[side]
                weight = self.ponder_weights[side] + STEERING_NOW * self.excess_steps[side]
                loss = loss + weight * ponder_cost
            loss.backward()

        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            raise Diverged(f"training diverged at update {self.updates_done + 1}; lower learning_rate")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(recipe, self.updates_done, halting="halting" in group)
            optimizer.step()
        if recipe.halting and recipe.mean_steps and may_halt(recipe, self.updates_done):
            for side, taken in mean_steps.items():
                self.excess_steps[side] = taken - recipe.mean_steps[side]
                self.ponder_weights[side] += STEERING_SUMMED * self.excess_steps[side]
        if recipe.step_loss and recipe.depth_gain:
            self._steer_step_weight(gain=1 - math.exp(min(total - first_total, 0)))
        self.updates_done += 1
        return total

    def _steer_step_weight(self, gain: float) -> None:
        """More weight brings the first step nearer to the last."""
        excess = min(gain / self.recipe.depth_gain - 1, 1)
        least, most = (self.recipe.step_loss * bound for bound in STEP_WEIGHT_RANGE)
        self.step_weight = min(max(self.step_weight * math.exp(STEP_WEIGHT_PACE * excess), least), most)

    @torch.no_grad()
    def score(self, examples: Sequence[Example]) -> Score:
        self.network.eval()
        examples = sorted(examples, key=lambda example: example.lengths)
        solved = set[str]()
        symbols = 0
        right_symbols = 0
        losses, agreements = list[Tensor](), list[Tensor]()
        steps = defaultdict[int, list[Tensor]](list)
        for start in range(0, len(examples), self.recipe.batch_size):
            some = examples[start : start + self.recipe.batch_size]
            batch = make_batch(some, self.device)
            logits, depths = self.network(batch)
            chosen = torch.stack([output.argmax(dim=-1) for output in logits])
            right = chosen[-1] == batch.labels
            whole = (right | (batch.labels == PADDING)).all(dim=1).tolist()
            solved.update(example.text for example, is_whole in zip(some, whole, strict=True) if is_whole)
            symbols += _count([batch.labels])
            right_symbols += int(right.sum())
            losses.append(torch.stack([cross_entropy(output, batch.labels).sum() for output in logits]))
            agreements.append(((chosen == chosen[-1]) & (batch.labels != PADDING)).sum(dim=(1, 2)))
            for side, depth in depths.items():
                steps[side].append(depth.steps.long())

        def shares(side: int) -> list[float]:
            if not steps[side]:
                return []
            counts = torch.cat(steps[side]).bincount(minlength=self.recipe.max_steps[side] + 1)[1:]
            return (counts / counts.sum()).tolist()

        inputs = len({example.text for example in examples})
        accuracies = len(solved) / inputs, right_symbols / symbols
        loss, agreement = (torch.stack(sums).sum(dim=0) / symbols for sums in (losses, agreements))
        depths = shares(ENCODER), shares(DECODER)
        return Score(inputs, *accuracies, loss[-1].item(), *depths, loss.exp().tolist(), agreement.tolist())


def _count(grids: list[Tensor]) -> int:
    return sum(int((grid != PADDING).sum()) for grid in grids)
