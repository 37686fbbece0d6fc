"""Every command, and every file of the folder, on one tiny core with external memory and four-bit weights."""

import json
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import migen
import pytest
from litedram.modules import M12L64322A, MT41K128M16
from litedram.phy import GENSDRPHY, HalfRateGENSDRPHY
from litedram.phy.model import SDRAMPHYModel
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import axi
from litex_boards.platforms import colorlight_5a_75b, muselab_icesugar_pro

import utgen
from utgen import system
from utgen.cli.summaries import verdict
from utgen.cores import planning, verifying
from utgen.store.folder import read_core
from utgen_tb.core import check_core
from utgen_tb.tools import toolchain, verilator

OK, WRONG_IMAGE, READ_FAULT, WRITE_FAULT, BAD_BASE = (f"result {n}" for n in (0, 7, 13, 14, 15))


def test_the_folder_has_the_image_and_its_record(external):
    memory = json.loads((external / "core.json").read_text())["memory"]
    assert memory.keys() == {"image", "image_bytes", "bytes", "bus_bits", "ports"}
    assert (external / memory["image"]).stat().st_size == memory["image_bytes"] < memory["bytes"]
    assert not [*external.glob("rtl/*.hex")]


def test_a_core_keeps_its_choices_unless_a_flag_says_otherwise(external):
    own, wider = utgen.info(external), utgen.info(external, bus_bits=64)
    assert (own.weight_bits, own.memory["bus_bits"], own.memory["address_bits"]) == (4, 32, 40)
    assert wider.memory == own.memory | {"bus_bits": 64}
    on_chip = utgen.info(external, memory="chip", weight_bits=8)
    assert (on_chip.weight_bits, on_chip.memory, on_chip.bytes_per_token) == (8, None, None)


def test_it_is_clean_and_passes_on_both_memories(external):
    assert utgen.lint(external).passed
    result = utgen.verify(external, count=2)
    assert (result.failures, result.tests, result.left_out) == ([], 11, [])
    assert abs(result.cycles_off) <= 0.03


def test_a_large_core_meets_each_mishap_and_says_what_was_left_out(external, monkeypatch):
    for effort in ("_USUAL_EFFORT", "_LONE_EFFORT", "_BRIEF_EFFORT"):
        monkeypatch.setattr(planning, effort, {"verilator": 1})
    result = utgen.verify(external)
    assert (result.failures, result.tests, len(result.results)) == ([], 2, 1)
    assert result.tokens_checked == len(result.results[0].tokens) + 3
    assert "On a memory that stalls, it recovers from a failed write, a failed read and an abort" in verdict(
        result
    )
    assert "more than 2 symbols; stalled streams" in verdict(result)


@pytest.mark.parametrize(
    ("module", "right", "wrong", "complaint"),
    [
        ("master", "bus_bresp[1]", "1'b0", "with a bus error on a write.* not the error beat"),
        ("master", "bus_rresp[1]", "1'b0", "with a bus error on a read.* not the error beat"),
        ("host", "switch_abort = ", "switch_abort = memory_fault != 0; // ", "with an abort"),
    ],
)
def test_each_mishap_finds_a_core_that_cannot_bear_it(external, module, right, wrong, complaint):
    core, path = read_core(external), f"delta_{module}.v"
    files = core.bench_files()
    assert right.encode() in files[path]
    files[path] = files[path].replace(right.encode(), wrong.encode())
    checked = check_core(files, "delta", core.design(), [[0]], scenarios=["mishaps"], simulator="icarus")
    [failure] = checked.simulation.failures
    assert re.search(complaint, failure)


def test_a_misprediction_of_cycles_is_a_figure_and_no_failure(external, monkeypatch):
    monkeypatch.setattr(planning, "_BRIEF_EFFORT", {"verilator": 1})
    replay = verifying.replay
    monkeypatch.setattr(verifying, "replay", lambda *given: replace(replay(*given), cycles=1000))
    result = utgen.verify(external, count=1)
    assert result.passed
    assert result.cycles_off == round(result.results[0].cycles / 1000 - 1, 4) > 0.1
    assert f"its cycles are {result.cycles_off:+z.1%} from the prediction" in verdict(result)


def test_the_rtl_decodes_as_the_integers_do(external):
    [ours], [theirs] = (utgen.decode(external, "cab", on=on) for on in ("verilator", "integer"))
    assert (ours.tokens, ours.probabilities) == (theirs.tokens, theirs.probabilities)
    assert ours.cycles == pytest.approx(utgen.info(external, "cab").predictions[0].cycles, rel=0.03)


def test_icarus_gives_the_same_token(external):
    [ours], [theirs] = (utgen.decode(external, "c", on=on, max_tokens=1) for on in ("icarus", "integer"))
    assert (ours.tokens, ours.probabilities) == (theirs.tokens, theirs.probabilities)


def test_evaluate_report_and_sweep_count_its_cycles(external, tmp_path):
    [reply] = utgen.decode(external, "cab")
    (pairs := tmp_path / "pairs.tsv").write_text(f"cab\t{reply.text}\n")
    scored = utgen.evaluate(external, pairs, on="verilator")
    cycles = utgen.info(external, "cab").predictions[0].cycles
    assert scored.sequence_accuracy == 1
    assert scored.mean_cycles == pytest.approx(cycles, rel=0.03)
    assert utgen.report(external, pairs, output=tmp_path / "page.html").cycles == cycles
    [own, wider] = utgen.sweep(external, lanes=[4, 8]).choices
    assert own.cycles_per_token == utgen.info(external).cycles_per_token != wider.cycles_per_token


def test_a_damaged_image_is_named(external, tmp_path):
    core = shutil.copytree(external, tmp_path / "core")
    image = bytearray((core / "delta.bin").read_bytes())
    image[-100] ^= 1
    (core / "delta.bin").write_bytes(image)
    assert "delta.bin has been changed" in utgen.verify(core).failures[0]
    with pytest.raises(utgen.CheckFailed, match=r"delta\.bin"):
        utgen.decode(core, "cab", on="verilator")


def test_the_testbench_takes_other_weights_on_a_slow_memory(external, speller, tmp_path):
    image, vectors = tmp_path / "other.bin", tmp_path / "other.txt"
    for seed in (3, 7):  # The second replaces the first.
        utgen.pack(speller(seed), external, image, vectors=vectors)
    assert image.stat().st_size == (external / "delta.bin").stat().st_size

    def run(**parameters):
        options = [f"-Pdelta_testbench.{key}={value}" for key, value in parameters.items()]
        sources = ["-f", "delta.f", *external.glob("testbench/*.v")]
        compiler = [toolchain.find("iverilog").path, "-g2005", "-o", tmp_path / "run"]
        toolchain.check([*compiler, *options, *sources], external)
        command = [toolchain.find("vvp").path, "-n", tmp_path / "run", "+quick"]
        return toolchain.run(command, external / "rtl").stdout

    other = {"VECTORS": f'"{vectors}"', "LATENCY": 3}
    assert "PASS:" in run(**other, IMAGE=f'"{image}"', BASE=1 << 36, STALLS=30)
    assert "FAIL: a reply differs" in run(**other)


def test_fusesoc_has_the_memory(external, tmp_path):
    command = [Path(sys.executable).with_name("fusesoc"), "--cores-root", external, "run", "--setup"]
    homes = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(tmp_path))
    subprocess.run([*command, "--target", "sim", "delta"], cwd=tmp_path, env=homes, check=True)
    assert {path.name for path in tmp_path.rglob("*")} >= {"delta_memory.v", "delta.bin"}


def test_the_driver_sets_the_base_and_reports_each_fault(external, tmp_path):
    core = read_core(external)
    header, driver = (core.read(f"driver/delta.{kind}").decode() for kind in "hc")
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    strict = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-c"]
    toolchain.check([compiler, *strict, external / "driver/delta.c"], tmp_path)
    harness = "".join(
        Path(__file__).with_name(f"memory_{part}.cpp").read_text() for part in ("buses", "harness")
    )
    main = header + driver.replace('#include "delta.h"', "") + harness
    program = verilator.executable(core.rtl(), verilator.Build("delta", main=main))

    [reply] = core.integer_model().decode([[0, 1, 2]])
    beats = zip(reply.tokens, reply.probabilities, strict=True)
    right = "".join(f"{token} {round(probability * 65535)} " for token, probability in beats) + OK
    script = [
        ("decode", WRONG_IMAGE),
        ("0x8010", BAD_BASE),
        ("0x10000008000", BAD_BASE),
        ("0x100008000", OK),
        ("decode", right),
        ("failing reads", READ_FAULT),
        ("failing writes", WRITE_FAULT),
        ("decode", right),
    ]
    printed = toolchain.check([program, external / "delta.bin", *(step for step, _ in script)], tmp_path)
    assert printed.splitlines() == [OK, *(said for _, said in script)]


def bare_soc(platform):
    return SoCCore(platform, 10**8, cpu_variant="lite", with_uart=False, integrated_rom_size=4096)


@pytest.mark.parametrize(
    ("board", "bytes_short", "refusal"),
    [
        (muselab_icesugar_pro, 0, None),
        (muselab_icesugar_pro, 4096, "The core needs [0-9,]+ bytes of memory, and the SoC's DRAM has"),
        (colorlight_5a_75b, 0, "'sdram' have no `dm` pins"),
    ],
)
def test_litex_refuses_a_dram_that_would_give_wrong_tokens(external, board, bytes_short, refusal):
    soc = bare_soc(board.Platform())
    pads = soc.platform.request("sdram")
    soc.phy = (GENSDRPHY if len(pads.dq) == 32 else HalfRateGENSDRPHY)(pads, 10**8)
    chip = M12L64322A(10**8, f"1:{soc.phy.settings.nphases}")
    soc.add_sdram(phy=soc.phy, module=chip, size=read_core(external).manifest.memory.bytes - bytes_short)
    with pytest.raises(ValueError, match=refusal) if refusal else nullcontext():
        runpy.run_path(external / "delta_litex.py")["add_core"](soc)
    assert ("delta" in soc.bus.regions) == (refusal is None)


def test_a_base_too_near_the_drams_end_gives_bus_errors_and_writes_nothing(external):
    memory, registers, end = axi.AXIInterface(32, 32), axi.AXILiteInterface(32, 32), 0x5000_0000
    fence, seen = runpy.run_path(external / "delta_litex.py")["Fence"](memory, registers, end), []

    def offer(channel, address):
        yield [channel.valid.eq(1), channel.addr.eq(address), memory.w.strb.eq(0xF)]
        yield
        at_once = yield fence.port.w.strb
        yield channel.valid.eq(0)
        yield
        seen.append((at_once, (yield fence.port.w.strb), (yield memory.r.resp), (yield memory.b.resp)))

    def script():
        for channel in (memory.aw, memory.ar):
            yield from offer(channel, end - 4)
            yield from offer(channel, end)
            yield from offer(registers.aw, 0x8000_0080)  # base_low

    migen.run_simulation(fence, script())
    assert seen == [(0xF, 0xF, 0, 0), (0, 0, 3, 3), (0, 0xF, 0, 0)] * 2


def test_a_program_is_told_to_flush_the_data_cache_first(external):
    manual = Path(__file__).parents[4] / "docs/integration.md"
    for path in (external / "delta_litex.py", manual, Path(system.__file__).with_name("firmware") / "main.c"):
        assert re.findall(r"flush_\w+", path.read_text()) == ["flush_cpu_dcache", "flush_l2_cache"], path


def test_litex_and_the_datasheet_have_every_port(external):
    soc = bare_soc(SimPlatform("SIM", []))
    add_core = runpy.run_path(external / "delta_litex.py")["add_core"]
    with pytest.raises(ValueError, match="no LiteDRAM"):
        add_core(soc)
    chip = MT41K128M16(10**8, "1:4")
    soc.phy = SDRAMPHYModel(chip, data_width=16)
    soc.add_sdram(phy=soc.phy, module=chip)
    with pytest.raises(ValueError, match="--bus-bits 128"):
        add_core(soc)
    core = add_core(soc, dram=False)
    soc.finalize()
    [instance] = (each for each in core._fragment.specials if getattr(each, "of", None) == "delta")
    ports = re.findall(r"(?m)^  (?:in|out)put .*?(\w+),?$", (external / "rtl/delta.v").read_text())
    assert {item.name for item in instance.items} == {*ports} > {"m_axi_araddr"}

    datasheet = (external / "DATASHEET.md").read_text()
    assert all(f"| `{name}` |" in datasheet for name in (*ports, "base_low", "fault"))
    assert not re.search("load_start|`distribution", datasheet)
