"""`utgen.soc`: replies from a whole LiteX SoC, in simulation or on an ECPIX-5."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Unpack

from utgen.choices import LaneChoices, takes_choices
from utgen.commands.decode import decode
from utgen.commands.generate import generate
from utgen.cores.decoding import Decoded, token_limit
from utgen.cores.subject import Inputs, ModelLike, Subject
from utgen.store.folder import Core, read_core
from utgen.system import plan
from utgen.system.link import Beat, Link, Port, serial_port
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
    **choices: Unpack[LaneChoices],
) -> list[Decoded]:
    """Decode greedily on an SoC in which a VexRiscv runs the driver, and the weights lie in DRAM.

    The SoC is built and simulated, with the image already in its DRAM. With `port`, the device of an
    ECPIX-5's serial port, `model` is the core that `board` wrote. `CheckFailed` is raised unless the replies
    equal the integer model's. The other arguments are `decode`'s.
    """
    limit = token_limit(max_tokens)
    if port is None:
        plan.require_tools()
    subject = Subject(model, **(plan.core_choices(choices) if port is None else choices))
    subject.parse(inputs, ids, chat)  # Refuses before any long work.
    with ExitStack() as stack:
        if port is None:
            from utgen.system.simulation import simulated_soc

            folder = stack.enter_context(toolchain.scratch({}))
            lanes = plan.outline(subject).geometry.lanes
            core = read_core(generate(model, folder / "core", **plan.core_choices(choices, lanes)))
            line: AbstractContextManager[Port] = simulated_soc(core, with_image=True)
        else:
            core = _boards_core(subject)
            line = serial_port(port)
        expected = decode(core.folder, inputs, ids=ids, chat=chat, max_tokens=max_tokens)
        link = Link(stack.enter_context(line), core)
        link.load(is_in_place=port is None)
        # The core need not stop where a chat's turn ends, so there it is told the reply's length.
        return [
            _checked(reply, *link.decode(reply.input_ids, len(reply.tokens) if chat else limit))
            for reply in expected
        ]


def _boards_core(subject: Subject) -> Core:
    if not (subject.core and subject.port and subject.design(outlined=True) is subject.built_design):
        raise InputError(
            "With --port, give the `core` folder that `utgen board` wrote beside the ECPIX-5's bitstream, "
            "and no choice that changes it."
        )
    return subject.core


def _checked(expected: Decoded, beats: list[Beat], cycles: int) -> Decoded:
    probabilities = (round(probability * 65535) for probability in expected.probabilities)
    if beats != (wanted := list(zip(expected.tokens, probabilities, expected.steps, strict=True))):
        raise CheckFailed(
            f"For {expected.input!r}, the SoC's tokens, probabilities and steps are {beats}, and the integer "
            f"model's are {wanted}."
        )
    return replace(expected, cycles=cycles)
