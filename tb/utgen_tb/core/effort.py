"""How long a simulation of a core will be."""

from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.estimate import Workload, replay

# Past this many cycles, an optimized Verilator build repays the time that it takes.
_WORTH_OPTIMIZING = 400_000


def is_long_run(design: Design, requests: int) -> bool:
    # A few requests count as more, so that one build serves a first try and a long run after it.
    return typical_cycles(design) * max(8, requests) > _WORTH_OPTIMIZING


def typical_cycles(design: Design) -> int:
    """Of one request. A model with no end symbol always fills its context."""
    limits = design.model.options.decoder
    tokens = limits.max_length if limits.end is None else 8
    return replay(design, Workload.uniform(design.model, length=8, tokens=tokens, steps=3)).cycles
