"""Tiny models, a few cores, and ways to run a command and a testbench as a user would."""

import json
import shutil
import tarfile
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import pytest

import utgen
from utgen.cli import main
from utgen.store.folder import read_core
from utgen_golden.formats.model_folder import write_model
from utgen_golden.model.options import Options
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain

SHAPE = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 4, "max_steps": 2}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Writes a model that spells its inputs with a to f, and its outputs with the end symbol and 1 to 5."""

    def write(seed=1, **changes):
        model = random_model(seed, **(SHAPE | {"end": 0} | changes))
        keys = model.options.model_dump(exclude_none=True)
        keys["decoder"]["symbols"] = list(".12345")
        samples = ["12", "5", "331"]
        if model.encoder:
            keys["encoder"]["symbols"], samples = list("abcdef"), ["abc", "fe", "d"]
        folder = tmp_path_factory.mktemp("model") / "tiny"
        write_model(Model(Options.parse(keys), model.tensors, samples), folder)
        return folder

    return write


@pytest.fixture(scope="session")
def model(tiny):
    return tiny()


@pytest.fixture(scope="session")
def decoder_only(tiny):
    return tiny(encoder=False, end=None)


@pytest.fixture(scope="session")
def pristine(model, tmp_path_factory):
    return utgen.generate(model, tmp_path_factory.mktemp("core") / "core", lanes=4)


@pytest.fixture
def core(pristine, tmp_path):
    """A copy to spoil, which has been moved to a path with a space."""
    return shutil.copytree(pristine, tmp_path / "my cores" / "the core")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """What earlier releases wrote. No test changes it."""
    folder = tmp_path_factory.mktemp("released")
    for path in (Path(__file__).parents[1] / "data" / "released").glob("format*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(params=["chip", "host", "prompted"])
def released_core(released, request):
    return released / request.param


@pytest.fixture
def run_testbench(tmp_path):
    """`run_testbench(core, **parameters)` runs a core's plain Verilog testbench under Icarus."""

    def run(core, **parameters):
        name, program = read_core(core).manifest.top, tmp_path / "run.vvp"
        options = [f'-P{name}_testbench.{key}="{value}"' for key, value in parameters.items()]
        sources = ["-f", f"{name}.f", *sorted((core / "testbench").glob("*.v"))]
        toolchain.check([toolchain.find("iverilog").path, "-g2005", "-o", program, *options, *sources], core)
        return toolchain.run([toolchain.find("vvp").path, "-n", program], core / "rtl")

    return run


@pytest.fixture
def command(capsys):
    """Runs a command with --json, requires its exit status, and returns the one object that it printed."""

    def run(*arguments, status=0):
        found = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        assert found == status, printed.err
        assert ("error: " in printed.err or "failed: " in printed.err) == (status != 0)
        return json.loads(printed.out)

    return run


@pytest.fixture(scope="session")
def surprising():
    """A model with two hidden units that only the input "7 21 7" wakes, and that then outweigh all else."""
    model = random_model(
        1, width=32, transition=8, vocabulary=30, max_length=8, max_steps=1, encoder=False, halting=False
    )
    seen = {}
    model.forward([], [0, 7, 21, 7], observe=lambda name, step, values: seen.setdefault(name, values))
    trigger = seen["decoder.layers.0.transition.input"][-1]
    tensors = {name: tensor.copy() for name, tensor in model.tensors.items()}
    for unit, gain in enumerate((100, 200)):  # Clipped, the weak one counts as much as the strong one.
        tensors["decoder.layers.0.linear1.weight"][unit] = gain * trigger
        tensors["decoder.layers.0.linear1.bias"][unit] = -0.99 * gain * trigger @ trigger
    return utgen.Model(model.options, tensors, ["1 2", "3", "9 4 4"])


@pytest.fixture(scope="session")
def serving():
    """`with serving(model, **options) as client` has OpenAI's own client of a server on the loopback."""
    import openai

    @contextmanager
    def serve(model, **options):
        ready = Future()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(
                utgen.serve,
                model,
                listen="127.0.0.1:0",
                on_ready=lambda *given: ready.set_result(given),
                **options,
            )
            wait([ready, running], return_when=FIRST_COMPLETED)
            url, stop = ready.result() if ready.done() else running.result()
            try:
                direct = openai.DefaultHttpxClient(trust_env=False)
                with openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=direct) as client:
                    yield client
            finally:
                stop()

    return serve
