"""`utgen.lint`: static checks of a core's Verilog."""

from utgen.cores.linting import Lint, lint_core
from utgen.store.folder import read_core
from utgen_golden.support.output import PathLike


def lint(core: PathLike) -> Lint:
    """Check a core with `verilator -Wall`, `iverilog -g2005 -Wall` and Yosys's `check -assert`."""
    return lint_core(read_core(core))
