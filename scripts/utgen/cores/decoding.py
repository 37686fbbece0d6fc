"""Running inputs through a model: in floating point, in integers, or through the RTL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from utgen.choices import TargetChoices
from utgen.cores.drafts import Drafts
from utgen.cores.subject import Subject
from utgen.cores.trial import trial_core
from utgen.notebook import Shown
from utgen.quality.overflow import finite_numbers
from utgen_golden.model.options import MAX_LENGTH, MAX_STEPS
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_golden.reference.model import Model
from utgen_golden.support.errors import CheckFailed, InputError, flag, prefixed
from utgen_golden.support.progress import track
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import require_buildable
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_hdl.perf.estimate import Workload
from utgen_tb.core import Checked, check_core
from utgen_tb.core.effort import is_long_run
from utgen_tb.dram.litedram import Dram
from utgen_tb.dram.model import Conditions
from utgen_tb.player import play
from utgen_tb.tools.simulator import SIMULATORS

Backend = Literal["float", "integer", "verilator", "icarus"]
Finish = Literal["end", "limit", "context"]

_DEFAULTS, _IDEAL = Settings(), Conditions()
_ELEMENTS_SHOWN = 4
_CURE = "`utgen verify` names the first tensor that differs."


class _Rtl(NamedTuple):
    files: Mapping[str, bytes | Path]
    top: str = DEFAULT_NAME
    builtin: bool = True


@dataclass(frozen=True)
class Decoded(Shown):
    """`tokens` has the end symbol and `text` does not. Only a simulator or a device counts `cycles`.

    `finish` is what ended the reply: an end symbol, the limit on its tokens, or a full context. With any
    `saturations`, which counts the integers that were clipped enough to do harm, the reply may be wrong.
    `drafts` is there for a core that makes them.
    """

    input: str
    text: str
    tokens: list[int]
    steps: list[int]
    probabilities: list[float]
    encoder_steps: list[int]
    cycles: int | None = None
    input_ids: list[int] = field(default_factory=list)
    finish: Finish = "end"
    saturations: int = 0
    drafts: Drafts | None = None


@dataclass(frozen=True)
class Transcribed(Decoded):
    """Of speech. `tokens` follow those that name the `language` and the task."""

    language: str | None = None


@dataclass(frozen=True)
class Pooled(Decoded):
    """Of an encoder with no decoder. `vector` is its embedding, or the probability of each label."""

    vector: list[float] = field(default_factory=list)


def token_limit(max_tokens: int | None) -> int:
    """The setting for a user's `max_tokens`, which is 0 where no reply could be so long."""
    if max_tokens is not None and not (isinstance(max_tokens, Integral) and max_tokens >= 1):
        raise InputError(f"--max-tokens is {max_tokens!r}; give a whole number from 1")
    return int(max_tokens) if max_tokens and max_tokens < MAX_LENGTH else 0


def at_threshold(
    subject: Subject, settings: Settings, threshold: float | None, *, by_register: bool
) -> tuple[Subject, Settings]:
    """With another halting threshold. In its register, that leaves the core as it is."""
    if threshold is None:
        return subject, settings
    with prefixed("--threshold"):
        changed = subject.model.with_settings(threshold=threshold)
    if by_register:
        return subject, replace(settings, threshold=Settings().halting_threshold(changed.options))
    return Subject(changed, **subject.choices), settings


def run_inputs(subject: Subject, inputs: list[list[int]], on: Backend, settings: Settings) -> list[Decoded]:
    """All at once, which is quicker than one after another through `utgen.runtime`."""
    subject.model.require_computed_settings()
    require_backend(on)
    if on in SIMULATORS:
        return _simulate(subject, inputs, on, settings)
    if on == "integer":
        replies = subject.integer.decode(inputs, settings)
    else:
        with finite_numbers():
            described = track(inputs, "Decoding in floating point")
            replies = [[*subject.model.stream(given, settings)][-1] for given in described]
    return [decoded(subject, given, reply, settings) for given, reply in zip(inputs, replies, strict=True)]


def default_backend(choices: TargetChoices, device: str | None) -> Backend:
    """A core that is named is there to be run."""
    return "verilator" if choices["core"] and device is None else "integer"


def require_backend(on: str) -> None:
    if on not in get_args(Backend):
        raise InputError(f"Cannot decode on {on!r}. Choose float, integer, verilator or icarus.")


def require_honoured(subject: Subject, design: Design, settings: Settings) -> None:
    """Refuse what the core has no register for."""
    subject.model.require_computed_settings()
    if not design.executable.has_conversations:
        for name in settings.shaping(design.model.options):
            raise InputError(
                f"the core is an earlier release's, and has no {flag(name)}; leave that out, or generate "
                "a new core"
            )
    design.model.selection(settings)
    if not design.config.penalty and "repetition_penalty" in settings.shaping(design.model.options):
        raise InputError(
            f"the core has a repetition penalty for up to {design.config.marks:,} ids; leave out "
            "--repetition-penalty, or generate a core from this model"
        )


def simulated_core(subject: Subject) -> tuple[Design, _Rtl]:
    if subject.is_small and not (subject.core or subject.target):
        design, files = trial_core(subject)
        return design, _Rtl(files)
    return (design := subject.design()), _rtl_of(subject, design)


def _simulate(subject: Subject, inputs: list[list[int]], on: Backend, settings: Settings) -> list[Decoded]:
    if on == "icarus":
        return from_rtl(
            subject, inputs, run_replies(subject, subject.design(), inputs, on, settings), settings
        )
    design, rtl = simulated_core(subject)
    require_honoured(subject, design, settings)
    try:
        played = play(rtl.files, rtl.top, design, inputs, settings, builtin=rtl.builtin)
    except CheckFailed as failure:
        raise CheckFailed(f"{failure}\n{_CURE}") from None
    return [
        replace(
            decoded(subject, given, reply, settings),
            cycles=cycles,
            drafts=Drafts.counted(len(reply.tokens), *counts) if counts else None,
        )
        for given, (reply, cycles, counts) in zip(inputs, played, strict=True)
    ]


def run_replies(
    subject: Subject,
    design: Design,
    inputs: list[list[int]],
    simulator: str,
    settings: Settings,
    memory: Conditions | Dram = _IDEAL,
    *,
    queued: bool = False,
) -> Checked:
    """Only send each input and check its reply."""
    checked = run_core(
        subject,
        design,
        inputs,
        simulator,
        scenarios=["queued" if queued else "replies"],
        trace=False,
        settings=settings,
        memory=memory,
    )
    if failures := checked.simulation.failures:
        raise CheckFailed("\n".join([*failures, _CURE]))
    return checked


def run_core(
    subject: Subject,
    design: Design,
    inputs: list[list[int]],
    simulator: str,
    *,
    scenarios: Sequence[str],
    trace: bool,
    settings: Settings = _DEFAULTS,
    seed: int = 0,
    waves: Path | None = None,
    memory: Conditions | Dram = _IDEAL,
) -> Checked:
    require_honoured(subject, design, settings)
    rtl = _rtl_of(subject, design)
    return check_core(
        rtl.files,
        rtl.top,
        design,
        inputs,
        builtin=rtl.builtin,
        simulator=simulator,
        optimization=2 if is_long_run(design, len(inputs)) else 0,
        scenarios=scenarios,
        trace=trace,
        settings=settings,
        seed=seed,
        waves=waves,
        memory=memory,
    )


def _rtl_of(subject: Subject, design: Design) -> _Rtl:
    """What lies in the subject's folder if that is `design`'s core, and otherwise new Verilog."""
    if target := subject.target:  # Any weights that are built in are another model's.
        return _Rtl(target.rtl(), target.manifest.top, builtin=False)
    if (core := subject.core) and design is subject.built_design:
        return _Rtl(core.bench_files(), core.manifest.top, core.manifest.weights == "builtin")
    require_buildable(design)
    return _Rtl(rtl_files(design))


def from_rtl(
    subject: Subject, inputs: list[list[int]], checked: Checked, settings: Settings = _DEFAULTS
) -> list[Decoded]:
    return [
        replace(decoded(subject, given, reply, settings), cycles=cycles)
        for given, reply, cycles in zip(inputs, checked.replies, checked.cycles, strict=False)
    ]


def decoded(subject: Subject, given: list[int], reply: Reply, settings: Settings) -> Decoded:
    model = subject.model
    # A stored core may not know the end of a chat's turn, and goes on past it.
    ends = (count for count, token in enumerate(reply.tokens, 1) if token in model.options.decoder.ends)
    kept = slice(model.options.preamble_length, next(ends, None))
    result = Decoded(
        input=model.source_symbols.spell(given),
        text=model.spell(reply.tokens[kept]),
        tokens=reply.tokens[kept],
        steps=reply.steps[kept],
        probabilities=reply.probabilities[kept],
        encoder_steps=reply.encoder_steps,
        input_ids=given,
        finish=_finish(model, given, reply.tokens[: kept.stop], settings),
        saturations=reply.saturations,
    )
    if speech := model.options.speech:
        language = next((code for code, id_ in speech.languages.items() if id_ == reply.tokens[0]), None)
        return Transcribed(**vars(replace(result, input_ids=[])), language=language)
    if model.options.pooling:
        text = opening_of(reply.vector) if model.options.embeds else result.text
        return Pooled(**vars(replace(result, text=text, finish="end")), vector=reply.vector)
    return result


def opening_of(vector: Sequence[float]) -> str:
    return " ".join(f"{element:.4f}" for element in vector[:_ELEMENTS_SHOWN]) + " ..." * (
        len(vector) > _ELEMENTS_SHOWN
    )


def workload_of(model: Model, result: Decoded, kept: int = 0) -> Workload:
    """A prompt's positions are taken to be as deep as the reply's deepest."""
    source = result.input_ids if model.encoder else []
    given = model.decoder_input([] if model.encoder else result.input_ids)
    depths = [*[max(result.steps)] * (len(given) - kept - 1), *result.steps]
    encoder_steps = result.encoder_steps or [MAX_STEPS] * len(source)
    return Workload(encoder_steps, depths, len(given) - kept, kept, [*given, *result.tokens], source)


def _finish(model: Model, given: list[int], tokens: list[int], settings: Settings) -> Finish:
    if tokens[-1] in model.options.decoder.ends:
        return "end"
    is_full = (
        len(model.decoder_input([] if model.encoder else given)) + len(tokens) > model.decoder.max_length
    )
    return "context" if is_full and len(tokens) != settings.token_limit else "limit"
