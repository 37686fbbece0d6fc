"""Running inputs through a model: in floating point, in integers, or through the RTL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import NamedTuple, get_args

from utgen.choices import On, TargetChoices
from utgen.cores.drafts import Drafts
from utgen.cores.results import Decoded, decoded
from utgen.cores.subject import Subject
from utgen.cores.trial import trial_core
from utgen.quality.overflow import finite_numbers
from utgen_golden.model.options import MAX_LENGTH
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import CheckFailed, InputError, flag, prefixed
from utgen_golden.support.progress import track
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.pipeline import require_buildable
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_tb.core import Checked, check_core
from utgen_tb.core.effort import is_long_run
from utgen_tb.dram.litedram import Dram
from utgen_tb.dram.model import Conditions
from utgen_tb.player import play
from utgen_tb.tools.simulator import SIMULATORS

_DEFAULTS, _IDEAL = Settings(), Conditions()
_CURE = "`utgen verify` names the first tensor that differs."


class _Rtl(NamedTuple):
    files: Mapping[str, bytes | Path]
    top: str = DEFAULT_NAME
    builtin: bool = True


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


def run_inputs(subject: Subject, inputs: list[list[int]], on: On, settings: Settings) -> list[Decoded]:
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
    return [
        decoded(subject.model, given, reply, settings) for given, reply in zip(inputs, replies, strict=True)
    ]


def default_backend(choices: TargetChoices, device: str | None) -> On:
    """A core that is named is there to be run."""
    return "verilator" if choices["core"] and device is None else "integer"


def require_backend(on: str) -> None:
    if on not in get_args(On):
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


def _simulate(subject: Subject, inputs: list[list[int]], on: On, settings: Settings) -> list[Decoded]:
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
            decoded(subject.model, given, reply, settings),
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


@lru_cache(maxsize=1)
def _new_rtl(design: Design) -> _Rtl:
    """A conversation under Icarus asks again for each request."""
    require_buildable(design)
    return _Rtl(rtl_files(design))


def _rtl_of(subject: Subject, design: Design) -> _Rtl:
    """What lies in the subject's folder if that is `design`'s core, and otherwise new Verilog."""
    if target := subject.target:  # Any weights that are built in are another model's.
        return _Rtl(target.rtl(), target.manifest.top, builtin=False)
    if (core := subject.core) and design is subject.built_design:
        return _Rtl(core.bench_files(), core.manifest.top, core.manifest.weights == "builtin")
    return _new_rtl(design)


def from_rtl(
    subject: Subject, inputs: list[list[int]], checked: Checked, settings: Settings = _DEFAULTS
) -> list[Decoded]:
    return [
        replace(decoded(subject.model, given, reply, settings), cycles=cycles)
        for given, reply, cycles in zip(inputs, checked.replies, checked.cycles, strict=False)
    ]
