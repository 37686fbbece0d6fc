"""A core of more than 65,536 ids, through the files that come with it."""

import re
import shutil

import numpy as np
import pytest

import utgen
from utgen_golden.reference.model import Model
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain

NARROW = 1 << 16


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Its samples and its replies have only ids that need the seventeenth bit."""
    shape = {"width": 4, "transition": 4, "vocabulary": NARROW + 9, "max_length": 3, "max_steps": 1}
    model = random_model(**shape, encoder=False, halting=False, start=NARROW + 1)
    tensors = model.tensors | {"output.bias": np.where(np.arange(NARROW + 9) < NARROW, -40.0, 0.0)}
    model = Model(model.options, tensors, [f"{NARROW + 5}", f"{NARROW + 2}"])
    return utgen.generate(model, tmp_path_factory.mktemp("wide") / "core", lanes=16, name="gamma")


def test_the_datasheet_gives_the_wider_ports(wide):
    datasheet = (wide / "DATASHEET.md").read_text()
    assert "| `s_axis_tdata` | in | 32 |" in datasheet
    assert "| `m_axis_tdata` | out | 64 | Bits 31:0 are a token's id, and bits 47:32" in datasheet
    assert "no window on the whole distribution" in datasheet
    assert "`distribution" not in datasheet


def test_the_testbench_compares_every_bit_of_an_id(wide, tmp_path):
    """Icarus would take minutes over so many logits."""
    core = shutil.copytree(wide, tmp_path / "core")
    build = [
        "--binary",
        "--timing",
        "-Wno-fatal",
        "--output-split",
        "0",
        "-MAKEFLAGS",
        "OPT_FAST=-O0 OPT_GLOBAL=-O0",
    ]
    sources = ["--top-module", "gamma_testbench", "-f", "gamma.f", "testbench/gamma_testbench.v"]
    toolchain.check([toolchain.find("verilator").path, *build, *sources], core)
    program, vectors = core / "obj_dir/Vgamma_testbench", core / "testbench/gamma_vectors.txt"
    assert "PASS: " in toolchain.run([program], core / "rtl").stdout
    vectors.write_text(re.sub(r"(expect \w+)0001(\w{4}) ", r"\g<1>0000\2 ", vectors.read_text()))
    assert "FAIL: a reply differs" in toolchain.run([program], core / "rtl").stdout


@pytest.mark.parametrize("carrier", ["wires", "registers"])
def test_the_driver_sends_and_reads_whole_ids(wide, driven, carrier):
    system = driven(wide, prompt := [NARROW + 5], [5])
    assert system.reply(prompt) != system.reply([5])
    assert system.run(carrier, "plain") == {"probe: result 0", f"first: {system.reply(prompt)}"}
