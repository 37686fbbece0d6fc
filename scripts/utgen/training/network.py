"""The Universal Transformer in PyTorch. Its state dict is a model folder's tensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from utgen.training.batches import PADDING, Batch
from utgen.training.layers import Layer, Memory, Selection, make_norm
from utgen.training.recipe import DECODER, ENCODER, Recipe
from utgen_golden.model.positions import distance_buckets, sinusoids

HIDDEN = -1e9
"""Added to a masked score. It is finite, so that no row of padding turns into NaN."""


@dataclass(frozen=True)
class Depths:
    """For each position that is not padding: the steps that it took, and its remainder.

    `weights` holds each step's weight in the output, or its probability of exit, for the whole batch.
    """

    steps: Tensor
    remainders: Tensor
    weights: list[Tensor]


class Coordinates(nn.Module):
    """A table of position or step signals. A learned one starts from the sinusoids."""

    def __init__(self, rows: int, width: int, *, learned: bool) -> None:
        super().__init__()
        table = torch.tensor(sinusoids(rows, width)).float()
        self.weight = nn.Parameter(table) if learned else nn.Buffer(table, persistent=False)


class RelativeBias(nn.Module):
    """A learned addition to each head's scores, by the bucket of the distance."""

    def __init__(self, recipe: Recipe, max_length: int, *, causal: bool) -> None:
        super().__init__()
        relative = recipe.options().relative
        assert relative is not None
        self.weight = nn.Parameter(torch.randn(relative.buckets, recipe.heads))
        buckets = distance_buckets(max_length, relative, causal=causal)
        self.buckets = nn.Buffer(torch.tensor(buckets), persistent=False)

    def forward(self, length: int) -> Tensor:
        """[heads, keys, queries]."""
        places = torch.arange(length, device=self.weight.device)
        return self.weight[self.buckets[places[:, None] - places + len(self.buckets) // 2]].permute(2, 0, 1)


@dataclass(frozen=True)
class Scene:
    """What all of a stack's layers share for one batch. `sources` is what each cross-attention reads."""

    present: Tensor
    mask: Tensor
    sources: Mapping[nn.Module, Memory]


class Stack(nn.Module):
    """The encoder or the decoder: one block, applied until every position has halted."""

    def __init__(self, recipe: Recipe, side: int, vocabulary: int, max_length: int) -> None:
        super().__init__()
        self.recipe = recipe
        self.causal = side == DECODER
        self.max_steps = recipe.max_steps[side]
        width, bias = recipe.width, recipe.bias

        def layers(count: int) -> nn.ModuleList:
            return nn.ModuleList(Layer(recipe, side) for _ in range(count))

        self.embedding = (
            None if recipe.shared_embedding and side == ENCODER else nn.Embedding(vocabulary, width)
        )
        if self.embedding:
            # As an output layer too, it has to begin with modest logits.
            spread = width**-0.5 if recipe.tied and side == DECODER else 1
            nn.init.normal_(self.embedding.weight, std=spread / recipe.embedding_scale)
        self.embedding_norm = make_norm(recipe, recipe.embedding_norm)
        added, relative = recipe.positions == "added", recipe.positions == "relative"
        self.positions = Coordinates(max_length, width, learned=recipe.learned_positions) if added else None
        self.relative_bias = RelativeBias(recipe, max_length, causal=self.causal) if relative else None
        self.steps = Coordinates(self.max_steps, width, learned=recipe.learned_steps)
        self.prelude = layers(recipe.prelude)
        self.injection = nn.Linear(2 * width, width, bias=bias) if recipe.injection == "linear" else None
        self.layers = layers(recipe.layers[side])
        self.step_norm = make_norm(recipe, recipe.step_norm)
        # Ouro's exit gate has the one bias in its model.
        self.halting = nn.Linear(width, 1, bias=bias or recipe.step_loss > 0) if recipe.halting else None
        if self.halting:
            # Every position starts out at the same depth, whatever the seed.
            nn.init.zeros_(self.halting.weight)
            if self.halting.bias is not None:
                # A deep start leaves the last step about four fifths of the weight.
                nn.init.constant_(
                    self.halting.bias, -math.log(5 * self.max_steps) if recipe.deep_start else -0.5
                )
        self.coda_norm = make_norm(recipe, recipe.coda_norm and not recipe.shared_norm)
        self.coda = layers(recipe.coda)
        self.norm = make_norm(recipe, recipe.final_norm or recipe.shared_norm)

    def forward(
        self, embedded: Tensor, present: Tensor, offsets: Tensor, source: tuple[Tensor, Tensor] | None = None
    ) -> tuple[list[Tensor], Depths]:
        """The output, after that of each earlier step if those have a loss.

        `source` is the encoder's output and its mask.
        """
        mask = attention_mask(present, causal=self.causal)
        if self.relative_bias:
            mask = mask + self.relative_bias(present.shape[1])
        readers = [layer for layer in self.modules() if isinstance(layer, Layer)]
        sources: dict[nn.Module, Memory] = {
            layer: layer.multihead_attn.remember(*source)
            for layer in readers
            if layer.multihead_attn and source
        }
        scene = Scene(present, mask, sources)

        places = offsets[:, None] + torch.arange(present.shape[1], device=present.device)
        position = nn.functional.embedding(places * present, self.positions.weight) if self.positions else 0
        h = embedded * self.recipe.embedding_scale
        h = self.embedding_norm(h + position if self.recipe.coordinates == "embedding" else h)
        results, depths = self._loop(self._once(self.prelude, h, scene), position, scene)
        before_coda = self.norm if self.recipe.shared_norm else self.coda_norm
        return [self.norm(self._once(self.coda, before_coda(y), scene)) for y in results], depths

    def _once(self, layers: nn.ModuleList, x: Tensor, scene: Scene) -> Tensor:
        for layer in layers:
            selection = Selection(scene.present)
            x = selection.unpack(layer(x, x, selection, scene.mask, scene.sources.get(layer)))
        return x

    def _loop(self, embedded: Tensor, position: Tensor | int, scene: Scene) -> tuple[list[Tensor], Depths]:
        recipe, present = self.recipe, scene.present
        y = torch.zeros_like(embedded)
        h = y if recipe.initial_state == "zero" else embedded
        running = present
        hint = y
        states, weights = list[Tensor](), list[Tensor]()
        last_reads = dict[nn.Module, Tensor]()
        total, steps, remainders = (h.new_zeros(present.shape) for _ in range(3))
        for step in range(self.max_steps):
            x = self._inject(h, embedded)
            u = x if recipe.coordinates == "embedding" else x + position + self.steps.weight[step]
            h = self._block(h, x, u, present if recipe.halted == "evolve" else running, scene, last_reads)
            states.append(h)
            steps = steps + running
            if not self.halting:
                y = h
                continue
            if recipe.halting_rule == "survival":
                # With a loss at every step, the gate learns from the states and does not shape them.
                p = self.halting(h.detach() if recipe.step_loss else h)[..., 0].sigmoid() * (1 - total)
                enough = (total + p >= recipe.threshold) & (recipe.threshold < 1)
            else:
                p = self.halting(u)[..., 0].sigmoid()
                enough = total + p > recipe.threshold
            stop = running & (enough | (recipe.remainder_at_cap and step == self.max_steps - 1))
            g = torch.where(stop, 1 - total, p * running)
            y = self._mix(y, h, g[..., None], running[..., None])
            if recipe.halting_rule == "survival":
                # Zero, with the gradient of the states' mean under g. A hard exit teaches the gate nothing.
                hint = hint + (g - g.detach())[..., None] * h.detach()
            weights.append(g)
            total = total + g
            remainders = remainders + g * stop
            running = running & ~stop
            if not running.any():
                break
        depths = Depths(steps[present], remainders[present], weights)
        return states if recipe.step_loss else [y + hint], depths

    def _inject(self, h: Tensor, embedded: Tensor) -> Tensor:
        if self.injection:
            return self.injection(torch.cat([h, embedded], dim=-1))
        return h + embedded if self.recipe.injection == "add" else h

    def _block(
        self,
        h: Tensor,
        x: Tensor,
        u: Tensor,
        changing: Tensor,
        scene: Scene,
        last_reads: dict[nn.Module, Tensor],
    ) -> Tensor:
        """`h`, with the changing positions replaced by what the layers make of them.

        Where K and V are reused, `last_reads` keeps what each layer last made them from.
        """
        computed = wanted = Selection(changing)
        shared = len(self.layers) > 1 or self.recipe.kernels
        reuses = self.recipe.halted == "reuse"
        if shared and not reuses:  # Neighbours read a halted position's inner layers and convolutions.
            computed = Selection(scene.present & changing.any(dim=1, keepdim=True))
        read = wanted.sequences(u)
        mask = wanted.sequences(scene.mask)
        residual = wanted.sequences(x) if self.recipe.coordinates == "attention" else read
        for layer in self.layers:
            if reuses:
                last_reads[layer] = wanted.into(last_reads.get(layer, u), wanted.pack(read))
                read = wanted.sequences(last_reads[layer])
            rows = layer(read, residual, computed, mask, scene.sources.get(layer))
            if shared:
                read = residual = computed.unpack(rows)
                rows = wanted.pack(read)
        return wanted.into(h, self.step_norm(rows))

    def _mix(self, y: Tensor, new: Tensor, g: Tensor, running: Tensor) -> Tensor:
        if self.recipe.mix == "last":
            return torch.where(running, new, y)
        return torch.addcmul(y, g, new if self.recipe.mix == "sum" else new - y)


def attention_mask(present: Tensor, *, causal: bool) -> Tensor:
    """What to add to scores of [batch, heads, keys, queries]."""
    visible = present[:, None, :, None]
    if causal:
        visible = visible.expand(-1, -1, -1, present.shape[1]).triu()
    return ~visible * HIDDEN


class Network(nn.Module):
    def __init__(self, recipe: Recipe, vocabularies: Sequence[int], max_lengths: Sequence[int]) -> None:
        super().__init__()

        def stack(side: int) -> Stack:
            return Stack(recipe, side, vocabularies[side], max_lengths[side])

        self.encoder = None if recipe.decoder_only else stack(ENCODER)
        self.decoder = stack(DECODER)
        self.output = nn.Linear(recipe.width, vocabularies[DECODER], bias=recipe.bias)
        self.output_scale = recipe.output_scale
        if recipe.tied:
            self.output.register_parameter("weight", None)

    def forward(self, batch: Batch) -> tuple[list[Tensor], dict[int, Depths]]:
        """The logits of each of the decoder's outputs, and the depths of each side that there is."""
        depths = {}
        source = None
        embedding = self.decoder.embedding
        assert embedding is not None
        if self.encoder:
            present = batch.source != PADDING
            embedded = (self.encoder.embedding or embedding)(batch.source.clamp(min=0))
            [encoded], depths[ENCODER] = self.encoder(embedded, present, batch.offsets)
            source = encoded, attention_mask(present, causal=False)
        embedded = embedding(batch.decoder_input.clamp(min=0))
        present = batch.decoder_input != PADDING
        decoded, depths[DECODER] = self.decoder(embedded, present, batch.offsets, source)
        head = embedding.weight if self.output.weight is None else self.output.weight
        logits = [nn.functional.linear(y * self.output_scale, head, self.output.bias) for y in decoded]
        return logits, depths
