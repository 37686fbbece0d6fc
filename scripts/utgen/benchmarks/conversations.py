"""What a conversation costs on the workload "chat". Its RTL is too slow for these, so they are predicted."""

from functools import cache

from utgen.analysis.cost import bus_use
from utgen.benchmarks.studies import Rows
from utgen.benchmarks.workloads import CHAT_MODEL, PROMPT_IDS, STREAMING_BENCHMARKS
from utgen.cores.subject import Subject
from utgen_golden.model.settings import EVERY_SAMPLER, Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Workload, replay

HELD, LONG_POSITION, LONG_CONTEXT = 400, 2000, 2048
_CHAT = STREAMING_BENCHMARKS["chat"]


def turn() -> Rows:
    """The cycles to a turn's first token."""
    requests = {
        "all sent again": _workload(HELD + PROMPT_IDS),
        f"{HELD} kept": _workload(PROMPT_IDS, kept=HELD),
    }
    cycles = {name: replay(_design(), workload).cycles for name, workload in requests.items()}
    return [
        {"positions": name, "predicted_cycles": taken, "speed": round(max(cycles.values()) / taken, 1)}
        for name, taken in cycles.items()
    ]


def long() -> Rows:
    """One token, far into the context. In the longer of the two, attention's weights are spilled."""
    rows: Rows = []
    for context in (LONG_CONTEXT, 2 * LONG_CONTEXT):
        estimate = replay(_design(context), _workload(1, kept=LONG_POSITION))
        use = bus_use(_design(context), estimate.bytes_needed, estimate.cycles) or 0
        rows.append(
            {
                "position": LONG_POSITION,
                "context": context,
                "predicted_cycles": estimate.cycles,
                "bus_use": use,
            }
        )
    return rows


def samplers() -> Rows:
    """The cycles of each token after the first."""
    first, whole = (_workload(PROMPT_IDS, tokens) for tokens in (1, _CHAT.tokens))
    cycles = {
        name: (replay(_design(), whole, settings).cycles - replay(_design(), first, settings).cycles)
        / (_CHAT.tokens - 1)
        for name, settings in (("greedy", Settings()), ("every sampler", EVERY_SAMPLER))
    }
    return [
        {
            "choice": name,
            "predicted_cycles_per_token": round(taken),
            "ratio": round(taken / cycles["greedy"], 4),
        }
        for name, taken in cycles.items()
    ]


def _workload(given: int, tokens: int = 1, kept: int = 0) -> Workload:
    return Workload([], [1] * (given + tokens - 1), given, kept)


@cache
def _design(context: int | None = None) -> Design:
    subject = Subject.to_measure(CHAT_MODEL, download=False, **_CHAT.choices | {"context": context})
    return subject.design(_CHAT.lanes, outlined=True)
