"""Drawn addressing modes, for slots at any place, in one program after another."""

import random
from typing import Any

import cocotb

from utgen_hdl.isa.addresses import Counter, Term
from utgen_hdl.isa.codes import Kind
from utgen_hdl.isa.encoding import KIND, Mode, encode_mode
from utgen_hdl.rtl.control.resolver import Resolver
from utgen_tb.units.registry import DISPLACEMENT_BITS, MODES, POSITIONS, SLOTS, start

_COUNTERS = (Counter.TOKEN, Counter.POSITION, Counter.STEP, Counter.LAYER)


def _term() -> Term:
    ring = random.choice([0, 0, 4])
    return Term(random.choice(_COUNTERS), random.randint(-99, 99), ring, random.randint(-2, 2))


def _displacement(mode: Mode, counts: dict[Counter, int]) -> int:
    factors = [counts[term.counter] + term.tap for term in mode]
    products = [
        (factor % term.ring if term.ring else factor) * term.stride
        for factor, term in zip(factors, mode, strict=True)
    ]
    return sum(products) % (1 << DISPLACEMENT_BITS)


@cocotb.test()
async def resolver_gives_each_mode_of_each_slot_on_time(dut: Any) -> None:
    unit, _ = await start(dut, "resolver", start=0)
    for count in (MODES, 1, 3):
        modes: list[Mode] = [tuple(_term() for _ in range(random.randrange(3))) for _ in range(count)]
        terms = [word for mode in modes for word in encode_mode(mode)]
        for word in [*terms, KIND.pack({"kind": Kind.CONTROL})]:
            await unit.cycle(words_valid=1, words_payload=word)
        slots = [{name: random.randrange(POSITIONS) for name in _COUNTERS} for _ in range(SLOTS)]
        unit.held["slot_contexts"] = [
            {"token": counts[Counter.TOKEN], "place": {str(name): counts[name] for name in _COUNTERS[1:]}}
            for counts in slots
        ]
        await unit.cycle(start=1)
        outputs = await unit.play([], drain=SLOTS * len(terms) + Resolver.latency)
        assert [each.busy for each in outputs] == [1] * (len(outputs) - 1) + [0]
        assert [each.displacements_payload for each in outputs if each.displacements_valid] == [
            {"mode": index, "slot": slot, "amount": _displacement(mode, counts)}
            for slot, counts in enumerate(slots)
            for index, mode in enumerate(modes)
        ]
