"""`utgen.soc`: replies from a whole LiteX SoC, in simulation or on an ECPIX-5."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from utgen.choices import LaneChoices, SocChoices, takes_choices
from utgen.commands.decode import decode
from utgen.commands.generate import generate
from utgen.cores.decoding import token_limit
from utgen.cores.inputs import Inputs, parse_inputs, require_text
from utgen.cores.results import Decoded
from utgen.cores.subject import ModelLike, Subject
from utgen.store.folder import Core, read_core
from utgen.system import plan
from utgen.system.link import Beat, Link, Port, serial_port
from utgen_golden.integer.model import PORT_CERTAIN
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_tb.tools import toolchain


@takes_choices()
def soc(
    model: ModelLike,
    inputs: Inputs,
    *,
    ids: bool = False,
    chat: bool = False,
    max_tokens: int | None = None,
    port: str | None = None,
    **choices: Unpack[SocChoices],
) -> list[Decoded]:
    """Decode greedily on an SoC in which a VexRiscv runs the driver, and the weights lie in DRAM.

    The SoC is built and simulated, with the image already in its DRAM. With `port`, the device of an
    ECPIX-5's serial port, `model` is the core that `board` wrote, or any that fits it if that is `core`.
    `CheckFailed` is raised unless the replies equal the integer model's. The other arguments are `decode`'s.
    """
    limit = token_limit(max_tokens)
    if port is None:
        plan.require_tools()
    target = choices.pop("core")
    others: LaneChoices = choices
    subject = Subject(model, core=target, **(others if port or target else plan.core_choices(others)))
    require_text(subject.model, "soc")
    parse_inputs(subject.model, inputs, ids, chat)  # Refuses before any long work.
    reference = partial(decode, inputs=inputs, on="integer", ids=ids, chat=chat, max_tokens=max_tokens)
    with ExitStack() as stack:
        if subject.target:
            core, design = plan.require_suitable(subject.target), subject.design()
            expected = reference(model, core=target, **others)
        else:
            folder = stack.enter_context(toolchain.scratch({}))
            core = _boards_core(subject) if port else _new_core(model, subject, folder, others)
            design = core.design()
            expected = reference(core.folder)
        assert design.window is not None
        plan.require_room(design.window.bytes)
        image = core.image_for(design)
        if port is None:
            from utgen.system.simulation import simulated_soc

            room = plan.MAILBOX_BYTES + design.window.bytes
            line: AbstractContextManager[Port] = simulated_soc(core, {plan.MAILBOX_BYTES: bytes(image)}, room)
        else:
            line = serial_port(port)
        link = Link(stack.enter_context(line), core)
        link.load(image, lies_at=None if port else plan.MAILBOX_BYTES)
        # The core need not stop where a chat's turn ends, so there it is told the reply's length.
        return [
            _checked(reply, *link.decode(reply.input_ids, len(reply.tokens) if chat else limit))
            for reply in expected
        ]


def _new_core(model: ModelLike, subject: Subject, folder: Path, choices: LaneChoices) -> Core:
    lanes = plan.outline(subject).geometry.lanes
    return read_core(generate(model, folder / "core", **plan.core_choices(choices, lanes)))


def _boards_core(subject: Subject) -> Core:
    if not (subject.core and subject.port and subject.is_as_built):
        raise InputError(
            "With --port, give the `core` folder that `utgen board` wrote beside the ECPIX-5's bitstream, "
            "and no choice that changes it."
        )
    return subject.core


def _checked(expected: Decoded, beats: list[Beat], cycles: int) -> Decoded:
    probabilities = (round(probability * PORT_CERTAIN) for probability in expected.probabilities)
    if beats != (wanted := list(zip(expected.tokens, probabilities, expected.steps, strict=True))):
        raise CheckFailed(
            f"For {expected.input!r}, the SoC's tokens, probabilities and steps are {beats}, and the integer "
            f"model's are {wanted}."
        )
    return replace(expected, cycles=cycles)
