"""What the architecture gains and how it scales, in cycles. Each study gives the rows of a table."""

from collections.abc import Iterator
from statistics import fmean

from utgen.analysis.cost import bus_use
from utgen.analysis.fixed_depth import Comparison
from utgen.analysis.savings import cycles_without_buffer
from utgen.analysis.scoring import first
from utgen.benchmarks.measuring import measure
from utgen.benchmarks.workloads import BENCHMARKS, Benchmark, filled_context
from utgen.cores.decoding import run_replies
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import EXAMPLES, read_model
from utgen_golden.formats.samples import Answers, read_answers
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Workload, replay
from utgen_tb.dram.litedram import Dram

Row = dict[str, str | float]
Rows = list[Row]

CONTEXTS = (16, 160, 1600)
SCORED_INPUTS, TIMED_INPUTS = 1000, 100


def savings() -> Rows:
    """The same words without the K/V buffer, with every step, and at the least depth that is as accurate."""
    benchmark = BENCHMARKS["g2p-64"]
    design = benchmark.design
    built = benchmark.estimate.cycles
    actual = [Workload.of(reply) for reply in benchmark.replies]
    deepest = [
        Workload.uniform(
            design.model,
            length=len(workload.encoder_steps),
            tokens=len(workload.decoder_steps),
            steps=design.max_steps,
        )
        for workload in actual
    ]
    cycles = {
        "as built": built,
        "no K/V buffer": sum(cycles_without_buffer(design, workload) for workload in actual),
        "no halting": sum(replay(design, workload).cycles for workload in deepest),
        "neither": sum(cycles_without_buffer(design, workload) for workload in deepest),
    }
    answers = _answers("g2p", len(actual))
    comparison = Comparison(benchmark.subject.model, design, answers, benchmark.replies, range(len(actual)))
    fixed = comparison.cheapest(_limited(design, answers))
    cycles[f"as accurate: {fixed}"] = round(fixed.cycles * len(actual))
    return [
        {"core": name, "cycles_per_word": round(total / len(actual)), "ratio": round(total / built, 2)}
        for name, total in cycles.items()
    ]


def depths() -> Rows:
    """`chains` against the models that were trained afresh at fixed depths, and lie in its folder."""
    subject = Subject(EXAMPLES / "chains")
    answers = _answers("chains", SCORED_INPUTS)
    design = subject.design()
    replies = subject.integer.decode(list(answers))
    comparison = Comparison(subject.model, design, answers, replies, range(len(answers))[:TIMED_INPUTS])
    folders = sorted((EXAMPLES / "chains").glob("depth-*"))
    rivals = [comparison.rival(Subject(folder, lanes=design.geometry.lanes)) for folder in folders]
    best = comparison.cheapest(_limited(design, answers), rivals)
    cycles = comparison.cycles(design, replies)
    steps = fmean(count for reply in replies for count in reply.prompt_steps + reply.steps)
    cores = [
        ("as built", steps, comparison.accuracy(replies), cycles),
        *((str(rival), rival.steps[0], rival.accuracy, rival.cycles) for rival in rivals),
        (f"as accurate: {best}", best.steps[0], best.accuracy, best.cycles),
    ]
    return [
        {
            "core": name,
            "steps_per_position": round(steps, 2),
            "accuracy": round(right, 3),
            "cycles_per_request": round(taken),
            "ratio": round(taken / cycles, 2),
        }
        for name, steps, right, taken in cores
    ]


def context(*, simulate: bool) -> Rows:
    """The mean cycles a token of a reply that fills the context."""
    means = [
        measure(f"A context of {length}", filled_context(length), simulate=simulate).cycles_per_token
        for length in CONTEXTS
    ]
    return [
        {"context": length, "cycles_per_token": round(mean), "ratio": round(mean / means[0], 2)}
        for length, mean in zip(CONTEXTS, means, strict=True)
    ]


def through_dram(benchmark: Benchmark) -> Rows:
    """A workload on the RTL with LiteDRAM as its memory, beside the prediction for the ideal one."""
    design, estimate = benchmark.design, benchmark.estimate
    checked = run_replies(
        benchmark.subject, design, benchmark.inputs, "verilator", benchmark.settings, Dram()
    )
    assert checked.split is not None
    runs = {
        "LiteDRAM, simulated": (sum(checked.cycles), checked.split),
        "ideal, predicted": (estimate.cycles, estimate.split),
    }
    return [
        {
            "memory": name,
            "cycles": cycles,
            "bus_use": bus_use(design, estimate.bytes_needed, cycles) or 0,
            "memory_waits": split.memory,
            "computing": split.computing,
        }
        for name, (cycles, split) in runs.items()
    ]


def _limited(design: Design, answers: Answers) -> Iterator[list[Reply]]:
    for limit in range(1, design.max_steps):
        yield design.model.decode(list(answers), Settings(step_limit=limit))


def _answers(example: str, count: int) -> Answers:
    return first(count, read_answers(EXAMPLES / example / "test.tsv", read_model(example)))
