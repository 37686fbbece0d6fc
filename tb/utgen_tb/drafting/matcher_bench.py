"""The search of a context, against `longest_match`."""

import random
from typing import Any

import cocotb

from utgen_hdl.isa.drafting import LONGEST_MATCH, longest_match
from utgen_hdl.isa.timing import guessing_cycles
from utgen_tb.units.registry import MATCHED_IDS, start


@cocotb.test()
async def matcher_finds_the_latest_of_the_longest(dut: Any) -> None:
    unit, _ = await start(dut, "matcher", searching=0)
    lengths = set()
    for length in [*range(MATCHED_IDS + 1)] * 4:
        context = random.choices(random.sample(range(MATCHED_IDS), random.randint(2, 4)), k=length)
        *_, outputs = await unit.play([{"length": length}] * 3)
        for _ in range(guessing_cycles(length) + 1):
            assert not outputs.done, "It was done too soon"
            read = {"id": context[outputs.index]} if outputs.index < length else {}
            outputs = await unit.cycle(searching=1, **read)
        match = longest_match(context)
        assert (outputs.done, outputs.found) == (1, (1 << match.length) - 1), context
        assert not match.length or outputs.follower == match.follower, context
        lengths.add(match.length)
    assert lengths == set(range(LONGEST_MATCH + 1))
