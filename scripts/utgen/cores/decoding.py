"""Running inputs through a model: in floating point, in integers, or through the RTL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from utgen.cores.subject import Subject
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_support.errors import CheckFailed, InputError
from utgen_support.limits import finite_numbers
from utgen_support.progress import track
from utgen_tb.core import Checked, check_core
from utgen_tb.core.effort import is_long_run

Backend = Literal["float", "integer", "verilator", "icarus"]

_DEFAULTS = Settings()


@dataclass(frozen=True)
class Decoded:
    """`tokens` has the end symbol and `text` does not. `cycles` is counted only on a simulator."""

    input: str
    text: str
    tokens: list[int]
    steps: list[int]
    probabilities: list[float]
    encoder_steps: list[int]
    cycles: int | None = None


def run_inputs(subject: Subject, inputs: list[list[int]], on: Backend, settings: Settings) -> list[Decoded]:
    if on == "float":
        if settings.inverse_temperature:
            raise InputError("The float model only decodes greedily. Sample on the integer model or the RTL.")
        with finite_numbers():
            replies = [subject.model.decode(given) for given in track(inputs, "Decoding in floating point")]
    elif on == "integer":
        replies = subject.integer.decode(inputs, settings)
    elif on in ("verilator", "icarus"):
        return from_rtl(subject, inputs, run_replies(subject, subject.design(), inputs, on, settings))
    else:
        raise InputError(f"Cannot decode on {on!r}. Choose float, integer, verilator or icarus.")
    return [_decoded(subject, given, reply) for given, reply in zip(inputs, replies, strict=True)]


def run_replies(
    subject: Subject, design: Design, inputs: list[list[int]], simulator: str, settings: Settings
) -> Checked:
    """Only send each input and check its reply, which is the quickest way through the RTL."""
    checked = run_core(
        subject, design, inputs, simulator, scenarios=["replies"], trace=False, settings=settings
    )
    if failures := checked.simulation.failures:
        raise CheckFailed("\n".join([*failures, "`utgen verify` names the first tensor that differs."]))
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
) -> Checked:
    """Bench the Verilog in the subject's folder if that is `design`'s core, and otherwise new Verilog."""
    check = partial(
        check_core,
        design=design,
        inputs=inputs,
        simulator=simulator,
        optimization=2 if is_long_run(design, len(inputs)) else 0,
        scenarios=scenarios,
        trace=trace,
        settings=settings,
        seed=seed,
        waves=waves,
    )
    if subject.core and design is subject.built_design:
        built = subject.core.manifest
        return check(subject.core.rtl(), built.top, builtin=built.weights == "builtin", tensors=built.tensors)
    return check(rtl_files(design), DEFAULT_NAME)


def from_rtl(subject: Subject, inputs: list[list[int]], checked: Checked) -> list[Decoded]:
    return [
        replace(_decoded(subject, given, reply), cycles=cycles)
        for given, reply, cycles in zip(inputs, checked.replies, checked.cycles, strict=False)
    ]


def _decoded(subject: Subject, given: list[int], reply: Reply) -> Decoded:
    text = subject.model.source_symbols.spell(given), subject.model.spell(reply.tokens)
    return Decoded(*text, reply.tokens, reply.steps, reply.probabilities, reply.encoder_steps)
