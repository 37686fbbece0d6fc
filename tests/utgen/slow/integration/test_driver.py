"""The C driver, compiled strictly and run against the Verilated core."""

import shutil
from pathlib import Path

import utgen
from utgen.cores.subject import Subject
from utgen_golden.model.settings import Settings
from utgen_tb.tools import toolchain

OK, TOO_LONG, UNKNOWN_ID, EMPTY_INPUT, WRONG_IMAGE, NOT_LOADED = (f"result {n}" for n in (0, 1, 2, 4, 7, 9))
STRICT = ["-x", "c", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-c"]


def compile_c(folder, sources):
    compiler = toolchain.companion(toolchain.find("verilator").path, "c++")
    for source in sources:
        toolchain.check([compiler, *STRICT, source], folder)


def spoken(model, word, settings):
    [reply] = Subject(model).integer.decode([model.parse(word)], settings)
    beats = zip(reply.tokens, reply.probabilities, reply.steps, strict=True)
    return "".join(f"{model.target_symbols.name(t)} {round(p * 65535)} {s} " for t, p, s in beats) + OK


def test_the_driver_loads_weights_sends_a_word_and_reads_the_reply(loadable, builtin, speller, tmp_path):
    for source in [*loadable.glob("rtl/*"), *loadable.glob("driver/*"), *loadable.glob("alpha.*")]:
        shutil.copy(source, tmp_path)
    shutil.copy(Path(__file__).with_name("driver_harness.cpp"), tmp_path)
    compile_c(tmp_path, ["alpha.c", "alpha_symbols.c"])
    build = ["--cc", "--exe", "--build", "--Mdir", ".", "--output-split", "0", "--top-module", "alpha"]
    build += ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0", "-LDFLAGS", "alpha.o alpha_symbols.o"]
    sources = ["alpha.vlt", *(path.name for path in tmp_path.glob("*.v")), "driver_harness.cpp"]
    toolchain.check([toolchain.find("verilator").path, *build, *sources], tmp_path)

    own, other = speller(2), speller(7)
    utgen.pack(other, loadable, tmp_path / "other.bin")
    greedy, sampled = Settings(), Settings.sampling(2.0, seed=9)
    script = [
        ("cab", NOT_LOADED),
        (f"@{builtin / 'beta.bin'}", WRONG_IMAGE),
        ("@alpha.bin", OK),
        ("cab", spoken(own, "cab", greedy)),
        ("abcde", TOO_LONG),
        ("az", UNKNOWN_ID),
        ("", EMPTY_INPUT),
        ("@other.bin", OK),
        ("cab", spoken(other, "cab", greedy)),
        ("~9", OK),
        ("cab", spoken(other, "cab", sampled)),
    ]
    assert len({said for typed, said in script if typed == "cab"}) == 4
    output = toolchain.check([tmp_path / "Valpha", *(typed for typed, _ in script)], tmp_path)
    assert output.splitlines() == [OK, *(said for _, said in script)]


def test_two_drivers_share_a_program(loadable, builtin, tmp_path):
    sources = [*loadable.glob("driver/*.c"), *builtin.glob("driver/*.c")]
    (tmp_path / "both.c").write_text("".join(f'#include "{source}"\n' for source in sources))
    compile_c(tmp_path, ["both.c"])
    assert (tmp_path / "both.o").exists()
