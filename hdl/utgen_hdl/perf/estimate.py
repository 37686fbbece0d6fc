"""A request's cycles, found by following the program's branches and adding up its delays.

The count is exact on chip. With external memory, the waits for it are those of a model of the ideal memory.
"""

from collections.abc import Sequence
from dataclasses import replace

from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.perf.compiled import Compiled
from utgen_hdl.perf.meter import Estimate, Meter
from utgen_hdl.perf.simulator import Simulator
from utgen_hdl.perf.workload import Workload

__all__ = ["Estimate", "Workload", "estimate", "replay", "replay_queue"]

_DEFAULTS = Settings()


def estimate(design: Compiled, reply: Reply, settings: Settings = _DEFAULTS) -> Estimate:
    """The cycles in which the core gives `reply`, with no stalls from outside."""
    return replay(design, Workload.of(reply, settings.keep), settings)


def replay(
    design: Compiled, workload: Workload, settings: Settings = _DEFAULTS, *, waits: bool = True
) -> Estimate:
    """Without `waits`, external memory is as quick as the chip's own."""
    return replay_queue(design, [workload], settings, waits=waits)


def replay_queue(
    design: Compiled, workloads: Sequence[Workload], settings: Settings = _DEFAULTS, *, waits: bool = True
) -> Estimate:
    """Of requests that are each sent as soon as the core will take it."""
    meter = Meter(design, waits=waits)
    simulator = Simulator(meter, settings, workloads)
    simulator.run()
    drafter = simulator.drafter
    return replace(meter.estimate(), passes=simulator.passes, guesses=drafter.made, guesses_kept=drafter.kept)
