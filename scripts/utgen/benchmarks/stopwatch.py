"""The studies that depend on the machine. Times are CPU seconds, which other work disturbs the least."""

import os
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from time import process_time

from utgen.benchmarks.studies import Rows
from utgen.benchmarks.workloads import BENCHMARKS, tenfold_g2p
from utgen.cores.decoding import run_inputs
from utgen.cores.inputs import parse_inputs
from utgen.cores.subject import Subject
from utgen_golden.formats.model_folder import read_model, write_model
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import CheckFailed
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_tb.tools import toolchain, verilator

PUBLISHED, PROMPT, TOKENS = "HuggingFaceTB/SmolLM2-135M", "An FPGA is a chip that", 32

_BARE_LOOP = Path(__file__).with_name("bare_loop.cpp")
_ROUNDS = 5  # On a shared machine, even CPU seconds differ by a quarter from run to run.

# A child's peak memory starts from its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def words(clock_mhz: float) -> Rows:
    """g2p words a second, on the core at a given clock and in NumPy."""
    benchmark = BENCHMARKS["g2p-64"]
    inputs = benchmark.inputs
    floats = benchmark.subject.model
    integers = benchmark.design.model
    seconds = {
        f"the core at {clock_mhz:g} MHz, 64 lanes": benchmark.estimate.cycles / (clock_mhz * 1e6),
        "NumPy float, a word at a time": _seconds(lambda: [floats.decode(word) for word in inputs]),
        "NumPy integer, a word at a time": _seconds(lambda: [integers.decode([word]) for word in inputs]),
        "NumPy integer, in batches": _seconds(lambda: integers.decode(inputs)),
    }
    return [{"on": name, "words_per_second": round(len(inputs) / spent)} for name, spent in seconds.items()]


def generator() -> Rows:
    """The whole `utgen generate` command, in a process of its own so that its peak memory is its own."""
    rows: Rows = []
    for name, model in {"g2p": read_model("g2p"), "g2p, tenfold": tenfold_g2p()}.items():
        with toolchain.scratch({}) as folder:
            write_model(model, folder / "model")
            seconds, megabytes = _metered(["generate", "model", "-o", "core"], folder)
        rows.append(
            {"model": name, "parameters": model.parameters, "seconds": seconds, "megabytes": megabytes}
        )
    return rows


def published() -> Rows:
    """A real model in integers. `utgen decode` of one token is timed with an empty cache, and again."""
    subject = Subject(PUBLISHED)  # Any download comes first, and is not timed.
    with toolchain.scratch({}) as folder:
        arguments = ["decode", PUBLISHED, PROMPT, "--max-tokens", "1"]
        (seconds, megabytes), (again, _) = (_metered(arguments, folder, cache=folder) for _ in range(2))
    times: list[float] = []
    subject.integer.decode(
        parse_inputs(subject.model, PROMPT),
        Settings(token_limit=TOKENS + 1),
        on_token=lambda *_: times.append(process_time()),
    )
    return [
        {
            "model": PUBLISHED,
            "parameters": subject.model.parameters,
            "seconds": seconds,
            "seconds_again": again,
            "megabytes": megabytes,
            "tokens_per_second": round((len(times) - 1) / (times[-1] - times[0]), 1),
        }
    ]


def simulator() -> Rows:
    """All of `decode` but its first build, beside a C++ loop that is compiled in the same way."""
    benchmark = BENCHMARKS["g2p-64"]
    inputs = benchmark.inputs
    files = rtl_files(benchmark.design)
    sources = {name: text for name, text in files.items() if name.endswith(".v")}
    bare = verilator.executable(
        sources, verilator.Build(DEFAULT_NAME, optimization=2, main=_BARE_LOOP.read_text())
    )
    requests = "".join(
        f"{symbol} {place == len(word):d}\n" for word in inputs for place, symbol in enumerate(word, 1)
    )
    tokens = [token for reply in benchmark.replies for token in reply.tokens]

    def run_bare_loop() -> None:
        with toolchain.scratch(files | {"requests.txt": requests.encode()}) as folder:
            if [int(token) for token in toolchain.check([bare], folder).split()] != tokens:
                raise CheckFailed("The bare loop's tokens are not the integer model's.")

    def decode(words: list[list[int]]) -> None:
        run_inputs(Subject("g2p", lanes=benchmark.lanes), words, "verilator", benchmark.settings)

    decode(inputs[:1])
    rounds = [(_seconds(run_bare_loop), _seconds(lambda: decode(inputs))) for _ in range(_ROUNDS)]
    limit, ours = map(statistics.median, zip(*rounds, strict=True))
    seconds = {"a bare C++ loop": limit, "decode --on verilator": ours}
    return [
        {
            "on": name,
            "cycles_per_second": round(benchmark.estimate.cycles / spent),
            "ratio": round(limit / spent, 2),
        }
        for name, spent in seconds.items()
    ]


def _metered(arguments: list[str], folder: Path, cache: Path | None = None) -> tuple[float, int]:
    """A command's seconds, and the megabytes at its peak."""
    command = [sys.executable, "-c", _METER, sys.executable, "-m", "utgen", *arguments]
    command = ["env", f"UTGEN_CACHE={cache or toolchain.cache_folder()}", *command]
    seconds, peak = toolchain.check(command, folder).split()[-2:]
    return round(float(seconds), 1), int(peak) * (1 if sys.platform == "darwin" else 1024) // 10**6


def _seconds(work: Callable[[], object]) -> float:
    """User and system time, that of child processes included."""
    before = os.times()
    work()
    return sum(os.times()[:4]) - sum(before[:4])
