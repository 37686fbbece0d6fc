"""The two windows; a test is named after the one that it runs on."""

import random
from typing import Any

import cocotb

from utgen_hdl.config import Config
from utgen_hdl.isa.codes import Region
from utgen_hdl.rtl.ports import published_layout, reply_layout
from utgen_tb.host.unit import read_config, start, wait


async def publish(
    dut: Any, config: Config, region: Region, values: list[int], port: str = "published"
) -> None:
    """As the engine does, with gaps, and with rubbish past the end of the vector."""
    valid, payload = dut[f"{port}_valid"], dut[f"{port}_payload"]
    for low in range(0, len(values), rows := config.geometry.rows):
        beat = {"region": region, "first": low == 0, "values": [*values[low:], *[-1] * rows][:rows]}
        valid.value, payload.value = 1, published_layout(config).const(beat).as_bits()
        await wait(dut)
        valid.value, payload.value = 0, random.getrandbits(len(payload))
        await wait(dut, random.randint(0, 1))


def random_vector(region: Region, length: int) -> list[int]:
    return [
        -32768,
        *(random.randint(0 if region is Region.DISTRIBUTION else -32768, 32767) for _ in range(length - 1)),
    ]


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def reply_window_shows_only_delivered_tokens(dut: Any) -> None:
    config = read_config()
    await start(dut, "offered", "beat", "count", "index")
    id_bits = (config.vocabulary - 1).bit_length()
    for length in (config.decoder.max_length, 2):
        kept: list[int] = []
        while True:
            dut.count.value = len(kept)
            for index in range(config.decoder.max_length):
                dut.index.value = index
                await wait(dut, 2)
                assert int(dut.token.value) == (kept[index] if index < len(kept) else 0)
            if len(kept) == length:
                break
            token, steps = random.randrange(config.vocabulary), random.randint(1, config.decoder.max_steps)
            probability = random.getrandbits(16)
            dut.beat.value = (
                reply_layout(config.id_bits)
                .const({"token": token, "probability": probability, "steps": steps})
                .as_bits()
            )
            dut.offered.value = 1
            await wait(dut)
            dut.offered.value = 0
            kept.append(token | probability << id_bits | steps << id_bits + 16)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def vector_window_shows_the_newest_of_each_region(dut: Any) -> None:
    config = read_config()
    await start(dut, "published_valid", "published_payload", "readable", "region", "index")
    await wait(dut, 4)
    assert int(dut.element.value) == 0

    newest = {}
    for region in [*config.regions, *random.choices(list(config.regions), k=5)]:
        newest[region] = random_vector(region, config.regions[region])
        await publish(dut, config, region, newest[region])
    for readable in (1, 0):
        dut.readable.value = readable
        for region, values in newest.items():
            for index, value in enumerate(values):
                dut.region.value, dut.index.value = region.value, index
                await wait(dut, 4)
                assert dut.element.value.to_signed() == value * readable, f"Element {index} of {region}"
