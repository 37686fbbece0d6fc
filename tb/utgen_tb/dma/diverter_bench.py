"""Wide and narrow bursts in any order, with readers that pause."""

import random
from typing import Any

import cocotb

from utgen_tb.units.registry import STRIPED_WINDOW, start

_PORT = STRIPED_WINDOW.port


@cocotb.test()
async def diverter_gives_each_way_its_own_beats(dut: Any) -> None:
    unit, _ = await start(dut, "diverter")
    longest = _PORT.longest_burst // _PORT.ports
    routes = [{"narrow": random.random() < 0.6, "more": random.randrange(longest)} for _ in range(16)]
    beats: list[int] = []
    wanted: dict[str, list[int]] = {"wide": [], "narrow": []}
    for route in routes:
        burst = [random.getrandbits(8 * _PORT.read_bytes) for _ in range(route["more"] + 1)]
        beats += burst
        wanted["narrow" if route["narrow"] else "wide"] += burst
    for _ in range(6 * len(beats)):
        offers = {name: waiting for name, waiting in (("routes", routes), ("beats", beats)) if waiting}
        readers = {"wide": random.random() < 0.8, "narrow": random.random() < 0.25}
        outputs = await unit.cycle(
            **{f"{name}_valid": 1 for name in offers},
            **{f"{name}_payload": waiting[0] for name, waiting in offers.items()},
            **{f"{way}_ready": is_ready for way, is_ready in readers.items()},
        )
        for name, waiting in offers.items():
            if getattr(outputs, f"{name}_ready"):
                waiting.pop(0)
        for way, is_ready in readers.items():
            if is_ready and getattr(outputs, f"{way}_valid"):
                assert getattr(outputs, f"{way}_payload") == wanted[way].pop(0)
    assert not any(wanted.values())
