"""Starting from a trained model's weights."""

from collections.abc import Callable

import torch
from tokenizers import Tokenizer

from utgen.training.corpus import Corpus
from utgen.training.network import Network
from utgen.training.recipe import DECODER, ENCODER
from utgen_golden.model.tokenizer import TOKENIZER_FILE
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
            name_of = _namer(model, side)
            known = {name_of(id_): row for id_, row in enumerate(given)}
            rows = zip(corpus.symbols[side], tensor, strict=True)
            given = torch.stack([known.get(symbol, fresh) for symbol, fresh in rows])
        if given.shape != tensor.shape:
            raise InputError(
                f"--start-from: {name} has shape {list(given.shape)}, and these settings make it "
                f"{list(tensor.shape)}; give the sizes that `utgen info` shows for that model"
            )
        tensor.copy_(given)


def _namer(model: Model, side: int) -> Callable[[int], str | None]:
    """A tokenizer's own names tell apart the bytes that spell no letter alone."""
    if model.tokenizer:
        return Tokenizer.from_str(model.tokenizer.files[TOKENIZER_FILE]).id_to_token
    return (model.source_symbols, model.target_symbols)[side].name
