"""`utgen.train`: the way in to training, which names mistakes before PyTorch is imported."""

from importlib.util import find_spec
from pathlib import Path

from utgen.training.corpus import make_corpus
from utgen.training.datasets import NAMED, read_dataset
from utgen.training.recipe import make_recipe
from utgen.training.results import Training
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_folder
from utgen_golden.support.progress import stage


def train(data: PathLike, output: PathLike, **settings: object) -> Training:
    """Train on a file of pairs, or on "g2p", "copy", "reverse", "addition" or "chains", and write a model.

    `settings` are those of `utgen train --help`, with underscores. The same call resumes an interrupted run.
    """
    named = None if Path(data).is_file() else NAMED.get(str(data))
    recipe = make_recipe(settings, named.settings if named else {})
    require_replaceable_folder(output, "model")
    if find_spec("torch") is None:
        raise InputError('training needs PyTorch; run: pip install "utgen[train]"')
    with stage("Preparing the data"):
        dataset = named.make(recipe) if named else read_dataset(data)
        corpus = make_corpus(dataset, recipe)

    from utgen.training.loop import fit

    return fit(dataset, corpus, recipe, Path(output))
