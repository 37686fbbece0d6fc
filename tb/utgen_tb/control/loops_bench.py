"""The counters and their conditions through whole requests, at every length and step limit."""

import random
from typing import Any

import cocotb

from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Action
from utgen_hdl.rtl.program.rom import ProgramRom
from utgen_tb.units.ports import Ports
from utgen_tb.units.registry import start


async def _request(unit: Ports, design: Design, length: int, step_limit: int) -> None:
    options, columns = design.model.options, design.geometry.columns
    layers = ProgramRom(design.executable.instructions).layers
    unit.held |= {"length": length, "step_limit": step_limit, "last_layer": 0}

    def limit(decoding: bool) -> int:
        most = options.of("decoder" if decoding else "encoder").max_steps
        return Settings(step_limit=step_limit).steps_allowed(most)

    async def act(action: Action, decoding: bool, position: int, step: int, layer: int = 0) -> None:
        """The place that it must lead to. The next control instruction can test the conditions so soon."""
        word, column = divmod(position, columns)
        given = {"position": position, "word": word, "column": column, "prefix": position + 1}
        admitting = action is Action.NEXT_TOKEN or (action is Action.START and decoding)
        await unit.cycle(action=action, admitting=admitting)
        unit.held["position"] = given
        changed, *_, tested = await unit.play([], design.timing.overheads.control)
        assert changed.place == tested.place == given | {"decoding": decoding, "step": step, "layer": layer}
        conditions = position + 1 < length, step < limit(decoding), step + 1 < limit(decoding)
        assert (tested.more_positions, tested.steps_left, tested.more_steps) == conditions
        assert tested.more_layers == (layer < unit.held["last_layer"])

    async def go_through_layers(decoding: bool, position: int, step: int) -> None:
        unit.held["last_layer"] = last = random.randrange(layers)
        for layer in [*range(1, last + 1), 0] if last else []:
            await act(Action.NEXT_LAYER, decoding, position, step, layer)

    await act(Action.START, options.encoder is None, 0, 0)
    if options.encoder is not None:
        for step in range(limit(False)):
            for position in range(length):
                await act(Action.NEXT_POSITION, False, (position + 1) % length, step)
            await go_through_layers(False, 0, step)
            await act(Action.NEXT_STEP, False, 0, step + 1)
        await act(Action.DECODE, True, 0, 0)
    for position in range(options.decoder.max_length):
        if position:
            await act(Action.NEXT_TOKEN, True, position, 0)
        for step in range(1, random.randint(1, limit(True)) + 1):
            await go_through_layers(True, position, step - 1)
            await act(Action.NEXT_STEP, True, position, step)
        await act(Action.CLAIM, True, position, step)
        unit.held["active"] = 0
        await act(Action.NEXT_STEP, True, position, step)
        unit.held["active"] = 1


@cocotb.test()
async def loops_count_and_compare(dut: Any) -> None:
    unit, design = await start(dut, "loops", action=Action.NONE, admitting=0, active=1)
    lengths = [design.request_length, 1]
    for step_limit in [*range(design.max_steps + 1), 129]:
        length = lengths.pop() if lengths else random.randint(1, design.request_length)
        await _request(unit, design, length, step_limit)
