"""The manual's commands are today's. `regressions/test_manual.py` runs them all, which takes hours."""

from pathlib import Path

import pytest
import typer

from utgen.cli import app

ROOT = Path(__file__).parents[2]
COMMANDS = typer.main.get_command(app).commands


def parse(name, *arguments):
    if "--help" not in arguments:
        COMMANDS[name].make_context(name, list(arguments))


def test_every_command_in_the_manual_is_understood(manual):
    lines = [words for page in manual.values() for words in page]
    assert len(lines) > 50
    for program, *arguments in lines:
        if program in ("utgen", "scripts/run"):
            parse(*arguments)
        elif program == "scripts/test":
            paths = [word.partition("::")[0] for word in arguments if word.startswith("tests")]
            assert all((ROOT / path).exists() for path in paths), arguments


def test_a_flag_that_has_gone_would_show():
    with pytest.raises(typer.TyperException, match="--lane-count"):
        parse("generate", "g2p", "-o", "core", "--lane-count", "4")


def test_the_manual_has_a_row_for_every_command():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"\n| `{name}" not in page] == []
