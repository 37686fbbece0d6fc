"""Proves that each module's Verilog does what the RTLIL does that it was written from.

The export rewrites what Yosys prints, so that people can read it. Here Yosys reads that back, and pairs the
signals and the instances of the two by their names. Logic that is the same on both sides is merged, and
induction proves that each pair that is left is equal in every cycle. A RAM is written from a template, and
has no RTLIL.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from utgen_golden.support.progress import stage
from utgen_hdl.export.rams import IMAGE_FOLDER
from utgen_tb.tools import toolchain

_SCRIPT = """
read_rtlil source.il; rename {module} gold
read_verilog written.v; rename {module} gate
read_verilog -lib children.v
setparam -unset {parameter} gate/c:*
proc -norom
# The two readers spell a rising edge differently, which would keep like registers apart.
select -assert-none r:CLK_POLARITY<1; setparam -set CLK_POLARITY 1 t:$dff
equiv_make gold gate pair; delete gold gate
# An instance with no partner would have inputs that nothing compares.
select -assert-none c:*_gold c:*_gate %u t:$* %d
delete pair/c:* pair/t:$* %d; delete -port pair; setattr -set keep 1 t:$equiv
opt_clean; opt_merge -share_all; equiv_remove; opt_clean
techmap -map assertion.v t:$equiv; opt_clean
sat -tempinduct -maxsteps 1 -set-init-zero -prove-asserts -verify pair
"""
_ASSERTION = """
(* techmap_celltype = "$equiv" *)
module assertion(input A, B, output Y);
  assign Y = A;
  \\$assert equal(.A(A == B), .EN(1'b1));
endmodule
"""


@dataclass(frozen=True)
class Translation:
    """`failures` has what Yosys said of each of the `modules` that it could not prove."""

    modules: int
    failures: dict[str, str]


def prove_translation(files: Mapping[str, bytes], rtlil: Mapping[str, str]) -> Translation:
    """`files` are the written ones, and `rtlil` has the source of each module that is to be proved."""
    failures = {}
    with stage("Proving the Verilog equal to its source", len(rtlil)) as progress:
        for module, source in rtlil.items():
            if failure := _failure(module, source, files):
                failures[module] = failure
            progress.done += 1
    return Translation(len(rtlil), failures)


def _failure(module: str, rtlil: str, files: Mapping[str, bytes]) -> str | None:
    verilog = files[f"{module}.v"].decode()
    children = sorted(set(re.findall(r"^ +cell \\(\w+) ", rtlil, re.MULTILINE)))
    inputs = {
        "written.v": _clear_of_suffixes(verilog),
        "children.v": _clear_of_suffixes("".join(_black_box(files[f"{child}.v"]) for child in children)),
        "source.il": _clear_of_suffixes(_with_keywords_as_written(rtlil, verilog)),
        "assertion.v": _ASSERTION,
        "proof.ys": _SCRIPT.format(module=_clear_of_suffixes(module), parameter=IMAGE_FOLDER),
    }
    with toolchain.scratch({name: text.encode() for name, text in inputs.items()}) as folder:
        yosys = toolchain.run([toolchain.find("yosys").path, "-q", "-s", "proof.ys"], folder)
    return toolchain.tail(yosys.stdout, 3) if yosys.returncode else None


def _black_box(verilog: bytes) -> str:
    ports, _, _ = verilog.decode().partition("\n);")
    return f"{ports});\nendmodule\n"


def _with_keywords_as_written(rtlil: str, verilog: str) -> str:
    """A name that Verilog reserves is written with an underscore after it."""
    for keyword in set(re.findall(r"\b(\w+)_\b", verilog)):
        rtlil = re.sub(rf"(?<=\\{keyword})(?=\s)", "_", rtlil)
    return rtlil


def _clear_of_suffixes(text: str) -> str:
    """`equiv_make` adds `_gold` or `_gate` to each name, and stops if it meets a name that it has made."""
    return re.sub(r"_(gold|gate)\b", r"_\1$", text)
