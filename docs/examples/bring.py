"""From stock `torch.nn.Transformer` layers to a verified core: `python bring.py FOLDER`."""

import sys
from pathlib import Path

import torch
from torch import nn

import utgen

SYMBOLS = ["<s>", "</s>", *"0123456789"]
WIDTH, HEADS, LENGTH = 8, 2, 8


class Translator(nn.Module):
    """Stands for your model: two layers a side, learned positions, and one embedding tied to the output."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(len(SYMBOLS), WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.transformer = nn.Transformer(WIDTH, HEADS, 2, 2, dim_feedforward=16, batch_first=True)

    def forward(self, source, target):
        source, target = (self.embedding(ids) + self.positions.weight[: len(ids)] for ids in (source, target))
        mask = nn.Transformer.generate_square_subsequent_mask(len(target))
        return self.transformer(source, target, tgt_mask=mask) @ self.embedding.weight.T


torch.manual_seed(0)
network = Translator().eval()  # Load your checkpoint here.
folder = Path(sys.argv[1])
source, target = torch.tensor([4, 2, 4, 6]), torch.tensor([0, 6, 4])

side = {"max_steps": 1, "max_length": LENGTH, "symbols": SYMBOLS}
model = utgen.from_state_dict(
    network.state_dict(),
    rename={
        "transformer": "",
        "embedding": ["encoder.embedding", "decoder.embedding", "output"],
        "positions": ["encoder.positions", "decoder.positions"],
    },
    heads=HEADS,
    norm_place="post",
    coordinates="embedding",
    encoder=side,
    decoder={**side, "start": 0, "end": 1},
    calibration=["31415926", "2718", "0", "99887766", "505"],
    check=(source, target, network(source, target)),
)

utgen.save(model, folder / "model")
utgen.generate(model, folder / "core")
result = utgen.verify(folder / "core")
assert result.passed, result
print(f"The core matches the integer model on {result.tokens_checked} tokens.")
