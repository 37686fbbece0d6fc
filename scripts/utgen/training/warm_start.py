"""Starting from a trained model's weights."""

import torch

from utgen.training.corpus import Corpus
from utgen.training.network import Network
from utgen.training.recipe import DECODER, ENCODER
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import InputError

SYMBOL_TENSORS = {
    "encoder.embedding.weight": ENCODER,
    "decoder.embedding.weight": DECODER,
    "output.weight": DECODER,
    "output.bias": DECODER,
}


def take_weights(network: Network, corpus: Corpus, model: Model) -> None:
    """Copy each tensor that both have. Rows go by symbol, so the data may bring new symbols or lack some."""
    for name, tensor in network.state_dict().items():
        if name not in model.tensors:
            continue
        given = torch.tensor(model.tensors[name].astype(float)).to(tensor)
        if name in SYMBOL_TENSORS and given.shape[1:] == tensor.shape[1:]:
            side = SYMBOL_TENSORS[name]
            symbols = (model.source_symbols, model.target_symbols)[side]
            known = {symbols.name(id_): row for id_, row in enumerate(given)}
            rows = zip(corpus.symbols[side], tensor, strict=True)
            given = torch.stack([known.get(symbol, fresh) for symbol, fresh in rows])
        if given.shape != tensor.shape:
            raise InputError(
                f"--start-from: {name} has shape {list(given.shape)}, and these settings make it "
                f"{list(tensor.shape)}; give the sizes that `utgen info` shows for that model"
            )
        tensor.copy_(given)
