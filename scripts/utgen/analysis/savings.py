"""What the K/V buffer saves: the cycles that the same core would take if it ran every prefix again."""

from dataclasses import replace

import numpy as np

from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Workload, replay

MOST_PREFIXES = 12  # A longer reply's other prefixes are interpolated, to keep the time linear.


def cycles_without_buffer(design: Design, workload: Workload) -> int:
    """The reply's own cycles, plus for each token after the first a run over the positions before it.

    The encoder and the cross-attention's K and V are still done once, and positions still halt.
    """
    cycles = replay(design, workload).cycles
    prefixes = np.arange(workload.given, len(workload.decoder_steps))
    if not len(prefixes):
        return cycles
    lengths = np.unique(np.linspace(prefixes[0], prefixes[-1], MOST_PREFIXES).round().astype(int))
    reruns = [_rerun(design, workload, length) for length in lengths]
    return cycles + round(np.interp(prefixes, lengths, reruns).sum())


def _rerun(design: Design, workload: Workload, length: int) -> int:
    """The decoder's cycles on its first `length` positions, less the output layer that they do not need."""
    prefix = replay(design, replace(workload, decoder_steps=workload.decoder_steps[:length]))
    return prefix.by_stage["decoder"] + prefix.by_stage.get("tail", 0) - prefix.by_operation["output"]
