"""The loader, with the bench as its RAMs. The job has an image as `words`, and each RAM's contents."""

import random
from typing import Any

import cocotb
from cocotb.triggers import FallingEdge

from utgen_tb.host.unit import reset, start, wait
from utgen_tb.tools.job import read_job


async def _pulse(dut: Any, signal: Any) -> None:
    signal.value = 1
    await wait(dut)
    signal.value = 0
    await wait(dut, random.randint(2, 4))


async def _load(dut: Any, words: list[int]) -> None:
    await _pulse(dut, dut.start)
    for word in words[1:]:
        assert (dut.loading.value, dut.loaded.value) == (1, 0)
        dut.word.value = word
        await _pulse(dut, dut.push)


async def _record(dut: Any, widths: list[int], rams: list[list[int]]) -> None:
    while True:
        await FallingEdge(dut.clk)
        for index, (width, ram) in enumerate(zip(widths, rams, strict=True)):
            if int(dut.rams_enable.value) >> index & 1:
                assert int(dut.rams_address.value) == len(ram), "A word was skipped or written twice"
                ram.append(int(dut.rams_data.value[width - 1 : 0]))


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def an_image_fills_every_ram_and_outlasts_a_reset(dut: Any) -> None:
    job = read_job()
    await start(dut, "start", "push", "word")
    await wait(dut, 4)
    assert (dut.loading.value, dut.loaded.value) == (0, job["builtin"])
    await reset(dut)
    assert dut.loaded.value == job["builtin"]

    await _load(dut, job["words"][:8])  # A new start abandons this one.
    rams: list[list[int]] = [[] for _ in job["contents"]]
    cocotb.start_soon(_record(dut, [width for width, _ in job["config"]["image_sizes"].values()], rams))
    await _load(dut, job["words"])
    assert (dut.loading.value, dut.loaded.value) == (0, 1)
    await reset(dut)
    assert dut.loaded.value == 1
    assert rams == job["contents"]


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def a_load_that_is_not_whole_does_not_count(dut: Any) -> None:
    job = read_job()
    words = job["words"]
    await start(dut, "start", "push", "word")
    await _load(dut, [*words[:3], *words[2:-1]])
    assert (dut.loading.value, dut.loaded.value) == (0, 0), "A repeated word went unnoticed"
    await _load(dut, [*words[:2], *words[3:]])
    assert (dut.loading.value, dut.loaded.value) == (1, 0), "A lost word went unnoticed"
    for length in range(1, len(words)):
        await _load(dut, words)
        await _load(dut, words[:length])
        await reset(dut)
        await wait(dut, 2)
        assert (dut.loading.value, dut.loaded.value) == (0, 0), f"A reset after {length} words went unnoticed"


@cocotb.test(timeout_time=5, timeout_unit="ms")
async def a_damaged_load_does_not_count(dut: Any) -> None:
    words = read_job()["words"]
    await start(dut, "start", "push", "word")
    for index in range(1, len(words)):
        flipped, swapped, other = words.copy(), words.copy(), index % (len(words) - 1) + 1
        flipped[index] ^= 1 << random.randrange(32)
        swapped[index], swapped[other] = words[other], words[index]
        for damaged in (flipped, swapped):
            await _load(dut, damaged)
            assert (dut.loading.value, dut.loaded.value) == (0, 0), f"Damage at word {index} went unnoticed"
            await reset(dut)
            await wait(dut, 2)
            assert dut.loaded.value == 0
