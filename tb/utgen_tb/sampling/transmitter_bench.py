"""Replies that end in each of the three ways, and the error beat, against a receiver that stalls."""

import random
from typing import Any

import cocotb

from utgen_tb.units.ports import Ports
from utgen_tb.units.registry import start

_QUIET = {"start": 0, "claim": 0, "refused": 0, "reply_ready": 0}


async def _deliver(unit: Ports, beat: dict[str, int], *, pending: bool) -> None:
    """The next token's claim must wait for as long as this one does."""
    stalls = random.choice([0, 1, 6])
    trace = await unit.play(
        [{"claim": pending, "reply_ready": cycle == stalls} for cycle in range(stalls + 1)], 1
    )
    for outputs in trace[:-1]:
        assert (outputs.reply_valid, outputs.reply_payload) == (1, beat)
        assert (outputs.pending, outputs.claimed) == (pending, 0)
    assert [outputs.replied for outputs in trace] == [0] * stalls + [beat["last"], 0]
    assert (trace[-1].reply_valid, trace[-1].pending) == (0, 0)


@cocotb.test()
async def transmitter_holds_each_token_and_marks_the_last(dut: Any) -> None:
    unit, design = await start(dut, "transmitter", **_QUIET)
    longest, ends = design.model.options.decoder.max_length, design.model.options.decoder.ends
    for limit in [*range(longest + 2), 0x8001]:
        for ends_at in (None, random.randint(1, longest)):
            unit.held["token_limit"] = limit
            await unit.cycle(start=1)
            for number in range(1, longest + 1):
                token = random.choice(ends or [0]) ^ (
                    0 if number == ends_at else 1 << random.randrange(design.id_bits)
                )
                last = number in (limit, longest) or token in ends
                steps, probability = random.randint(1, 255), random.getrandbits(16)
                assert (await unit.cycle(claim=1, steps=steps, final_position=number == longest)).claimed
                selected = {"token": token, "selected_valid": 1, "selected_payload": probability}
                trace = await unit.play([{"reply_ready": 1}, {"token": token}, selected])
                assert ([outputs.reply_valid for outputs in trace], trace[-1].last) == ([0, 0, 0], last)
                beat = {"token": token, "probability": probability, "steps": steps, "last": last}
                await _deliver(unit, beat, pending=True)
                if last:
                    break
        await unit.cycle(refused=1)
        await _deliver(unit, {"token": 0, "probability": 0, "steps": 0, "last": 1}, pending=False)
