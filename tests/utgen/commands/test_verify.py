"""`verify` and `lint` take the files as they lie, and each way of spoiling them is found."""

import re

import pytest

from utgen.store.folder import read_core
from utgen_tb.core import check_core

FIRST_DIFFERENCE = r"input \[.*\], (token|source position) \d.*, step \d, tensor [\w.]+, element \d.*seed 7"


def spoil(file, pattern, replacement):
    text, count = re.subn(pattern, replacement, file.read_text(), count=1)
    assert count
    file.write_text(text)


@pytest.fixture
def failure(command, core):
    def first():
        result = command("verify", core, "--count", 1, "--seed", 7, status=1)
        assert not result["passed"]
        return result["failures"][0]

    return first


def test_a_moved_core_passes(command, core):
    result = command("verify", core, "--count", 3)
    assert result["passed"]
    assert result["tests"] >= 5
    assert result["tensors_checked"] > result["tokens_checked"] > len(result["results"]) == 3
    assert command("lint", core)["passed"]


def test_waves_have_every_cycle_and_replace_only_waves(command, core, tmp_path):
    (tmp_path / "mine.vcd").write_text("$version Another simulator $end\n")
    assert "did not write it" in command("verify", core, "--waves", tmp_path / "mine.vcd", status=2)["error"]
    waves = tmp_path / "new folder" / "run.vcd"
    (result,) = command("verify", core, "--count", 1, "--waves", waves)["results"]
    text = waves.read_text()
    assert "matrix_engine" in text
    assert text.count("\n#") > 2 * result["cycles"]


@pytest.mark.parametrize(
    "name", ["rtl/utgen_core_weights.hex", "rtl/utgen_core_engine.v", "model/integer.safetensors"]
)
def test_a_cut_or_deleted_file_is_named(core, failure, name):
    whole = (core / name).read_bytes()
    (core / name).write_bytes(whole[: len(whole) // 2])
    assert str(core / name) in failure()
    (core / name).unlink()
    assert f"{core / name} is missing" in failure()


def test_one_changed_weight_is_traced(core, failure):
    spoil(core / "rtl" / "utgen_core_weights.hex", r"(?<=\n)\w", lambda digit: f"{int(digit[0], 16) ^ 4:x}")
    assert re.search(FIRST_DIFFERENCE, failure())


def test_one_changed_operator_is_traced_and_a_warning_fails_lint(command, core, failure):
    engine = core / "rtl" / "utgen_core_engine_datapath_matrix_engine.v"
    spoil(engine, r"\) \* \$signed", ") + $signed")
    assert re.search(FIRST_DIFFERENCE, failure())
    spoil(engine, "endmodule", "assign undeclared = clk;\nendmodule")
    messages = command("lint", core, status=1)["messages"]
    assert all("undeclared" in messages[tool] for tool in ("verilator", "iverilog", "yosys"))


def test_a_compile_error_fails_beside_an_old_results_file(core, failure, monkeypatch):
    monkeypatch.chdir(core)
    (core / "results.xml").write_text(
        '<testsuites><testsuite><testcase name="old"/></testsuite></testsuites>'
    )
    spoil(core / "rtl" / "utgen_core_engine.v", "assign", "asign")
    assert re.search(r"does not compile.*utgen_core_engine\.v", failure(), re.DOTALL)


def test_a_hang_fails_by_a_cycle_limit(core, failure):
    spoil(core / "rtl" / "utgen_core.v", r"assign m_axis_tvalid = .*", "assign m_axis_tvalid = 0;")
    assert re.search(r"hangs: no whole reply came in \d+ cycles", failure())


def test_no_vectors_is_no_pass(command, core):
    assert "count is 0" in command("verify", core, "--count", 0, status=2)["error"]
    opened = read_core(core)
    checked = check_core(opened.rtl(), "utgen_core", opened.design(), [], scenarios=["replies"])
    assert checked.simulation.failures == ["Nothing was compared."]


@pytest.mark.parametrize("name", ["verify", "lint"])
def test_a_missing_tool_is_no_pass(command, core, name, tmp_path, monkeypatch):
    for variable, value in {"PATH": tmp_path, "UTGEN_CACHE": tmp_path, "UTGEN_NO_INSTALL": 1}.items():
        monkeypatch.setenv(variable, str(value))
    assert "verilator 5.036 or later is needed" in command(name, core, status=2)["error"]


def test_a_model_is_not_a_core(command, model):
    assert "has no core.json" in command("verify", model, status=2)["error"]
