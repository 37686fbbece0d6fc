"""A speech model and an embedder, each on a core of its own, under the benches and through the C driver."""

from pathlib import Path

import pytest

import utgen
from utgen.store.folder import read_core
from utgen_golden.model.sources import cut
from utgen_golden.reference.random_model import random_inputs
from utgen_tb.tools import toolchain, verilator

CHOICES = {"lanes": 16, "slots": 3, "memory": "external", "bus_bits": 32, "name": "delta"}
HARNESS = "".join(
    Path(__file__).with_name(name).read_text() for name in ("memory_buses.cpp", "speech_harness.cpp")
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def listener(checkpoint, tmp_path_factory):
    """It is wide enough to attend in two parts."""
    sizes = {"d_model": 72, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 5}
    return utgen.generate(
        checkpoint("whisper", **sizes), tmp_path_factory.mktemp("cores") / "delta", **CHOICES
    )


def driven(folder, requests):
    """What the harness prints for each request, which ends in the driver's result."""
    core = read_core(folder)
    header, driver = (core.read(f"driver/delta.{kind}").decode() for kind in "hc")
    main = header + driver.replace('#include "delta.h"', "") + HARNESS
    program = verilator.executable(core.rtl(), verilator.Build("delta", main=main))
    words = (" ".join(map(str, numbers)) for numbers in requests)
    printed = toolchain.check([program, folder / core.manifest.memory.image, *words], folder)
    return [[*map(float, line.split())] for line in printed.splitlines()]


def test_a_speech_core_is_clean_and_passes(listener):
    assert utgen.lint(listener).passed
    result = utgen.verify(listener, count=2)
    assert result.failures == []
    assert abs(result.cycles_off) <= 0.03


def test_the_driver_takes_frames_and_refuses_a_part_of_a_position(listener):
    core = read_core(listener)
    model, [longest] = core.integer_model(), random_inputs(core.model(), 1)
    detected, german = [0, *longest[1:]], [35, *cut(model.options, longest, 2)[1:]]
    found = driven(listener, [detected, german[:-1], longest + longest[1:], [41, *german[1:]], german])
    assert [found[0], found[-1]] == [[*reply.tokens, 0] for reply in model.decode([detected, german])]
    assert found[-1][:3] == [35, 38, 40]
    assert all(len(refusal) == 1 and refusal[0] for refusal in found[1:-1])


@pytest.mark.long
def test_the_driver_reads_an_embedding(embedder, tmp_path):
    folder = utgen.generate(embedder, tmp_path / "delta", **CHOICES)
    results = utgen.embed(folder, ["the cat sat on the mat", ""], on="integer")
    found = driven(folder, [result.input_ids for result in results])
    assert found == [pytest.approx([*result.vector, 0]) for result in results]
