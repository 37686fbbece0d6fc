"""One benchmark's cycles: counted on the RTL, and explained by the replay of its program."""

from dataclasses import dataclass

from utgen.benchmarks.workloads import Baseline, Benchmark
from utgen.cores.decoding import run_replies
from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_support.errors import CheckFailed


@dataclass(frozen=True)
class Measurement:
    """`speedup` is the baseline's cycles a token over ours. `dsps` counts every multiplier in the core."""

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


def measure(name: str, benchmark: Benchmark, *, simulate: bool) -> Measurement:
    design, estimate, baseline = benchmark.design, benchmark.estimate, benchmark.baseline
    if simulate:
        checked = run_replies(benchmark.subject, design, benchmark.inputs, "verilator", benchmark.settings)
        if (counted := sum(checked.cycles)) != estimate.cycles:
            raise CheckFailed(
                f"{name} took {counted:,} cycles on the RTL, against {estimate.cycles:,} predicted."
            )
    tokens = sum(len(reply.tokens) for reply in benchmark.replies)
    return Measurement(
        name=name,
        simulated=simulate,
        lanes=benchmark.lanes,
        dsps=design.multipliers,
        operands=f"{WEIGHT_BITS} x {OPERAND_BITS}",
        inputs=len(benchmark.inputs),
        tokens=tokens,
        cycles=estimate.cycles,
        cycles_per_token=round(estimate.cycles / tokens, 1),
        multiplier_use=round(estimate.multiply_accumulates / (estimate.cycles * benchmark.lanes), 4),
        by_operation=estimate.by_operation,
        by_stage=estimate.by_stage,
        baseline=baseline,
        speedup=round(baseline.cycles_per_token * tokens / estimate.cycles, 2) if baseline else None,
    )
