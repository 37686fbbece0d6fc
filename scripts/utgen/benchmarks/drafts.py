"""What drafts gain. Whole workloads are replayed, and the start of one reply holds the replay to the RTL."""

import tomllib
from dataclasses import dataclass, field, replace
from importlib.resources import files

from utgen.benchmarks.studies import Rows
from utgen.benchmarks.workloads import CHAT_MODEL
from utgen.choices import DesignChoices, Draft
from utgen.cores.decoding import run_inputs
from utgen.cores.drafts import Drafts
from utgen.cores.inputs import parse_inputs
from utgen.cores.subject import ModelLike, Subject
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.numbers import CERTAIN
from utgen_hdl.compiler.design import Design
from utgen_hdl.perf.estimate import Estimate, Workload, estimate, replay

THRESHOLDS = (1, 0.4, 0.2)
_PROMPTS = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))
_NOISE = Settings.sampling(256, seed=1)  # So hot that every id is as likely as any other.


@dataclass(frozen=True)
class DraftBenchmark:
    """The RTL runs the shortest prompt for `simulated_tokens`."""

    model: ModelLike
    prompts: list[str]
    settings: Settings
    simulated_tokens: int
    choices: DesignChoices = field(default_factory=DesignChoices)

    def open(self, draft: Draft) -> tuple[Subject, list[list[int]]]:
        subject = Subject.to_measure(self.model, **self.choices, slots=4, draft=draft)  # type: ignore[misc]
        is_chat = self.model == CHAT_MODEL
        subject = subject.for_chat() if is_chat else subject
        return subject, parse_inputs(subject.model, self.prompts, chat=is_chat)


_prose = DraftBenchmark("prose", _PROMPTS["prose"], Settings(32), 32, {"lanes": 64, "bus_bits": 64})
_open = DraftBenchmark(CHAT_MODEL, _PROMPTS["open"], Settings(64), 8)
DRAFT_BENCHMARKS = {
    "prose": _prose,
    "chat-open": _open,
    "chat-grounded": replace(_open, prompts=_PROMPTS["grounded"]),
    "prose-wrong": replace(_prose, settings=replace(_NOISE, token_limit=32), simulated_tokens=8),
    "chat-wrong": replace(_open, prompts=_open.prompts[:1], settings=replace(_NOISE, token_limit=64)),
}


def gain(benchmark: DraftBenchmark, *, simulate: bool) -> Rows:
    """In each pair of rows, `ratio` is the first's cycles over its own."""
    (subject, inputs), (plain, _) = benchmark.open("auto"), benchmark.open("off")
    design, settings = subject.design(), benchmark.settings
    replies = design.model.decode(inputs, settings)
    pairs = [
        {
            "after the first token, without drafts": _after_first(
                plain.design(outlined=True), replies, settings
            ),
            "with drafts": _after_first(design, replies, settings),
        }
    ]
    if simulate:
        ids, brief = min(inputs, key=len), replace(settings, token_limit=benchmark.simulated_tokens)
        [result], [reply] = run_inputs(subject, [ids], "verilator", brief), design.model.decode([ids], brief)
        replayed = estimate(design, reply, brief)
        assert result.cycles and result.drafts
        pairs.append(
            {
                f"{len(reply.tokens)} tokens, simulated": (result.cycles, result.drafts),
                "replayed": (replayed.cycles, Drafts.replayed(len(reply.tokens), replayed)),
            }
        )
    return [
        {
            "run": run,
            "cycles": cycles,
            "ratio": round(next(iter(pair.values()))[0] / cycles, 4),
            "tokens_per_pass": drafts.tokens_per_pass,
            "guesses": drafts.guesses,
            "kept": drafts.guesses_kept,
        }
        for pair in pairs
        for run, (cycles, drafts) in pair.items()
    ]


def with_halting(against: ModelLike | None) -> Rows:
    """The workload "prose" at each threshold, and on a model to hold it `against`."""
    thresholds = {f"threshold {each:g}": Settings(32, threshold=int(each * CERTAIN)) for each in THRESHOLDS}
    rows = _costs(_prose, thresholds)
    return rows + _costs(replace(_prose, model=against), {"the other": _prose.settings}) if against else rows


def _costs(benchmark: DraftBenchmark, runs: dict[str, Settings]) -> Rows:
    (subject, inputs), (plain, _) = benchmark.open("auto"), benchmark.open("off")
    designs = {"cycles_per_token": plain.design(outlined=True), "with_drafts": subject.design()}
    rows: Rows = []
    for name, settings in runs.items():
        replies = subject.integer.decode(inputs, settings)
        steps = [count for reply in replies for count in reply.steps]
        cycles = {
            key: round(_after_first(design, replies, settings)[0] / (len(steps) - len(replies)))
            for key, design in designs.items()
        }
        rows.append({"model": name, "mean_steps": round(sum(steps) / len(steps), 2), **cycles})
    return rows


def _after_first(design: Design, replies: list[Reply], settings: Settings) -> tuple[int, Drafts]:
    workloads = list(map(Workload.of, replies))
    whole = Estimate.total(replay(design, workload, settings) for workload in workloads)
    firsts = (
        replace(workload, decoder_steps=workload.decoder_steps[: workload.given]) for workload in workloads
    )
    first = sum(replay(design, workload, settings).cycles for workload in firsts)
    return whole.cycles - first, Drafts.replayed(sum(workload.tokens for workload in workloads), whole)
