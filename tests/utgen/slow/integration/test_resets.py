"""A reset at every single cycle of a request, which takes too many cycles for a bench in Python."""

from pathlib import Path

from utgen.cores.subject import Subject
from utgen_golden.integer.model import PORT_CERTAIN
from utgen_hdl.export.files import rtl_files
from utgen_hdl.perf.estimate import estimate
from utgen_tb.tools import toolchain, verilator

HARNESS = Path(__file__).with_name("reset_harness.cpp")


def test_a_reset_at_any_cycle_leaves_nothing_behind(speller):
    design = Subject(speller(2)).design(lanes=4)
    abandoned, following = design.model.decode([[2, 0, 1], [1]])
    assert abandoned.tokens != following.tokens

    files = rtl_files(design, "core")
    sources = {name: text for name, text in files.items() if name.endswith(".v")}
    program = verilator.executable(sources, verilator.Build("core", optimization=2, main=HARNESS.read_text()))
    with toolchain.scratch(files) as folder:
        printed = toolchain.check([program, "201", "1"], folder)

    beats = zip(following.tokens, following.probabilities, following.steps, strict=True)
    reply = " ".join(f"{round(p * PORT_CERTAIN) << 16 | token}/{steps}" for token, p, steps in beats)
    resets, cycles = estimate(design, abandoned).cycles - 1, estimate(design, following).cycles
    assert printed == f"{resets} times: {reply} in {cycles}\n"
