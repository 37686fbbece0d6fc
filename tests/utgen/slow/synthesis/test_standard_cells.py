"""A small ASIC in the 180 nm cells of Debian's qflow-tech-osu018, with Debian's OpenSTA."""

import re
from pathlib import Path

import pytest

import utgen
from utgen.analysis.energy import measure_energy
from utgen.analysis.savings import cycles_without_buffer
from utgen.benchmarks.energy import savings
from utgen.store.folder import read_core
from utgen.synthesis import standard_cells
from utgen_hdl.perf.estimate import Workload, replay

LIBERTY = Path("/usr/share/qflow/tech/osu018/osu018_stdcells.lib")


@pytest.mark.long
def test_area_clock_and_energy(command, decoder_only, tmp_path, monkeypatch):
    """One test, since all its parts need the same gates."""

    def measure_and_check(core, meter):
        check_prices(meter)
        check_savings(meter, core)
        energy = measure_energy(core, meter)
        check_that_wrong_gates_are_noticed(meter, core)
        return energy

    monkeypatch.setattr("utgen.analysis.energy.measure_energy", measure_and_check)
    core = utgen.generate(decoder_only, tmp_path / "core", lanes=2, platform="asic")
    result = command("synth", core, "--liberty", LIBERTY, "-o", tmp_path / "kept")

    areas = dict(re.findall(r"cell \((\w+)\).*?area : (\d+)", LIBERTY.read_text(), re.DOTALL))
    assert result["area"] == sum(count * int(areas[cell]) for cell, count in result["cells"].items())
    assert result["flip_flops"] == result["cells"]["DFFPOSX1"]
    assert 150 < result["fmax_mhz"] < 500
    assert (tmp_path / "kept" / standard_cells.VERILOG_FILE).exists()

    energy = result["energy"]
    assert 1.05 * energy["clock_nanojoules"] < energy["nanojoules"] < 3 * energy["clock_nanojoules"]
    rams = [macro for macro in read_core(core).manifest.macros for _ in macro.instances]
    assert result["ram_bits"] == sum(ram.words * ram.bits for ram in rams)
    assert 0 < energy["ram_bits_read"] < 0.2 * sum(ram.bits for ram in rams) * energy["cycles"]


def check_prices(meter):
    """The library's tables give a flip-flop's clock pin 0.007 pJ for a rise, and 0.110 for a fall."""
    assert meter.prices.cycle * 1e12 / meter.logic.flip_flops == pytest.approx(0.117, rel=0.1)


def check_savings(meter, core):
    design = core.design()
    workload = Workload.of(design.model.decode([[1]])[0])
    deepest = Workload([], [design.max_steps] * len(workload.decoder_steps), workload.given)
    cycles = [
        count
        for each in (workload, deepest)
        for count in (replay(design, each).cycles, cycles_without_buffer(design, each))
    ]
    rows = savings(meter, core.model(), design, [1])
    assert [row["cycles"] for row in rows] == pytest.approx(cycles, rel=0.05)
    assert [row["ratio"] for row in rows] == pytest.approx([count / cycles[0] for count in cycles], rel=0.15)


def check_that_wrong_gates_are_noticed(meter, core):
    lines = (meter.folder / "gates.aag").read_text().splitlines()
    inputs, latches, outputs = map(int, lines[0].split()[2:5])
    assert f"INPUTS = {inputs}, OUTPUTS = {outputs};" in (meter.folder / "meter.sv").read_text()
    lines[1 + inputs + latches : 1 + inputs + latches + outputs] = ["0"] * outputs
    (meter.folder / "gates.aag").write_text("\n".join(lines))
    with pytest.raises(utgen.CheckFailed, match="the gates differ from the RTL at"):
        measure_energy(core, meter)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        (None, [], "cannot be read"),
        ("library (empty) {}", [], "has no flip-flop"),
        ("library (empty) {}", ["--route"], "not an FPGA's"),
    ],
)
def test_what_is_no_library_is_refused(command, pristine, tmp_path, text, flags, cause):
    if text:
        (tmp_path / "my.lib").write_text(text)
    assert cause in command("synth", pristine, "--liberty", tmp_path / "my.lib", *flags, status=2)["error"]
