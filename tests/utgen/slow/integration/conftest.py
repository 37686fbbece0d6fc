"""Three small cores that the tests of this folder share and never change, and a way to run a driver."""

from pathlib import Path

import pytest

import utgen
from utgen.store.folder import read_core
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain, verilator

HARNESS = Path(__file__).with_name("faults_harness.cpp")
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


@pytest.fixture(scope="session")
def external(tmp_path_factory):
    choices = {
        "memory": "external",
        "bus_bits": 32,
        "address_bits": 40,
        "weight_bits": 4,
        "numbers": "static",
    }
    return utgen.generate(
        speller(2), tmp_path_factory.mktemp("cores") / "delta", lanes=4, name="delta", **choices
    )


class System:
    """A core named `gamma` under Verilator, with its driver and `faults_harness.cpp`."""

    def __init__(self, folder, first, second):
        self.core, self.words = read_core(folder), (first, second)
        header, driver = (self.core.read(f"driver/gamma.{kind}").decode() for kind in "hc")
        main = header + driver.replace('#include "gamma.h"', "") + HARNESS.read_text()
        sources = {name: text for name, text in self.core.rtl().items() if name.endswith(".v")}
        self.program = verilator.executable(sources, verilator.Build("gamma", optimization=1, main=main))

    def run(self, carrier, trial, change=lambda files: files):
        words = (" ".join(map(str, ids)) for ids in self.words)
        with toolchain.scratch(change(self.core.rtl())) as folder:
            printed = toolchain.check([self.program, carrier, trial, *words], folder)
        return {line for line in printed.splitlines() if "readmem" not in line}

    def reply(self, ids):
        [reply] = self.core.integer_model().decode([ids])
        beats = zip(reply.tokens, reply.probabilities, reply.steps, strict=True)
        tokens = "".join(f" {token} {round(p * 65535)} {steps}" for token, p, steps in beats)
        return f"result {16 if reply.saturations else 0}{tokens}"


@pytest.fixture(scope="session")
def driven():
    return System
