"""Who gets the free slots, and when they are free again."""

import random
from typing import Any

import cocotb

from utgen_hdl.isa.codes import Action
from utgen_hdl.rtl.control.dispatcher import Dispatcher
from utgen_tb.units.ports import Outputs, Ports
from utgen_tb.units.registry import SLOTS, start

_QUIET: dict[str, Any] = {
    "action": Action.NONE,
    "decoding": 1,
    "requested": 0,
    "claimed": 0,
    "last": 0,
    "spent": 0,
}
_QUIET |= {"paused": 0, "kept": [0] * SLOTS}
_SYMBOLS = [5, 6, 7]


async def _do(unit: Ports, action: Action, **given: int) -> Outputs:
    await unit.cycle(action=action, **given)
    return await unit.wait(Dispatcher.latency)


async def _admit(unit: Ports) -> dict[int, tuple[int, int]]:
    """By slot, the request and the position that it is given."""
    trace = await unit.play([{"action": Action.ADMIT}] * (Dispatcher.latency * SLOTS + 1), 1)
    assert not trace[-1].vacant
    filled = [outputs.admitting.bit_length() - 1 for outputs in trace if outputs.admitting]
    positions = {slot: trace[-1].positions[slot]["position"] for slot in filled}
    owners, tokens = trace[-1].owners, trace[-1].tokens
    assert all(tokens[slot] == _SYMBOLS[owners[slot]] for slot in positions)
    return {slot: (owners[slot], position) for slot, position in positions.items()}


@cocotb.test()
async def dispatcher_takes_requests_in_turn_and_positions_in_order(dut: Any) -> None:
    unit, _ = await start(dut, "dispatcher", **_QUIET, lengths=[3, 1, 1], symbols=_SYMBOLS)
    assert (await _do(unit, Action.START)).open == 0
    assert (await _do(unit, Action.START, requested=0b011)).open == 0b001
    assert (await _do(unit, Action.START, requested=0b010)).open == 0b011
    assert await _admit(unit) == {0: (0, 0), 1: (1, 0), 2: (0, 1)}

    assert (await _do(unit, Action.RELEASE, spent=0b001)).occupied == 0b110
    assert await _admit(unit) == {0: (0, 2)}
    assert (await _do(unit, Action.RELEASE, spent=0b100)).occupied == 0b011
    assert await _admit(unit) == {}, "No symbol is known until a token has been chosen."

    await unit.cycle(claimed=0b010)
    await _do(unit, Action.RELEASE)
    assert await _admit(unit) == {2: (1, 1)}

    await unit.cycle(claimed=0b010)
    after = await _do(unit, Action.RELEASE, last=0b010)
    assert (after.open, after.occupied) == (0b001, 0b001), "A reply that is over takes its tails with it."


@cocotb.test()
async def one_slot_takes_each_position_at_once(dut: Any) -> None:
    unit, design = await start(dut, "lone_dispatcher", **_QUIET, idle=0)
    config = design.config

    async def act(action: Action, position: int, *, admits: bool, requested: int = 0) -> None:
        unit.held["symbols"] = [random.randrange(config.vocabulary)]
        acting, moved, settled = await unit.play([{"action": action, "requested": requested}], 2)
        word, column = divmod(position, config.geometry.columns)
        assert moved.positions == [
            {"position": position, "word": word, "column": column, "prefix": position + 1}
        ]
        assert (acting.starting, acting.admitting, moved.tokens) == (requested, admits, unit.held["symbols"])
        assert settled.more_positions == (position + 1 < unit.held["lengths"][0])

    for length in (config.request_length, 1, random.randint(1, config.request_length)):
        unit.held["lengths"] = [length]
        await unit.play([{"idle": 1}], 2)
        await act(Action.START, 0, admits=config.encoder is None, requested=1)
        if config.encoder is not None:
            for position in range(2 * length):
                await act(Action.NEXT_POSITION, (position + 1) % length, admits=False)
        for position in range(1, config.decoder.max_length):
            await act(Action.NEXT_TOKEN, position, admits=True)
            await act(Action.NEXT_STEP, position, admits=False)
