"""`utgen tools`."""

from typing import Annotated

import typer

import utgen
from utgen.cli.outcome import Outcome, table


def tools(
    install: Annotated[bool, typer.Option(help="Install what is missing in the user's cache.")] = True,
) -> Outcome:
    """Find or install the outside tools, and list their versions and paths."""
    found = utgen.tools(install=install)
    rows = [(name, tool.version, tool.path) for name, tool in found.items()]
    return Outcome(found, [table(("tool", "version", "path"), rows)])
