"""`utgen lint`."""

import utgen
from utgen.cli.arguments import CoreArgument
from utgen.cli.outcome import Outcome, table
from utgen.cli.summaries import lint_faults


def lint(core: CoreArgument) -> Outcome:
    """Check a core with Verilator, Icarus and Yosys."""
    result = utgen.lint(core)
    rows = [(tool, "not clean" if message else "clean") for tool, message in result.messages.items()]
    return Outcome(result, [table(None, rows)], "\n".join(lint_faults(result)) or None)
