"""`utgen.selftest`: bring a board up a step at a time, and stop at the first that fails."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Unpack

from utgen.choices import TargetChoices, takes_choices
from utgen.cores.inputs import short_inputs
from utgen.cores.subject import ModelLike, Subject
from utgen.runtime.backend import Backend, Token
from utgen.runtime.devices.backend import CURE, DeviceBackend
from utgen.runtime.devices.memory_test import MemoryTest
from utgen.runtime.golden import IntegerBackend
from utgen.runtime.opening import open_board
from utgen_golden.model.settings import Settings
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_hdl.rtl.host import registers

# At a high temperature, every probability depends on every weight that the request reads.
_SETTINGS = replace(Settings.sampling(4, seed=1), token_limit=2)
_LONGEST_INPUT = 2


@dataclass(frozen=True)
class SelfTest:
    """The steps that `passed`, and the first that `failed` with its likely `cause`, if one did."""

    passed: list[str]
    failed: str | None = None
    cause: str | None = None


@takes_choices()
def selftest(model: ModelLike, *, device: str, **choices: Unpack[TargetChoices]) -> SelfTest:
    """`model` is the folder of the core that the board holds, or another model with that as `core`.

    It overwrites the core's window of memory.
    """
    subject = Subject(model, **choices)
    passed: list[str] = []
    with open_board(subject, device) as board:
        for name, step in _steps(subject, board).items():
            try:
                step()
            except (CheckFailed, InputError) as failure:
                return SelfTest(passed, name, str(failure).replace(CURE, "").strip())
            passed.append(name)
    return SelfTest(passed)


def _steps(subject: Subject, board: DeviceBackend) -> dict[str, Callable[[], None]]:
    design = board.driver.design
    steps: dict[str, Callable[[], None]] = {"registers": partial(_registers, board)}
    if design.window:
        memory = MemoryTest(board.device, board.driver, design.window)
        steps["memory, from the host"] = memory.from_the_host
        if design.config.has_conversations:  # An earlier release's core has no probe.
            steps |= {"memory, read by the core": memory.reads, "memory, written by the core": memory.writes}
    [ids] = short_inputs(subject.model, 1, _LONGEST_INPUT)
    return steps | {"image": partial(_image, board, ids), "known reply": partial(_known_reply, board, ids)}


def _registers(board: DeviceBackend) -> None:
    driver = board.driver
    board.probe()
    [seed] = (register for register in registers.SETTING_REGISTERS if register.name == "seed")
    for bit in range(32):
        driver.write(seed, 1 << bit)
        if (found := driver.read(seed)) != 1 << bit:
            raise CheckFailed(
                f"A register that was given {1 << bit:#010x} reads {found:#010x}. Check the bus's write data "
                "and strobes, and that the registers are not cached."
            )
    driver.abort()
    if driver.design.window:
        board.set_base()


def _image(board: DeviceBackend, ids: list[int]) -> None:
    """The core checks its image as it reads it."""
    board.bring_up()
    if board.driver.design.window:
        try:
            _reply(board, ids, Settings(token_limit=1))
        except CheckFailed as failure:
            raise CheckFailed(
                f"{failure} Check the memory's bursts, its timing and its data lines."
            ) from None


def _known_reply(board: DeviceBackend, ids: list[int]) -> None:
    backends = board, IntegerBackend(board.driver.design.model, rooms=0)
    found, wanted = ([token[:3] for token in _reply(backend, ids, _SETTINGS)] for backend in backends)
    if found != wanted:
        raise CheckFailed(
            f"The core gave {found}, and the integer model {wanted}, as ids, probabilities and steps. Check "
            "that the design meets timing, and that a read which follows a write's answer sees that write."
        )


def _reply(backend: Backend, ids: list[int], settings: Settings) -> list[Token]:
    backend.send(ids, settings)
    tokens: list[Token] = []
    while not (tokens and tokens[-1].last):
        if token := backend.receive():
            tokens.append(token)
    return tokens
