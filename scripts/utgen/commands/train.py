"""`utgen.train`: the way in to training, which names mistakes before PyTorch is imported."""

from importlib.util import find_spec
from pathlib import Path

from utgen.training.corpus import make_corpus
from utgen.training.datasets import NAMED, TEXT_SETTINGS, read_dataset, read_running_text
from utgen.training.recipe import make_recipe
from utgen.training.results import Training
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_folder
from utgen_golden.support.progress import stage


def train(data: PathLike, output: PathLike, **settings: object) -> Training:
    """Train on a file of pairs, or with `text=True` on a file or a folder of running text, and write a model.

    `data` may also be a name: "g2p", "copy", "reverse", "addition", "chains" or "prose".
    `settings` are those of `utgen train --help`, with underscores. The same call resumes an interrupted run.
    """
    named = None if Path(data).is_file() else NAMED.get(str(data))
    suggested = named.settings if named else TEXT_SETTINGS if settings.get("text") else {}
    if named and settings.get("text", is_text := named.settings.get("text", False)) != is_text:
        kind, wrong = ("running text", "--no-text") if is_text else ("pairs", "--text")
        raise InputError(f"{data} is utgen's own {kind}; leave out {wrong}, or for a folder give ./{data}")
    recipe = make_recipe(settings, suggested)
    require_replaceable_folder(output, "model")
    if find_spec("torch") is None:
        raise InputError('training needs PyTorch; run: pip install "utgen[train]"')
    with stage("Preparing the data"):
        read = read_running_text if recipe.text else read_dataset
        dataset = named.make(recipe) if named else read(data)
        corpus = make_corpus(dataset, recipe)

    from utgen.training.loop import fit

    return fit(dataset, corpus, recipe, Path(output))
