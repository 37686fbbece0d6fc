"""A general core under every tool, and with published models on the SoC. The last two take many minutes."""

from pathlib import Path

import pytest

import utgen
from utgen.store.folder import read_core
from utgen.system import plan
from utgen.system.link import Link
from utgen.system.simulation import simulated_soc
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain, verilator

INTEGRATION = Path(__file__).parents[1] / "utgen" / "slow" / "integration"
HARNESS = "".join((INTEGRATION / f"memory_{part}.cpp").read_text() for part in ("buses", "harness"))
SHAPE = {"width": 4, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 5, "max_steps": 2}
SIZES = {
    "general": True,
    "lanes": 4,
    "slots": 2,
    "max_width": 16,
    "context": 8,
    "bus_bits": 32,
    "name": "delta",
}
OK, WRONG_IMAGE, MISFIT = (f"result {number}" for number in (0, 7, 17))
T5, SMOL = "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return utgen.generate(random_model(**SHAPE), tmp_path_factory.mktemp("general") / "delta", **SIZES)


def test_it_is_clean_and_passes_every_test_of_verify(small):
    assert utgen.lint(small).passed
    result = utgen.verify(small, count=2)
    assert (result.failures, result.left_out) == ([], [])


def test_its_testbench_runs_another_model_under_icarus(small, tmp_path):
    image, vectors = tmp_path / "other.bin", tmp_path / "other.txt"
    other = random_model(1, **SHAPE, encoder=False, norm="rms", activation="gelu")
    utgen.pack(other, small, image, vectors=vectors, weight_bits=4)
    files = [f'-Pdelta_testbench.VECTORS="{vectors}"', f'-Pdelta_testbench.IMAGE="{image}"']
    sources = ["-f", "delta.f", *small.glob("testbench/*.v")]
    toolchain.check(
        [toolchain.find("iverilog").path, "-g2005", "-o", tmp_path / "run", *files, *sources], small
    )
    run = toolchain.run([toolchain.find("vvp").path, "-n", tmp_path / "run", "+quick"], small / "rtl")
    assert "PASS:" in run.stdout


def test_the_driver_learns_each_model_from_its_image(small, tmp_path):
    core = read_core(small)
    header, driver = (core.read(f"driver/delta.{kind}").decode() for kind in "hc")
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    strict = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-c"]
    for source in small.glob("driver/*.c"):
        toolchain.check([compiler, *strict, source], tmp_path)
    main = header + driver.replace('#include "delta.h"', "") + HARNESS
    program = verilator.executable(core.rtl(), verilator.Build("delta", main=main))

    def right(model):
        [reply] = utgen.decode(model, [[0, 1, 2]], numbers="dynamic")
        beats = zip(reply.tokens, reply.probabilities, strict=True)
        return "".join(f"{token} {round(probability * 65535)} " for token, probability in beats) + OK

    other = random_model(2, **SHAPE | {"vocabulary": 9, "max_length": 7}, encoder=False, start=5, end=(8, 4))
    memory = utgen.pack(other, small, tmp_path / "other.bin").memory
    wider = utgen.generate(
        random_model(**SHAPE | {"width": 18}), tmp_path / "wider", **SIZES | {"max_width": 18}
    )
    script = [
        ("0x8000", OK),
        ("decode", right(small)),
        (f"+{tmp_path / 'other.bin'}", OK),
        ("0x80000", OK),
        ("decode", WRONG_IMAGE),  # The driver did not know of its start id.
        ("use", f"9 6 7 01 {memory.image_bytes} {memory.bytes} {OK}"),
        ("decode", right(other)),
        (f"+{wider / 'delta.bin'}", OK),
        ("use", MISFIT),
        ("decode", MISFIT),
    ]
    printed = toolchain.check([program, small / "delta.bin", *(step for step, _ in script)], tmp_path)
    assert printed.splitlines() == [OK, *(said for _, said in script)]


def test_one_soc_translates_with_t5_and_then_answers_with_smollm2(tmp_path):
    choices = plan.core_choices({"general": True}, plan.DEFAULT_LANES)
    core = read_core(utgen.generate(T5, tmp_path / "core", **choices))
    packed = utgen.pack(SMOL, core.folder, tmp_path / "smol.bin")
    first, second = plan.MAILBOX_BYTES, plan.MAILBOX_BYTES + core.manifest.memory.bytes
    images = {first: core.external_image().read_bytes(), second: packed.image.read_bytes()}
    requests = [
        (first, T5, "translate English to German: Good morning.", None, "Guten Morgen."),
        (second, SMOL, "The capital of France is", 1, " Paris"),
    ]
    with simulated_soc(core, images, second + packed.memory.bytes) as port:
        link = Link(port, core)
        for offset, model, text, limit, answer in requests:
            [wanted] = utgen.decode(model, text, max_tokens=limit)
            link.load(images[offset], lies_at=offset)
            beats, cycles = link.decode(wanted.input_ids, limit or 0)
            print(f"{model}: {cycles:,} cycles")
            probabilities = [round(probability * 65535) for probability in wanted.probabilities]
            assert beats == list(zip(wanted.tokens, probabilities, wanted.steps, strict=True))
            assert wanted.text == answer


def test_the_soc_with_a_general_core_meets_the_boards_clock(tmp_path):
    built = utgen.board(T5, tmp_path, general=True)
    assert built.fmax_mhz >= built.clock_mhz == 60
