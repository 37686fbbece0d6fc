"""Running inputs through a model: in floating point, in integers, or through the RTL."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from utgen.cores.subject import Inputs, ModelLike, Subject
from utgen_golden.model.reply import Reply
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.export.files import DEFAULT_NAME, rtl_files
from utgen_support.errors import CheckFailed, InputError
from utgen_support.progress import track
from utgen_tb.core import Checked, check_core
from utgen_tb.core.effort import is_long_run

Backend = Literal["float", "integer", "verilator", "icarus"]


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


@dataclass(frozen=True)
class Encoded:
    """`values` has a row for each position, and is sent row by row. A 1 in it stands for `scale`."""

    input: str
    values: np.typing.NDArray[np.int16]
    scale: float


def decode(
    model: ModelLike,
    inputs: Inputs,
    *,
    on: Backend = "integer",
    ids: bool = False,
    lanes: int | None = None,
    temperature: float = 0,
    seed: int = 0,
) -> list[Decoded]:
    """Decode each input, which is text, or with `ids` numbers in text, or a list of ids.

    Decoding is greedy unless there is a `temperature`. On a simulator the replies come out of the RTL, and
    `CheckFailed` is raised unless they equal the integer model's.
    """
    subject, settings = Subject(model), Settings.sampling(temperature, seed)
    parsed = subject.parse(inputs, ids)
    if on == "float":
        if temperature:
            raise InputError("The float model only decodes greedily. Sample on the integer model or the RTL.")
        replies = [subject.model.decode(given) for given in track(parsed, "Decoding in floating point")]
    elif on == "integer":
        replies = subject.integer.decode(parsed, settings)
    elif on in ("verilator", "icarus"):
        return from_rtl(subject, parsed, run_replies(subject, subject.design(lanes), parsed, on, settings))
    else:
        raise InputError(f"Cannot decode on {on!r}. Choose float, integer, verilator or icarus.")
    return [_decoded(subject, given, reply) for given, reply in zip(parsed, replies, strict=True)]


def encode(model: ModelLike, inputs: Inputs, *, ids: bool = False) -> list[Encoded]:
    """The encoder's output for each input: the request that a core with `encoder="host"` takes."""
    subject = Subject(model)
    if subject.model.encoder is None:
        raise InputError("The model has no encoder. Its core takes the start symbol and the prompt as ids.")
    spell = subject.model.source_symbols.spell
    return [
        Encoded(spell(source), subject.integer.encode(source), subject.integer.memory_unit)
        for source in subject.parse(inputs, ids)
    ]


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
    subject: Subject, design: Design, inputs: list[list[int]], simulator: str, **options: Any
) -> Checked:
    """Bench the Verilog in the subject's folder if that is `design`'s core, and otherwise new Verilog."""
    options |= {"simulator": simulator, "optimization": 2 if is_long_run(design, len(inputs)) else 0}
    if subject.core and design is subject.built_design:
        manifest = subject.core.manifest
        options |= {"builtin": manifest.weights == "builtin", "tensors": manifest.tensors}
        return check_core(subject.core.rtl(), manifest.top, design, inputs, **options)
    return check_core(rtl_files(design), DEFAULT_NAME, design, inputs, **options)


def from_rtl(subject: Subject, inputs: list[list[int]], checked: Checked) -> list[Decoded]:
    return [
        replace(_decoded(subject, given, reply), cycles=cycles)
        for given, reply, cycles in zip(inputs, checked.replies, checked.cycles, strict=False)
    ]


def _decoded(subject: Subject, given: list[int], reply: Reply) -> Decoded:
    text = subject.model.source_symbols.spell(given), subject.model.spell(reply.tokens)
    return Decoded(*text, reply.tokens, reply.steps, reply.probabilities, reply.encoder_steps)
