"""One layer in PyTorch, under the parameter names of `torch.nn.Transformer`.

The stock layers would spend most of a run on padding and on halted positions, so these compute
only the positions that are asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from utgen.training.recipe import DECODER, Recipe
from utgen_golden.model.positions import rotary_angles

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "relu_squared": lambda x: torch.relu(x).square(),
}


class Selection:
    """Some of a batch's positions, packed as rows, and the sequences that they lie in."""

    def __init__(self, wanted: Tensor) -> None:
        occupied = wanted.any(dim=1)
        self._sequences = None if occupied.all() else occupied.nonzero()[:, 0]
        self._grid = self.sequences(wanted)
        self._slots = None if self._grid.all() else self._grid.flatten().nonzero()[:, 0]
        self._places = wanted.flatten().nonzero()[:, 0]

    def sequences(self, batch: Tensor) -> Tensor:
        """Leave out the sequences in which nothing is wanted."""
        return batch if self._sequences is None else batch.index_select(0, self._sequences)

    def pack(self, grid: Tensor) -> Tensor:
        """[sequences, length, width] to [rows, width]."""
        flat = grid.flatten(0, 1)
        return flat if self._slots is None else flat.index_select(0, self._slots)

    def unpack(self, rows: Tensor) -> Tensor:
        """The inverse of `pack`, with zeros at the positions that are not wanted."""
        if self._slots is not None:
            rows = rows.new_zeros(self._grid.numel(), rows.shape[1]).index_copy_(0, self._slots, rows)
        return rows.unflatten(0, self._grid.shape)

    def into(self, batch: Tensor, rows: Tensor) -> Tensor:
        """A whole batch, with `rows` at the wanted positions."""
        return batch.flatten(0, 1).index_copy(0, self._places, rows).view_as(batch)


@dataclass(frozen=True)
class Memory:
    """What queries attend to. `mask` is added to the scores, which are [batch, heads, keys, queries]."""

    keys: Tensor
    values: Tensor
    mask: Tensor

    def within(self, selection: Selection) -> "Memory":
        return Memory(*(selection.sequences(part) for part in (self.keys, self.values, self.mask)))


class Rotation(nn.Module):
    """Rotary positions, on [batch, heads, positions, head size]."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        rotary = recipe.options().rotary
        assert rotary is not None
        frequencies = rotary_angles(2, recipe.each_head, rotary)[1]
        self.frequencies = nn.Buffer(torch.tensor(frequencies).float(), persistent=False)
        self.adjacent = rotary.pairs == "adjacent"

    def forward(self, x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[2], device=x.device)[:, None] * self.frequencies
        first, second = (x[..., ::2], x[..., 1::2]) if self.adjacent else x.chunk(2, dim=-1)
        cosine = angles.cos()
        sine = angles.sin()
        return torch.cat([first * cosine - second * sine, second * cosine + first * sine], dim=-1)


class Attention(nn.Module):
    def __init__(self, recipe: Recipe, *, crosses: bool = False) -> None:
        super().__init__()
        size = recipe.each_head
        shared = recipe.key_value_heads or recipe.heads
        self.head_size = size
        self.group = recipe.heads // shared
        self.scale = recipe.score_scale or size**-0.5
        self.rows = [recipe.heads * size, shared * size, shared * size]  # of Q, K and V
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(sum(self.rows), recipe.width)))
        self.in_proj_bias = nn.Parameter(torch.zeros(sum(self.rows))) if recipe.bias else None
        self.out_proj = nn.Linear(self.rows[0], recipe.width, bias=recipe.bias)
        self.q_norm, self.k_norm = (make_norm(recipe, recipe.head_norm, size) for _ in range(2))
        self.rotate = Rotation(recipe) if recipe.positions == "rotary" and not crosses else nn.Identity()

    def remember(self, grid: Tensor, mask: Tensor) -> Memory:
        keys, values = (self._split_heads(self._project(grid, part)) for part in (1, 2))
        keys = self.rotate(self.k_norm(keys))
        if self.group > 1:
            keys, values = (part.repeat_interleave(self.group, dim=1) for part in (keys, values))
        return Memory(keys, values, mask)

    def forward(self, rows: Tensor, selection: Selection, memory: Memory) -> Tensor:
        queries = self.rotate(self.q_norm(self._split_heads(selection.unpack(self._project(rows, 0)))))
        # On short sequences, this order of axes is more than twice as fast as PyTorch's fused attention.
        scores = torch.add(memory.mask, memory.keys @ queries.mT, alpha=self.scale)
        mixed = scores.softmax(dim=-2).mT @ memory.values
        return self.out_proj(selection.pack(mixed.transpose(1, 2).flatten(2)))

    def _project(self, x: Tensor, part: int) -> Tensor:
        span = slice(sum(self.rows[:part]), sum(self.rows[: part + 1]))
        bias = None if self.in_proj_bias is None else self.in_proj_bias[span]
        return functional.linear(x, self.in_proj_weight[span], bias)

    def _split_heads(self, grid: Tensor) -> Tensor:
        return grid.unflatten(2, (-1, self.head_size)).transpose(1, 2).contiguous()


class Depthwise(nn.Conv1d):
    """A convolution along positions: centred in the encoder, causal in the decoder."""

    def __init__(self, channels: int, taps: int, *, causal: bool, bias: bool) -> None:
        super().__init__(channels, channels, taps, groups=channels, bias=bias)
        self.margins = (taps - 1, 0) if causal else (taps // 2, taps // 2)

    def over(self, rows: Tensor, selection: Selection) -> Tensor:
        return selection.pack(self(functional.pad(selection.unpack(rows).mT, self.margins)).mT)


def make_norm(recipe: Recipe, wanted: bool = True, size: int | None = None) -> nn.Module:
    if not wanted:
        return nn.Identity()
    if recipe.norm == "rms":
        return nn.RMSNorm(size or recipe.width, eps=recipe.norm_epsilon)
    return nn.LayerNorm(size or recipe.width, eps=recipe.norm_epsilon, bias=recipe.bias)


class Layer(nn.Module):
    """Self-attention, cross-attention where there is an encoder to read, and the transition."""

    def __init__(self, recipe: Recipe, side: int) -> None:
        super().__init__()
        width = recipe.width
        inner = recipe.transition[side]
        bias = recipe.bias
        causal = side == DECODER
        crosses = causal and not recipe.decoder_only
        self.norm_place = recipe.norm_place
        self.activate = ACTIVATIONS[recipe.activation]
        self.dropout = nn.Dropout(recipe.dropout)
        self.self_attn = Attention(recipe)
        self.multihead_attn = Attention(recipe, crosses=True) if crosses else None
        self.linear1 = nn.Linear(width, inner, bias=bias)
        self.linear2 = nn.Linear(inner, width, bias=bias)
        self.gate = nn.Linear(width, inner, bias=bias) if recipe.gated else None
        taps = recipe.kernels
        self.depthwise1 = Depthwise(width, taps[0], causal=causal, bias=bias) if taps else None
        self.depthwise2 = Depthwise(inner, taps[1], causal=causal, bias=bias) if taps else None
        self.sublayers = 3 if crosses else 2
        for number in range(1, self.sublayers + 1):
            self.add_module(f"norm{number}", make_norm(recipe))
            self.add_module(
                f"second_norm{number}", make_norm(recipe, recipe.norm_place in ("sandwich", "both"))
            )
            if recipe.norm_place == "sandwich":
                # With gains of 1, the sublayers' first outputs would drown the embedding.
                depth = self.sublayers * recipe.layers[side] * recipe.max_steps[side]
                nn.init.constant_(self.get_parameter(f"second_norm{number}.weight"), depth**-0.5)

    def forward(
        self, read: Tensor, residual: Tensor, selection: Selection, mask: Tensor, source: Memory | None
    ) -> Tensor:
        """The new state of the selected positions. Self-attention reads all of `read`."""
        read = self._open(1, read)
        attended = self.self_attn(selection.pack(read), selection, self.self_attn.remember(read, mask))
        x = self._close(1, selection.pack(residual), attended)
        if self.multihead_attn and source:
            x = self._close(2, x, self.multihead_attn(self._open(2, x), selection, source.within(selection)))
        return self._close(self.sublayers, x, self._transition(self._open(self.sublayers, x), selection))

    def _open(self, sublayer: int, x: Tensor) -> Tensor:
        return x if self.norm_place == "post" else self.get_submodule(f"norm{sublayer}")(x)

    def _close(self, sublayer: int, residual: Tensor, result: Tensor) -> Tensor:
        norm = self.get_submodule(
            f"norm{sublayer}" if self.norm_place == "post" else f"second_norm{sublayer}"
        )
        if self.norm_place == "sandwich":
            return residual + self.dropout(norm(result))
        return norm(residual + self.dropout(result))

    def _transition(self, rows: Tensor, selection: Selection) -> Tensor:
        if self.depthwise1:
            rows = self.depthwise1.over(rows, selection)
        if self.gate:
            rows = self.activate(self.gate(rows)) * self.linear1(rows)
        else:
            rows = self.activate(self.linear1(rows))
        if self.depthwise2:
            rows = self.depthwise2.over(rows, selection)
        return self.linear2(rows)
