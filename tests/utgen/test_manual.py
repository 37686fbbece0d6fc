"""The manual's commands and links are today's. `regressions/test_manual.py` runs the commands, for hours."""

import re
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


def broken_links(page):
    def prose(path):
        return re.sub(r"(?ms)^```.*?^```", "", path.read_text())

    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", prose(path))
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [link for link in re.findall(r"\]\((?!https://)(.*?)\)", prose(page)) if not leads_somewhere(link)]


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    assert [(page.name, link) for page in pages for link in broken_links(page)] == []


def test_a_page_or_a_heading_that_has_gone_would_show(tmp_path):
    (page := tmp_path / "page.md").write_text("# It's here\n[a](#its-here) [b](page.md#gone) [c](gone.md)")
    assert broken_links(page) == ["page.md#gone", "gone.md"]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"](docs/{page.name})" not in readme] == []


def test_the_manual_has_a_row_for_every_command():
    page = (ROOT / "docs" / "commands.md").read_text()
    assert [name for name in COMMANDS if f"\n| `{name}" not in page] == []
