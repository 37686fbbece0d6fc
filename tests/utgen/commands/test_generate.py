import json

import pytest

import utgen
from utgen.commands import generate as generation
from utgen.integration.vectors import samples
from utgen.store.folder import read_core
from utgen_golden.passes.pipeline import quantize
from utgen_hdl.compiler.pipeline import compile_model


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lanes", "4097"], "lanes is 4097; give 1 to 4096"),
        (["--encoder", "host"], "no encoder"),
        (["--name", "module"], "keyword"),
        (["--name", "a; endmodule"], "cannot name a core"),
        (["--name", "clk"], "ports"),
        (["--name", "TOP"], "a simulator"),
        (["--name", "std"], "a simulator"),
        (["--name", "class"], "keyword"),
        (["--name", "randomize"], "keyword"),
        (["--name", "LUT4"], "an FPGA's cell"),
        (["--name", "math"], "the C library"),
        (["--name", "x" * 49], "up to 48"),
        (["--platform", "asic", "--weights", "builtin"], "--platform asic cannot have --weights builtin"),
        (["--calibration", "absent.txt"], "cannot read absent.txt"),
    ],
)
def test_a_refusal_comes_before_any_verilog(command, decoder_only, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.delattr(generation, "core_rtl")
    assert cause in command("generate", decoder_only, "-o", tmp_path / "core", *arguments, status=2)["error"]
    assert not any(tmp_path.iterdir())


def test_a_folder_that_is_not_a_core_is_left_alone(command, model, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    for folder in (tmp_path, tmp_path / "thesis.tex", model):
        before = contents(tmp_path), contents(model)
        assert "choose" in command("generate", model, "-o", folder, status=2)["error"]
        assert (contents(tmp_path), contents(model)) == before


def test_another_core_in_the_same_folder_leaves_nothing_stale(command, model, tiny, core, pristine):
    (core / "notes.txt").write_text("mine")
    options = ["--name", "other", "--lanes", "1", "--encoder", "host", "--weights", "loadable"]
    other = tiny(seed=2, max_steps=1)
    written = command("generate", other, "-o", core, *options)
    assert not list(core.rglob("utgen_core*"))
    assert sorted(written["sources"]) == sorted(f"rtl/{path.name}" for path in (core / "rtl").iterdir())
    assert written["encoder_scale"] == utgen.encode(other, "ab")[0].scale
    results = command("verify", core, "--count", 2)["results"]
    assert [result["tokens"] for result in results] == [
        result.tokens for result in utgen.decode(other, [result["input"] for result in results])
    ]

    # The same input gives the same bytes, wherever it is written and whatever lay there.
    command("generate", model, "-o", core, "--lanes", 4)
    assert (core / "notes.txt").read_text() == "mine"
    (core / "notes.txt").unlink()
    assert contents(core) == contents(pristine)


def test_a_core_made_from_another_names_the_flags_that_were_not_repeated(model, tmp_path):
    old = utgen.generate(model, tmp_path / "old", lanes=1, name="mine", reset="low")
    with pytest.warns(UserWarning, match="the old one had --reset low; give"):
        utgen.generate(old, tmp_path / "new", name="mine")


def test_the_manifest_lists_the_verilog(core):
    manifest = json.loads((core / "core.json").read_text())
    assert (manifest["format"], manifest["top"], manifest["lanes"]) == (3, "utgen_core", 4)
    assert {core / path for path in manifest["sources"]} == set(core.glob("rtl/*.v"))
    assert {core / path for path in manifest["images"]} == set(core.glob("rtl/*.hex"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 4}, "has format 4, and this utgen reads 1 to 3"),
        ({"sources": ["../elsewhere.v"]}, "damaged: sources"),
        ({"sources": []}, "damaged: sources"),
        ({"top": "a; shell"}, "damaged: top"),
    ],
)
@pytest.mark.parametrize("name", ["verify", "lint", "synth", "info"])
def test_a_bad_manifest_is_refused(command, core, name, changes, cause):
    manifest = core / "core.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))
    assert cause in command(name, core, status=2)["error"]


def test_options_edited_inside_a_core_are_refused_with_a_cure_that_works(command, core, tmp_path):
    options = core / "model" / "model.toml"
    options.write_text(options.read_text().replace("threshold = 0.99", "threshold = 0.5"))
    assert "utgen generate" in command("decode", core, "abc", status=2)["error"]
    utgen.generate(core / "model", tmp_path / "new")
    assert utgen.load(tmp_path / "new").options.halting.threshold == 0.5


def test_an_asic_lists_its_macros(command, model, tmp_path):
    command("generate", model, "-o", tmp_path / "core", "--lanes", 2, "--platform", "asic")
    core = read_core(tmp_path / "core")
    assert (core.manifest.weights, core.manifest.images) == ("loadable", {})
    rams = {name: text for name, text in core.rtl().items() if b"ram_words" in text}
    assert {f"{macro.module}.v" for macro in core.manifest.macros} == set(rams)
    for macro in core.manifest.macros:
        text = rams[f"{macro.module}.v"].decode()
        assert f"[{macro.bits - 1}:0] ram_words [0:{macro.words - 1}]" in text
        assert "read_enable" in text
        assert ("write_address" in text) == (macro.ports == 2)
        assert f"| `{macro.module}` | {macro.words:,} | {macro.bits} |" in core.read("DATASHEET.md").decode()


def test_the_testbench_sends_a_prompt_even_if_the_shortest_input_is_empty(tiny):
    design = compile_model(quantize(utgen.load(tiny(encoder=False))), 2)
    assert samples(design, [[1, 2], []])[-1].input == [1, 2]
