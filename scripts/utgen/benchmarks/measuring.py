"""One benchmark's cycles: counted on the RTL, and explained by the replay of its program."""

from dataclasses import dataclass

from utgen.analysis.cost import bus_use
from utgen.benchmarks.workloads import Baseline, Benchmark
from utgen.cores.decoding import run_replies
from utgen_golden.numbers import OPERAND_BITS
from utgen_golden.support.errors import CheckFailed
from utgen_hdl.perf.memory_timing import CYCLE_TOLERANCE
from utgen_hdl.perf.meter import Split


@dataclass(frozen=True)
class Measurement:
    """`speedup` is the baseline's cycles a token over ours. `dsps` counts every multiplier in the core.

    With external memory, `cycles` is on the ideal memory, and the breakdowns add up to `predicted_cycles`.
    `split` is then read from the core's own counters, if it is `simulated`.
    """

    name: str
    simulated: bool
    lanes: int
    dsps: int
    operands: str
    inputs: int
    tokens: int
    cycles: int
    cycles_per_token: float
    multiplier_use: float
    by_operation: dict[str, int]
    by_stage: dict[str, int]
    baseline: Baseline | None
    speedup: float | None
    predicted_cycles: int
    bus_bits: int | None
    bus_use: float | None
    slots: int = 1
    one_slot_cycles: int | None = None  # predicted, for the same workload
    split: Split | None = None
    bus_use_with_scales: float | None = None


def measure(name: str, benchmark: Benchmark, *, simulate: bool) -> Measurement:
    design = benchmark.design
    estimate = benchmark.estimate
    baseline = benchmark.baseline
    cycles, split = estimate.cycles, estimate.split if design.window else None
    tolerance = CYCLE_TOLERANCE if design.window else 0
    if simulate:
        checked = run_replies(
            benchmark.subject,
            design,
            benchmark.inputs,
            "verilator",
            benchmark.settings,
            queued=bool(benchmark.queued),
        )
        cycles, split = checked.queued_cycles or sum(checked.cycles), checked.split
        if abs(cycles - estimate.cycles) > tolerance * estimate.cycles:
            raise CheckFailed(
                f"{name} took {cycles:,} cycles on the RTL, against {estimate.cycles:,} predicted."
            )
    tokens = sum(len(reply.tokens) for reply in benchmark.replies)
    return Measurement(
        name=name,
        simulated=simulate,
        lanes=benchmark.lanes,
        dsps=design.multipliers,
        operands=f"{design.model.formats.weight_bits} x {OPERAND_BITS}",
        inputs=len(benchmark.inputs),
        tokens=tokens,
        cycles=cycles,
        cycles_per_token=round(cycles / tokens, 1),
        multiplier_use=round(estimate.multiply_accumulates / (cycles * benchmark.lanes), 4),
        by_operation=estimate.by_operation,
        by_stage=estimate.by_stage,
        baseline=baseline,
        speedup=round(baseline.cycles_per_token * tokens / cycles, 2) if baseline else None,
        predicted_cycles=estimate.cycles,
        bus_bits=8 * design.window.port.read_bytes if design.window else None,
        bus_use=bus_use(design, estimate.bytes_needed, cycles),
        slots=design.slots.count,
        one_slot_cycles=benchmark.cycles_on_one_slot if design.slots.several else None,
        split=split,
        bus_use_with_scales=bus_use(design, estimate.bytes_needed + estimate.scale_bytes, cycles),
    )
