"""Each tool is asked about every name that it knows. None that it would trip over may be accepted."""

import re
from pathlib import Path

import pytest

import utgen
import utgen_tb
from utgen.cores.names import check_name
from utgen.synthesis.targets import TARGETS
from utgen_tb.tools import toolchain

# The program in which a tool's words lie, from its prefix, and how it is asked to read a file.
READERS = {
    "verilator": (
        "bin/verilator_bin",
        "--lint-only --quiet -Wall -Wno-DECLFILENAME --top-module all_",
    ),
    "iverilog": ("lib/**/ivl/ivl", "-g2012 -Wall -tnull"),
    "yosys": ("bin/yosys", "-q -f verilog -p check"),
}
C_HEADERS = (
    "assert complex ctype errno fenv float inttypes limits locale math pthread setjmp signal stdarg "
    "stdatomic stdbool stddef stdint stdio stdlib string time unistd wchar wctype"
)


def accepted(names):
    def is_accepted(name):
        try:
            check_name(name)
        except utgen.InputError:
            return False
        return True

    return sorted(filter(is_accepted, set(names)))


def complaints(tool, names):
    """What the tool says of a module of each name, and an instance of it."""
    modules = "".join(f"module {name}; endmodule\n" for name in names)
    instances = "".join(f"  {name} the_{name} ();\n" for name in names)
    with toolchain.scratch({"a.sv": f"{modules}module all_;\n{instances}endmodule\n".encode()}) as folder:
        return toolchain.run([toolchain.find(tool).path, *READERS[tool][1].split(), "a.sv"], folder).stdout


@pytest.mark.parametrize("tool", READERS)
def test_a_tool_takes_every_accepted_word_of_its_own(tool):
    [program] = toolchain.find(tool).path.resolve().parents[1].glob(READERS[tool][0])
    words = re.findall(rb'[\0"](?:K_|TOK_)?([a-z][a-z0-9_]{1,20})(?=[\0"])', program.read_bytes())
    names = accepted(word.decode() for word in words)
    assert len(names) > 500
    assert complaints(tool, names) == ""
    assert complaints(tool, ["randomize" if tool == "verilator" else "wire"])


@pytest.mark.parametrize("target", [name for name in TARGETS if name != "generic"])
def test_no_cell_of_a_target_is_accepted(target):
    after_reading = "prepare" if target == "xilinx" else "coarse"
    script = f"{TARGETS[target].script.format(top='a')} -run :{after_reading}; select -list-mod =*"
    with toolchain.scratch({"a.v": b"module a(input x, output y); assign y = x; endmodule\n"}) as folder:
        log = toolchain.check([toolchain.find("yosys").path, "-f", "verilog", "-p", script, "a.v"], folder)
    cells = re.findall(r"^\w+$", log, re.MULTILINE)
    assert len(cells) > 40
    assert accepted(cells) == ["a"]


def test_the_driver_clashes_with_nothing_in_the_c_library(pristine):
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    source = "".join(f"#include <{header}.h>\n" for header in C_HEADERS.split())
    with toolchain.scratch({"a.c": source.encode()}) as folder:
        library = toolchain.check([compiler, "-xc", "-D_GNU_SOURCE", "-E", "-dD", "-dI", "a.c"], folder)
    driver = "".join(file.read_text() for file in (pristine / "driver").iterdir())
    endings = "|".join(set(re.findall(r"\b(?:utgen_core|UTGEN_CORE)(_\w+)", driver)))
    clashes = re.findall(rf"\b(\w+?)(?:{endings})\b", library)
    hidden = re.findall(r"#include(?:_next)? <(\w+)\.h>", library)
    assert {"SIZE", "stdio"} <= {*clashes, *hidden}
    assert accepted(clashes + hidden) == []


def test_no_module_of_our_own_is_accepted():
    files = [file for package in (utgen, utgen_tb) for file in Path(package.__path__[0]).rglob("*.*v*")]
    text = "".join(file.read_text() for file in files if {".v", ".sv"} & set(file.suffixes))
    modules = re.findall(r"^module (\w+)", text, re.MULTILINE)
    assert modules
    assert accepted(modules) == []


def test_a_core_may_have_the_name_of_one_of_its_nets(decoder_only, tmp_path):
    core = utgen.generate(decoder_only, tmp_path / "core", lanes=1, name="engine_busy")
    assert "wire engine_busy;" in (core / "rtl" / "engine_busy.v").read_text()
    assert utgen.lint(core).passed
    assert utgen.decode(core, "12", on="verilator")[0].tokens
