"""Runs every command of the manual as it is written, a page at a time. `-k PAGE` picks one."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import utgen
from utgen.cli import main
from utgen_golden.formats.model_folder import EXAMPLES

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(page.name for page in ROOT.glob("docs/*.md"))]
PLACEHOLDERS = {"MODEL": "g2p", "NAME": "g2p", "FILE": "test.tsv"}
NOT_RUN = {
    "scripts/test": "runs tests",
    "pip": "is run by .ci/install",
    "apt": "is run by .ci/run",
    "nextpnr-ecp5": "needs a design of the reader's",
    "openFPGALoader": "needs a board",
    "--port": "needs a board",
    "--device": "needs a board",
    "vivado": "is a vendor's tool",
    "serve": "runs until it is stopped",
    "curl": "needs that server",
}


def set_the_stage(page, words):
    """What the page supposes that its reader has."""
    shutil.copy(EXAMPLES / "g2p" / "test.tsv", "test.tsv")
    shutil.copy(EXAMPLES / "reverse" / "test.tsv", "pairs.tsv")
    shutil.copytree(EXAMPLES / "g2p", "retrained")
    soundfile.write("clip.wav", *soundfile.read(EXAMPLES / "speech" / "check.flac"))
    if "CORE" in words:
        utgen.generate("reverse", "CORE")
    if page == "own-model.md":
        exec((ROOT / "docs" / page).read_text().split("```python\n")[1].partition("```")[0], {})


@pytest.mark.parametrize("page", PAGES)
def test_every_command_runs(manual, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Name a river.\n"))  # for `chat`
    runnable = (line for line in manual[page] if NOT_RUN.keys().isdisjoint(line))
    lines = [[PLACEHOLDERS.get(word, word) for word in line] for line in runnable]
    set_the_stage(page, {word for line in lines for word in line})
    for program, *arguments in lines:
        if program in ("utgen", "scripts/run"):
            assert main(arguments) == 0, (arguments, capsys.readouterr().err)
        else:
            subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)
