"""The outside tools that the flow runs."""

from utgen_tb.tools.toolchain import NEEDS, Tool, find


def tools(*, install: bool = True) -> dict[str, Tool]:
    """Find Verilator, Icarus and Yosys, installing them in the user's cache if PATH has none new enough."""
    return {name: find(name, install=install) for name in NEEDS}
