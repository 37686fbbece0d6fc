"""The README, and the manual's pages on bringing or training a model, do what they say."""

import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

from utgen.cli import main
from utgen_golden.model.options import Options

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def test_the_readmes_commands_give_what_it_shows(tmp_path):
    printed = {}
    for program, *arguments in commands("../README.md"):
        # The first runs this too, and `regressions/test_manual.py` runs the published model's flow.
        if program != "scripts/test" and "google-t5/t5-small" not in arguments:
            assert program == "scripts/run"
            run = subprocess.run([ROOT / program, *arguments], cwd=tmp_path, capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr
            printed[" ".join(arguments)] = run.stdout

    def words_and_phonemes(text):
        rows = text.partition("From the RTL:\n")[2].splitlines()[1:]
        return {tuple(re.split(r"  +", row)[:2]) for row in rows}

    shown = words_and_phonemes(blocks("../README.md", "text")[1])
    assert shown
    assert shown <= words_and_phonemes(printed["flow g2p"])
    assert (tmp_path / "g2p-core" / "DATASHEET.md").is_file()


def test_the_tutorial_leads_from_pairs_to_a_verified_core(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (script,) = blocks("own-model.md", "python")
    exec(script, {})
    printed = {}
    for program, *arguments in commands("own-model.md"):
        assert (program, main(arguments)) == ("utgen", 0), capsys.readouterr().err
        printed[arguments[0]] = capsys.readouterr().out
    assert list(printed) == ["train", "decode", "evaluate", "report", "generate", "verify", "sweep"]
    assert float(re.search(r"sequence accuracy +([\d.]+)%", printed["evaluate"])[1]) > 70


def test_the_example_brings_stock_layers_to_a_verified_core(tmp_path, monkeypatch, capsys):
    example = DOCS / "examples" / "bring.py"
    excerpt = blocks("own-model.md", "py")[0]
    assert excerpt in example.read_text()
    monkeypatch.setattr(sys, "argv", [str(example), str(tmp_path)])
    runpy.run_path(str(example))
    assert re.search(r"matches the integer model on [1-9]\d* tokens", capsys.readouterr().out)


def test_the_reference_page_is_true(capsys):
    (script,), (options,) = blocks("model.md", "python"), blocks("model.md", "toml")
    exec(script, {})
    assert capsys.readouterr().out.startswith("HH ")
    assert Options.parse(tomllib.loads(options)).halting
