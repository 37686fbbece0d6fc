"""The program that the manual annotates is the one that the compiler writes."""

import re
from pathlib import Path

from utgen_hdl.compiler.pipeline import compile_model
from utgen_hdl.isa.listing import listing

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()


def test_the_annotated_program_is_real(capsys):
    [code], (front_end, instructions, *_) = (
        re.findall(f"```{kind}\n(.*?)```", PAGE, re.S) for kind in ("python", "text")
    )
    exec(code, names := {})
    printed, listed = (
        capsys.readouterr().out,
        listing(compile_model(names["integer"], 16).executable.instructions),
    )
    assert [line for line in front_end.splitlines() if line not in printed] == []
    assert [line for line in instructions.splitlines() if line not in listed] == []
