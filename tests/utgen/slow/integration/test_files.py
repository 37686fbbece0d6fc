"""A core's folder as someone who has only the folder uses it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCCore

import utgen
from utgen.store.folder import read_core
from utgen_hdl.rtl.host.registers import register_map
from utgen_tb.tools import toolchain


def with_tools():
    folders = [str(toolchain.find(tool).path.parent) for tool in ("iverilog", "verilator")]
    return os.environ | {"PATH": os.pathsep.join([*folders, os.environ["PATH"]])}


def test_the_datasheets_own_commands_run_the_testbench(builtin, tmp_path):
    core = shutil.copytree(builtin, tmp_path / "moved here")
    [commands] = re.findall(r"```sh\n(.*?)```", (core / "DATASHEET.md").read_text(), re.DOTALL)
    run = subprocess.run(commands, shell=True, cwd=core, env=with_tools(), capture_output=True, text=True)
    assert (run.returncode, run.stdout[:5]) == (0, "PASS:"), run.stdout + run.stderr


def test_other_weights_give_their_own_tokens_with_no_new_verilog(loadable, speller, run_testbench, tmp_path):
    image, vectors = tmp_path / "other.bin", tmp_path / "other.txt"
    utgen.pack(speller(7), loadable, image, vectors=vectors)
    assert "PASS: " in run_testbench(loadable, IMAGE=image, VECTORS=vectors).stdout
    mixed = run_testbench(loadable, IMAGE=image)
    assert "FAIL: a reply differs" in mixed.stdout
    assert mixed.returncode != 0


# What the datasheet allows a macro to do, at its most awkward. A read past the last word gives X by itself.
MACRO = """
module {module} #(parameter WORDS = {words}, BITS = {bits}, PARTS = {parts}, ADDRESS = {address}) (
  input clk, input [ADDRESS-1:0] read_address, write_address, input [PARTS-1:0] write_enable,
  input [BITS-1:0] write_data, output reg [BITS-1:0] read_data);
  localparam PART = BITS / PARTS;
  reg [BITS-1:0] cells [0:WORDS-1];
  integer part;
  always @(posedge clk) begin
    read_data <= |write_enable && write_address == read_address ? {{BITS{{1'bx}}}} : cells[read_address];
    if (|write_enable && write_address >= WORDS) $fatal(1, "a write past the end of %m");
    for (part = 0; part < PARTS; part = part + 1)
      if (write_enable[part]) cells[write_address][part*PART +: PART] <= write_data[part*PART +: PART];
  end
endmodule
"""


def test_macros_made_from_the_datasheet_can_replace_every_memory(loadable, run_testbench, tmp_path):
    core = shutil.copytree(loadable, tmp_path / "core")
    table = re.findall(
        r"(?m)^\| `(alpha_\w+)` \| (\d+) \| (\d+) \| (\d+) \|", (core / "DATASHEET.md").read_text()
    )
    for module, words, bits, parts in table:
        address = max(1, (int(words) - 1).bit_length())
        macro = MACRO.format(module=module, words=words, bits=bits, parts=parts, address=address)
        (core / "rtl" / f"{module}.v").write_text(macro)
    assert not [path for path in core.glob("rtl/*.v") if "ram_words" in path.read_text()]
    run = run_testbench(core)
    assert "PASS: " in run.stdout, run.stdout


def test_the_testbench_of_a_core_with_the_encoder_on_the_host(speller, run_testbench, tmp_path):
    core = utgen.generate(speller(2), tmp_path / "core", lanes=1, encoder="host")
    assert "PASS: " in run_testbench(core).stdout
    assert f"A 1 stands for {read_core(core).manifest.encoder_scale}." in (core / "DATASHEET.md").read_text()


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "cause"),
    [
        ("rtl/beta_weights.hex", r"[0-9a-f]\n", "7\n", "a reply differs"),
        ("testbench/beta_vectors.txt", r"(?m)^send (\w+) 0 1$", r"send \1 0 0", "the core hangs"),
        ("testbench/beta_vectors.txt", r"(?s)read.*", "", "the vectors are cut short"),
        ("testbench/beta_vectors.txt", r"(?s)read.*", "end 0 0 0\n", "no reply was compared"),
        ("testbench/beta_vectors.txt", r"read 4 \w+", "read 4 0", "a register differs"),
    ],
)
def test_the_testbench_can_fail(builtin, run_testbench, tmp_path, file, pattern, replacement, cause):
    core = shutil.copytree(builtin, tmp_path / "core")
    (core / file).write_text(re.sub(pattern, replacement, (core / file).read_text()))
    run = run_testbench(core)
    assert f"FAIL: {cause}" in run.stdout
    assert run.returncode != 0
    assert "PASS" not in run.stdout


def fusesoc(folder, root, target, name):
    command = [
        Path(sys.executable).with_name("fusesoc"),
        "--cores-root",
        root,
        "run",
        "--target",
        target,
        name,
    ]
    homes = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(folder))
    return subprocess.run(command, cwd=folder, env=with_tools() | homes, capture_output=True, text=True)


@pytest.mark.parametrize(("name", "target"), [("alpha", "sim"), ("beta", "sim"), ("beta", "lint")])
def test_fusesoc(loadable, builtin, tmp_path, name, target):
    shutil.copytree({"alpha": loadable, "beta": builtin}[name], tmp_path / name)
    run = fusesoc(tmp_path, name, target, name)
    assert run.returncode == 0, run.stdout + run.stderr
    assert ("PASS:" in run.stdout) == (target == "sim")


DEPENDENT = """CAPI=2:
name: ::system:0
filesets:
  rtl: {file_type: verilogSource, files: [system.v], depend: [beta]}
targets:
  lint:
    filesets: [rtl]
    toplevel: beta
    flow: lint
    flow_options: {tool: verilator, verilator_options: [-Wall]}
"""


def test_the_core_is_clean_as_a_dependency_beside_files_with_a_timescale(builtin, tmp_path):
    shutil.copytree(builtin, tmp_path / "cores/beta")
    (tmp_path / "cores/system.core").write_text(DEPENDENT)
    (tmp_path / "cores/system.v").write_text("`timescale 1ns / 1ps\nmodule system;\nendmodule\n")
    run = fusesoc(tmp_path, "cores", "lint", "system")
    assert (run.returncode, "%Warning" in run.stdout + run.stderr) == (0, False), run.stdout + run.stderr


def test_a_parameter_says_where_the_images_are(builtin, tmp_path):
    (tmp_path / "folder.v").write_text(
        f'module folder; defparam beta_testbench.core.IMAGE_FOLDER = "{builtin / "rtl"}"; endmodule'
    )
    vectors = f'-Pbeta_testbench.VECTORS="{builtin / "testbench/beta_vectors.txt"}"'
    for extra, verdict in (([], "FAIL"), ([tmp_path / "folder.v"], "PASS")):
        sources = ["-f", "beta.f", "testbench/beta_testbench.v", *extra]
        toolchain.check([toolchain.find("iverilog").path, "-o", tmp_path / "run", vectors, *sources], builtin)
        assert verdict in toolchain.run([toolchain.find("vvp").path, "-n", "run", "+quick"], tmp_path).stdout


def test_a_core_whose_reset_is_active_low(speller, run_testbench, tmp_path):
    core = utgen.generate(speller(2, max_steps=1), tmp_path / "core", lanes=2, reset="low")
    assert "| `rst_n` | in | 1 | Synchronous, active low" in (core / "DATASHEET.md").read_text()
    assert '"POLARITY ACTIVE_LOW" *)\n  input wire rst_n,' in (core / "rtl/utgen_core.v").read_text()
    assert "PASS: " in run_testbench(core).stdout
    assert utgen.lint(core).passed
    assert utgen.verify(core, count=1, simulator="icarus").passed


def test_litex_takes_the_core_and_connects_every_port(builtin):
    soc = SoCCore(
        SimPlatform("SIM", []), 10**8, cpu_variant="lite", with_uart=False, integrated_rom_size=4096
    )
    core = runpy.run_path(builtin / "beta_litex.py")["add_core"](soc)
    soc.finalize()
    assert not soc.bus.regions["beta"].cached
    assert "BETA_INTERRUPT" in soc.constants
    [instance] = (each for each in core._fragment.specials if getattr(each, "of", None) == "beta")
    ports = re.findall(r"(?m)^  (?:in|out)put .*?(\w+),?$", (builtin / "rtl/beta.v").read_text())
    assert {item.name for item in instance.items} == {*ports, "IMAGE_FOLDER"}


def test_two_cores_share_a_design(loadable, builtin, tmp_path):
    files = [
        path for core in (loadable, builtin) for path in [*core.glob("rtl/*"), *core.glob("testbench/*")]
    ]
    files.append(loadable / "alpha.bin")
    assert len({path.name for path in files}) == len(files)
    for path in files:
        # Either testbench would otherwise end the simulation before the other is done.
        (tmp_path / path.name).write_bytes(path.read_bytes().replace(b"    $finish;\n  end", b"  end"))
    (tmp_path / "both.v").write_text(
        'module both; alpha_testbench #("alpha_vectors.txt", "alpha.bin") a(); '
        'beta_testbench #("beta_vectors.txt") b(); '
        'initial begin wait (a.command == "end" && b.command == "end") #1 $finish; end endmodule'
    )
    sources = [path.name for path in tmp_path.glob("*.v")]
    toolchain.check([toolchain.find("iverilog").path, "-g2005", "-o", "both.vvp", *sources], tmp_path)
    assert toolchain.check([toolchain.find("vvp").path, "-n", "both.vvp"], tmp_path).count("PASS") == 2


def test_the_same_input_gives_the_same_bytes_in_another_process(builtin, tmp_path):
    command = [sys.executable, "-m", "utgen", "generate", builtin / "model", "-o", "again"]
    variables = os.environ | {"PYTHONHASHSEED": "1234"}
    subprocess.run([*command, "--lanes", "2", "--name", "beta"], cwd=tmp_path, env=variables, check=True)

    def contents(core):
        return {path.relative_to(core): path.read_bytes() for path in core.rglob("*") if path.is_file()}

    assert contents(tmp_path / "again") == contents(builtin)


def test_the_datasheet_and_the_header_describe_the_actual_core(loadable):
    datasheet, header = ((loadable / path).read_text() for path in ("DATASHEET.md", "driver/alpha.h"))
    top = (loadable / "rtl/alpha.v").read_text()
    ports = re.findall(r"^  (in|out)put \w+ (?:\[(\d+):0\] )?(\w+)", top, re.MULTILINE)
    assert len(ports) == 31
    for direction, high, port in ports:
        assert f"| `{port}` | {direction} | {int(high or 0) + 1} |" in datasheet
    for register in register_map(read_core(loadable).design().config):
        assert f"| 0x{register.offset:X} | `{register.name}" in datasheet
        assert f"#define ALPHA_{register.name.upper()}_OFFSET 0x{register.offset:X}u" in header
    memories = [path for path in loadable.glob("rtl/*.v") if " ram_words [0:" in path.read_text()]
    assert len(memories) >= 10
    for path in memories:
        high, last = re.search(r"reg \[(\d+):0\] ram_words \[0:(\d+)\]", path.read_text()).groups()
        assert f"| `{path.stem}` | {int(last) + 1} | {int(high) + 1} |" in datasheet
