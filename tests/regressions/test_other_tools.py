"""The oldest Verilator that `tools` accepts, which is installed for this, and synthesis for the iCE40."""

import pytest

import utgen
from utgen_golden.reference.random_model import random_model
from utgen_tb.tools import toolchain


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    model = random_model(3, width=4, heads=2, transition=6, vocabulary=6, max_length=4, max_steps=2)
    return utgen.generate(model.with_calibration(["1 2", "5"]), tmp_path_factory.mktemp("core"), lanes=2)


def test_the_oldest_verilator_takes_the_waivers_and_finds_nothing_more(core, monkeypatch, tmp_path):
    oldest = toolchain.NEEDS["verilator"].oldest
    monkeypatch.setenv("UTGEN_CACHE", str(tmp_path))
    monkeypatch.setattr(toolchain, "PACKAGES", (f"verilator={oldest}",))
    monkeypatch.setattr(toolchain, "_search_path", lambda name: "it is not wanted")
    verilator = toolchain.find("verilator")
    assert verilator.version == oldest
    lint = [verilator.path, "--lint-only", "-Wall", "-f", "utgen_core.f"]
    assert "%Warning" in toolchain.run(lint, core).stdout
    assert "%" not in toolchain.check([lint[0], "utgen_core.vlt", *lint[1:]], core)


def test_the_ice40s_figure_comes_with_the_reason_why_it_has_no_dsps(core):
    counted = utgen.synth(core, target="ice40")
    assert counted.dsps == 0 < counted.luts
    assert any("multipliers are counted in LUTs" in warning for warning in counted.warnings)


def test_the_ice40_takes_queues_that_ask_to_be_in_luts(core, tmp_path):
    queued = utgen.generate(core, tmp_path, lanes=2, slots=2)
    assert any("distributed" in path.read_text() for path in (queued / "rtl").glob("*.v"))
    assert utgen.synth(queued, target="ice40").luts > 0
