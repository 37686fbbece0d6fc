"""Cores with several ports, under the tools that their users have."""

import runpy

import pytest
from litex.build.sim import SimPlatform

import utgen
from utgen.store.folder import read_core
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain

SHAPE = {"width": 8, "heads": 2, "transition": 6, "vocabulary": 6, "max_length": 5, "max_steps": 2}
CHOICES = {"memory": "external", "ports": 4, "bus_bits": 32, "lanes": 16, "slots": 2, "name": "delta"}
GENERAL = {"general": True, "max_width": 16, "context": 8}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module", params=[{"weight_bits": 4}, GENERAL], ids=["own", "general"])
def core(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ports") / "delta"
    return utgen.generate(random_model(**SHAPE), folder, **CHOICES, **request.param)


def test_it_is_clean_and_passes_every_test_of_verify(core):
    memory = read_core(core).manifest.memory
    assert (memory.ports, memory.bus_bits) == (4, 32)
    assert "`m00_axi_*`, `m01_axi_*`, `m02_axi_*`, `m03_axi_*`" in (core / "DATASHEET.md").read_text()
    assert "| `m01_axi_arlen` |" not in (core / "DATASHEET.md").read_text()  # One master stands for all.
    assert utgen.lint(core).passed
    result = utgen.verify(core, count=2)
    assert (result.failures, result.left_out) == ([], [])


def test_its_testbench_passes_under_icarus(core, tmp_path):
    sources = ["-f", "delta.f", *core.glob("testbench/*.v")]
    options = ["-g2005", "-o", tmp_path / "run", "-Pdelta_testbench.STALLS=30"]
    toolchain.check([toolchain.find("iverilog").path, *options, *sources], core)
    run = toolchain.run([toolchain.find("vvp").path, "-n", tmp_path / "run", "+quick"], core / "rtl")
    assert "PASS:" in run.stdout


def test_the_litex_wrapper_has_an_interface_for_each_port(core):
    wrapper = runpy.run_path(core / "delta_litex.py")["Core"](SimPlatform("SIM", []))
    [instance] = wrapper.get_fragment().specials
    assert len(wrapper.memories) == 4
    for index, memory in enumerate(wrapper.memories):
        assert instance.get_io(f"m{index:02}_axi_rdata") is memory.r.data
