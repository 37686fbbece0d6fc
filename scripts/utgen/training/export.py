"""From a network to a model, and to its folder."""

from pathlib import Path

import numpy as np

from utgen.training.corpus import Corpus
from utgen.training.datasets import END, START, Dataset, Text
from utgen.training.network import Network
from utgen.training.recipe import DECODER, ENCODER, Recipe
from utgen_golden.formats.model_folder import write_model_files
from utgen_golden.model.tokenizer import TOKENIZER_FILE, Tokenizer
from utgen_golden.reference.model import Model
from utgen_golden.support.output import replace_folder


def to_model(network: Network, corpus: Corpus, recipe: Recipe) -> Model:
    def table(side: int) -> dict[str, object]:
        symbols = {"symbols": corpus.symbols[side], "separator": corpus.separators[side]}
        return {"max_length": corpus.max_lengths[side], **({} if corpus.tokenizer else symbols)}

    ids = corpus.symbols[DECODER].index
    start = ids(START) if recipe.start_symbol else None
    options = recipe.options(table(ENCODER), table(DECODER) | {"start": start, "end": ids(END)})
    tensors = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    if corpus.tokenizer is None:
        return Model(options, tensors, corpus.calibration)
    # Half the bytes, and still eight times finer than a core's weights.
    halves = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
    return Model(options, halves, tokenizer=Tokenizer({TOKENIZER_FILE: corpus.tokenizer}))


def write_folder(path: Path, model: Model, dataset: Dataset | Text) -> None:
    """The model, with the data's notes and those of its tests that the model has the positions for."""
    files = dict(dataset.notes)
    for name, pairs in dataset.tests.items() if isinstance(dataset, Dataset) else ():
        if all(_fits(model, *pair) for pair in pairs):
            files[name] = "".join(f"{text}\t{output}\n" for text, output in pairs)
    with replace_folder(path, "model") as staging:
        write_model_files(model, staging)
        for name, text in files.items():
            (staging / name).write_bytes(text.encode())


def _fits(model: Model, text: str, output: str) -> bool:
    given = len(model.source_symbols.parse(text))
    wanted = len(model.target_symbols.parse(output))
    encoder, decoder = model.options.encoder, model.options.decoder
    if encoder is None:
        return len(model.decoder_input([])) + given + wanted <= decoder.max_length
    return given <= encoder.max_length and wanted < decoder.max_length
