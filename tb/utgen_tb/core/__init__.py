"""The bench of a whole core, through its ports, against the integer model."""

from utgen_tb.core.checking import DIRECTED, SCENARIOS, Checked, check_core

__all__ = ["DIRECTED", "SCENARIOS", "Checked", "check_core"]
