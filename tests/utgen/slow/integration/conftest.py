"""Two small cores that the tests of this folder share, and never change."""

import pytest

import utgen
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model

SHAPE = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 4, "max_steps": 2}
# Text that C, Markdown or a terminal could take for something else.
SOUNDS = ["<s>", "</s>", '"*/', "??/", "ə\\", "%s|"]


def speller(seed, letters="abcde'", **changes):
    """A model from letters to `SOUNDS`."""
    model = random_model(seed, **(SHAPE | {"end": 1} | changes))
    keys = model.options.model_dump(exclude_none=True)
    keys["encoder"]["symbols"] = list(letters)
    keys["decoder"] |= {"symbols": SOUNDS, "separator": " "}
    return Model(Options.parse(keys), model.tensors, [letters[:3], letters[2:], letters[1]])


@pytest.fixture(scope="session", name="speller")
def speller_fixture():
    return speller


@pytest.fixture(scope="session")
def loadable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with space") / "alpha"
    return utgen.generate(speller(2), folder, lanes=4, name="alpha", weights="loadable")


@pytest.fixture(scope="session")
def builtin(tmp_path_factory):
    model = random_model(3, **SHAPE, encoder=False)
    model = Model(model.options, model.tensors, ["1 2", "5", "3 3 0"])
    return utgen.generate(model, tmp_path_factory.mktemp("cores") / "beta", lanes=2, name="beta")
