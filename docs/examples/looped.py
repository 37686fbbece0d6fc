"""From a looped model in nanoGPT's style to a model folder: `python looped.py FOLDER`."""

import sys

import torch
from torch import nn
from torch.nn import functional

import utgen

VOCABULARY, WIDTH, HEADS, LENGTH, LOOPS = 20, 16, 2, 12, 3


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.c_attn, self.c_proj = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.c_attn(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.attn, self.ln_2 = nn.LayerNorm(WIDTH), Attention(), nn.LayerNorm(WIDTH)
        self.mlp = nn.ModuleDict({"c_fc": nn.Linear(WIDTH, 4 * WIDTH), "c_proj": nn.Linear(4 * WIDTH, WIDTH)})

    def forward(self, x):
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp.c_proj(functional.gelu(self.mlp.c_fc(self.ln_2(x))))


class Looped(nn.Module):
    """Stands for your model: two blocks, run again and again on the state plus the input."""

    def __init__(self):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.h, self.ln_f = nn.Sequential(Block(), Block()), nn.LayerNorm(WIDTH)
        self.lm_head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        self.wte.weight = self.lm_head.weight

    def forward(self, ids):
        embedded = self.wte(ids) + self.wpe.weight[: ids.shape[1]]
        state = torch.zeros_like(embedded)
        for _ in range(LOOPS):
            state = self.h(state + embedded)
        return self.lm_head(self.ln_f(state))


torch.manual_seed(0)
network = Looped().eval()  # Load your checkpoint here.

ids = torch.randint(VOCABULARY, (2, LENGTH))
model = utgen.from_state_dict(
    network.state_dict(),
    rename={
        "wte": "decoder.embedding",
        "wpe": "decoder.positions",
        "h.*.ln_*": "decoder.layers.*.norm*",
        "h.*.attn.c_attn": "decoder.layers.*.self_attn.in_proj",
        "h.*.attn.c_proj": "decoder.layers.*.self_attn.out_proj",
        "h.*.mlp.c_fc": "decoder.layers.*.linear1",
        "h.*.mlp.c_proj": "decoder.layers.*.linear2",
        "ln_f": "decoder.norm",
        "lm_head": "output",
    },
    heads=HEADS,
    norm_place="pre",
    coordinates="embedding",
    activation="gelu",
    injection="add",
    initial_state="zero",
    tied=True,
    decoder={"max_steps": LOOPS, "max_length": LENGTH},
    check=(ids, network(ids)),
)

utgen.save(model, sys.argv[1])
