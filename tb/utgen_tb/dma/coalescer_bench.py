"""Stretches of addresses that follow each other, between jumps and repeats, with stalls on both sides."""

import random
from typing import Any

import cocotb

from utgen_tb.units.registry import COALESCED_WORDS, LONGEST_RUN, start


def _addresses() -> list[int]:
    """A jump of one bit, or to the start of the same block, is the hardest to tell from a step."""
    addresses = [random.randrange(COALESCED_WORDS)]
    for _ in range(40):
        last = addresses[-1]
        near_miss = (last + 1) ^ 1 << random.randrange(COALESCED_WORDS.bit_length() - 1)
        first = random.choice([last, last + 1, last - last % LONGEST_RUN, near_miss])
        addresses += [
            (first + offset) % COALESCED_WORDS for offset in range(random.choice([1, 2, LONGEST_RUN + 2]))
        ]
    return addresses


def _runs(addresses: list[int]) -> list[dict[str, int]]:
    runs: list[dict[str, int]] = []
    for address in addresses:
        if runs and address % LONGEST_RUN and address == runs[-1]["first"] + runs[-1]["more"] + 1:
            runs[-1]["more"] += 1
        else:
            runs.append({"first": address, "more": 0})
    return runs


@cocotb.test()
async def coalescer_gives_the_longest_runs_and_the_last_on_a_flush(dut: Any) -> None:
    unit, _ = await start(dut, "coalescer", flush=0)
    for eagerness in (1, 0.5):
        addresses = _addresses()
        runs, owed = _runs(addresses), 0
        for _ in range(8 * len(addresses)):
            valid, ready = bool(addresses) and random.random() < eagerness, random.random() < eagerness
            offer = {"addresses_valid": 1, "addresses_payload": addresses[0]} if valid else {}
            outputs = await unit.cycle(**offer, runs_ready=ready, flush=not addresses)
            assert outputs.empty == (owed == 0)
            if outputs.runs_valid:
                assert outputs.runs_payload == runs[0]
                owed -= runs.pop(0)["more"] + 1 if ready else 0
            if valid and outputs.addresses_ready:
                addresses, owed = addresses[1:], owed + 1
            if outputs.empty and not runs:
                break
        assert not runs
