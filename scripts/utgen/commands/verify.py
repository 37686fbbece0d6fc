"""`utgen.verify`: a core's Verilog against its integer model."""

from pathlib import Path

from utgen.cores.verifying import Verification, verify_core
from utgen.store.folder import read_core
from utgen_golden.support.errors import InputError
from utgen_golden.support.output import PathLike, require_replaceable_file
from utgen_tb.tools.simulator import WAVES_MARK, Simulator, require_simulator

MOST_INPUTS = 100_000


def verify(
    core: PathLike,
    *,
    simulator: Simulator = "verilator",
    seed: int = 0,
    count: int | None = None,
    waves: PathLike | None = None,
) -> Verification:
    """Run a core under cocotb: replies, stalls, refusals, resets and settings, bit for bit in every sublayer.

    `count` inputs are drawn by `seed`: the model's samples, then the longest, the shortest and any others.
    `waves` is a VCD file to write.
    """
    require_simulator(simulator)
    if count is not None and not 1 <= count <= MOST_INPUTS:
        raise InputError(f"--count is {count}; give 1 to {MOST_INPUTS:,}")
    if seed < 0:
        raise InputError(f"--seed is {seed}; give 0 or more")
    if waves is not None:
        require_replaceable_file(waves, WAVES_MARK)
        Path(waves).parent.mkdir(parents=True, exist_ok=True)
    return verify_core(read_core(core), simulator, seed, count, None if waves is None else Path(waves))
