"""The design's program, cycle by cycle, under random conditions until every branch has gone both ways."""

import random
from typing import Any

import cocotb

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Action, Condition, Keys
from utgen_hdl.isa.instructions import Control, Work
from utgen_hdl.rtl.control.sequencer import Sequencer
from utgen_tb.units.ports import Ports
from utgen_tb.units.registry import start
from utgen_tb.units.stimulus import beats


async def _idle(unit: Ports, cycles: int) -> None:
    for outputs in await unit.play([], cycles):
        assert (outputs.beat_valid, outputs.action) == (0, Action.NONE)


async def _work(unit: Ports, design: Design, address: int, work: Work) -> None:
    (keys,) = unit.held["source_keys" if work.keys == Keys.SOURCE else "prefix_keys"]
    for *_, beat in beats(address, work, design, keys):
        outputs = await unit.cycle()
        assert (outputs.beat_valid, outputs.action, outputs.beat_payload) == (1, Action.NONE, beat)


async def _decide(unit: Ports, control: Control, holds: bool) -> None:
    others = random.getrandbits(max(Condition) + 1) & ~(1 << control.condition)
    outputs = await unit.cycle(conditions=[others | (holds == control.expected) << control.condition])
    assert (outputs.beat_valid, outputs.action, outputs.last_layer) == (0, control.action, control.last_layer)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def sequencer_follows_the_program(dut: Any) -> None:
    unit, design = await start(dut, "sequencer")
    instructions = design.executable.instructions
    ways = {
        (address, holds): 0
        for address, control in enumerate(instructions)
        if isinstance(control, Control)
        for holds in ([control.expected] if control.condition == Condition.ALWAYS else [False, True])
    }
    address = 0
    await _idle(unit, Sequencer.control_cycles - 1)
    while not all(ways.values()):
        instruction = instructions[address]
        await _idle(unit, instruction.delay)
        if isinstance(instruction, Work):
            await _work(unit, design, address, instruction)
            address += 1
            continue

        # The way less travelled, more often than not.
        choices = [holds for holds in (False, True) if (address, holds) in ways]
        holds = min(choices, key=lambda holds: ways[address, holds] + 2 * random.random())
        ways[address, holds] += 1
        await _decide(unit, instruction, holds)
        if holds and instruction.target is None:
            await _decide(unit, instruction, False)
        unit.held["source_keys"] = [random.randint(1, design.request_length)]
        unit.held["prefix_keys"] = [random.randint(1, design.max_length)]
        await _idle(unit, Sequencer.control_cycles - 1)
        address = instruction.target if holds and instruction.target is not None else address + 1
