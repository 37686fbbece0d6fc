"""How long a simulation of a core will be."""

from utgen_golden.model.options import MAX_STEPS
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Workload, replay

# Past this many cycles, an optimized Verilator build repays the time that it takes.
_WORTH_OPTIMIZING = 400_000
# Past this many, a core's waits for memory are nearly all for the bus, and take long to model.
_GREEDY = Settings()
_WORTH_MODELLING = 2_000_000


def is_long_run(design: Design, requests: int) -> bool:
    # A few requests count as more, so that one build serves a first try and a long run after it.
    return typical_cycles(design) * max(8, requests) > _WORTH_OPTIMIZING


def typical_cycles(design: Design) -> int:
    """Of one request. A model with no end symbol always fills its context."""
    limits = design.model.options.decoder
    tokens = limits.max_length if limits.end is None else 8
    return rough_cycles(design, Workload.uniform(design.model, length=8, tokens=tokens, steps=3))


def brief_workload(design: Design) -> Workload:
    """Of the requests that the tests of the streams send."""
    return Workload.uniform(design.model, length=2, tokens=2 if design.model.encoder else 4, steps=MAX_STEPS)


def rough_cycles(design: Design, workload: Workload, settings: Settings = _GREEDY) -> int:
    """Exact on chip, and with external memory good enough for a budget."""
    unhindered = replay(design, workload, settings, waits=False)
    if design.window is None:
        return unhindered.cycles
    beats = unhindered.bytes_read // design.window.port.read_bytes
    return (
        max(unhindered.cycles, beats)
        if beats > _WORTH_MODELLING
        else replay(design, workload, settings).cycles
    )
