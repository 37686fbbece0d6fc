"""The counters, over requests of random lengths with one idle cycle or more between them."""

import random
from typing import Any

import cocotb

from utgen_tb.host.unit import read_config, start, wait

COUNTERS = ("requests", "cycles", "tokens", "steps", "saturations", "any_harmed")


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def each_request_is_counted_from_zero(dut: Any) -> None:
    config = read_config()
    await start(dut, "busy", "stopped", "received", "delivered", "token_steps", "saturated", "harmed")
    assert [int(getattr(dut, name).value) for name in COUNTERS] == [0] * len(COUNTERS)

    longest, refused = [config.decoder.max_steps] * config.decoder.max_length, [0]
    drawn = [
        [random.randint(1, config.decoder.max_steps) for _ in range(n + 1)]
        for n in range(config.decoder.max_length)
    ]
    for number, reply in enumerate([longest, refused, *drawn], 1):
        dut.busy.value = 1
        await wait(dut)
        edges, saturations, any_harmed = 2, 0, False
        for steps in reply:
            for delivered in [0] * random.randint(0, 5) + [1]:
                dut.saturated.value = saturated = random.randint(0, config.geometry.rows)
                dut.harmed.value = harmed = random.random() < 0.1
                any_harmed |= harmed
                dut.delivered.value, dut.token_steps.value = delivered, steps
                edges, saturations = edges + 1, saturations + saturated
                await wait(dut)
        dut.busy.value = dut.delivered.value = dut.saturated.value = dut.harmed.value = 0
        await wait(dut, random.choice([1, 1, 7]))
        expected = [number, edges, sum(map(bool, reply)), sum(reply), saturations, any_harmed]
        assert [int(getattr(dut, name).value) for name in COUNTERS] == expected
