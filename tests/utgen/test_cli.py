import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import utgen
from utgen import cli
from utgen.cli.outcome import Outcome, as_command
from utgen_golden.support.progress import track

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("arguments", [["nonsense"], ["synth"], ["synth", "core", "--target", "vax"]])
def test_a_usage_error_is_status_2_and_one_json_object(arguments, capsys):
    assert cli.main([*arguments, "--json"]) == 2
    printed = capsys.readouterr()
    assert printed.err == f"error: {json.loads(printed.out)['error']}\n"
    assert "--help" in printed.err


@pytest.mark.parametrize("command", [function.__name__ for function in cli.COMMANDS])
def test_every_command_has_json_and_is_a_function(command, capsys):
    assert cli.main([command, "--help"]) == 0
    assert "--json" in capsys.readouterr().out
    assert command in utgen.__all__
    assert callable(getattr(utgen, command))


def test_help_sets_a_commands_own_flags_apart_from_the_cores(capsys):
    assert cli.main(["decode", "--help"]) == 0
    sections = {part.partition(":")[0]: part for part in capsys.readouterr().out.split("\n\n")}
    assert "--chat" in sections["Options"] and "--core" in sections["Options"]
    assert "--top-k" in sections["Sampling"] and "--ports" in sections["External memory"]
    assert "--lanes" in sections["The core, on which replies do not depend"]
    assert "--weight-bits" in sections["The integers, on which replies depend"]


def test_only_the_result_goes_to_standard_output(monkeypatch, capsys):
    def probe():
        warnings.warn("mind the gap", stacklevel=1)
        data = {"seen": list(track(np.arange(2), "Counting")), "where": Path("a"), "mean": float("nan")}
        return Outcome(data, ["[bold]a[/bold] :smile:"], failure="too few")

    monkeypatch.setattr(cli.app, "registered_commands", [])
    cli.app.command()(as_command(probe))
    assert cli.main(["probe", "--json"]) == 1
    printed = capsys.readouterr()
    assert json.loads(printed.out) == {"seen": [0, 1], "where": "a", "mean": None}
    assert printed.err.splitlines() == ["warning: mind the gap", "Counting", "failed: too few"]
    assert cli.main(["probe"]) == 1
    assert capsys.readouterr().out == "[bold]a[/bold] :smile:\n"


def test_starting_imports_nothing_heavy():
    code = "import sys, utgen.cli; print(*{'amaranth', 'cocotb', 'matplotlib', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_launcher_names_the_pythons_that_it_needs(tmp_path):
    (tmp_path / "scripts").mkdir()
    subprocess.run(
        ["cp", "-R", ROOT / "scripts/run", ROOT / "scripts/launcher", tmp_path / "scripts"], check=True
    )
    for name in ("python", "python3", *(f"python3.{minor}" for minor in range(11, 15))):
        (tmp_path / name).write_text('#!/bin/sh\n[ "$1" = --version ] && echo Python 3.9.1\n')
        (tmp_path / name).chmod(0o755)
    process = subprocess.run(
        [tmp_path / "scripts/run"], env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (2, "")
    assert "3.11 to 3.14 on PATH; found: Python 3.9.1" in process.stderr
