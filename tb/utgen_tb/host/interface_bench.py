"""The register map, with the bench as the engine behind it."""

import random
from typing import Any

import cocotb
from cocotb.triggers import RisingEdge

from utgen_hdl.isa.codes import Region
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.registers import LOAD_DATA, LOAD_START
from utgen_hdl.rtl.ports import SETTINGS, reply_layout
from utgen_tb.host.processor import Host
from utgen_tb.host.unit import read_config, reset, start, wait
from utgen_tb.host.windows_bench import publish, random_vector
from utgen_tb.tools.job import read_job


async def _start(dut: Any) -> Host:
    host = Host(dut, "bus")
    engine = ["busy", "refusal", "saturations", "request_ready", "published_valid", "published_payload"]
    engine += ["reply_valid", "reply_payload", "harmed", "held"]
    await start(
        dut, "request_valid", "request_payload", "reply_ready", *(f"engine_{name}" for name in engine)
    )
    return host


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def only_the_described_addresses_answer(dut: Any) -> None:
    host, config = await _start(dut), read_config()
    described = registers.register_map(config)
    owners = {
        register.offset + 4 * word: register for register in described for word in range(register.words)
    }
    edges = {offset + step for offset in owners for step in (-4, 4) if offset + step >= 0}
    aliases = {
        register.offset ^ 1 << bit for register in described[-2:] + described[5:6] for bit in range(2, 20)
    }
    for offset in sorted({*owners, *edges, *aliases, *registers.REGION_OFFSETS.values()}):
        name, access = (owners[offset].name, owners[offset].access) if offset in owners else ("", "")
        expected = registers.reset_values(config).get(name, 0) if "read" in access else None
        assert await host.try_read(offset) == expected, f"Reading {offset:#x}"
        writable = access == "read, write" or name == "abort"  # The others need a load first.
        assert await host.try_write(offset, 0) == writable, f"Writing {offset:#x}"


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def settings_are_written_byte_by_byte(dut: Any) -> None:
    host, config = await _start(dut), read_config()
    values = {
        register.name: registers.reset_values(config).get(register.name, 0)
        for register in registers.setting_registers()
    }
    for register in registers.setting_registers():
        for byte in random.sample(range(4), 4):
            new = random.randint(1, 255)
            assert await host.try_write(register.offset + byte, new, size=1)
            word = values[register.name] & ~(0xFF << 8 * byte) | new << 8 * byte
            values[register.name] = register.fields[0].of(word)
            assert await host.read(register) == values[register.name]
            assert int(dut.engine_settings.value) == SETTINGS.const(values).as_bits()


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def the_windows_show_a_finished_request(dut: Any) -> None:
    host, config = await _start(dut), read_config()
    windows, (reply, steps) = registers.vector_windows(config), registers.reply_windows(config)
    vectors = {region: random_vector(region, length) for region, length in config.regions.items()}
    dut.engine_busy.value, dut.engine_refusal.value = 1, 7
    await wait(dut, 2)
    for region, values in vectors.items():
        await publish(dut, config, region, values, "engine_published")
    if config.is_wide:
        await publish(dut, config, Region.DISTRIBUTION, [7] * 9, "engine_published")
    dut.engine_reply_payload.value = (
        reply_layout(config.id_bits).const({"token": 5, "probability": 0x7ABC, "steps": 2}).as_bits()
    )
    dut.engine_reply_valid.value = 1
    assert await host.read(reply) == 0, "A token shows before it is taken"
    await wait(dut)
    dut.reply_ready.value = 1
    await wait(dut)
    dut.engine_reply_valid.value = 0
    assert await host.read(registers.STATUS) == registers.BUSY.mask | registers.REFUSAL.mask
    assert (await host.read_all(reply))[:3] == ([5, 0x7ABC, 0] if config.is_wide else [0x7ABC0005, 0, 0])[
        : reply.words
    ]
    assert (await host.read_all(steps))[:2] == [2, 0]
    assert not any(await host.read_all(windows[Region.A])), "A vector shows while it may change"

    dut.engine_busy.value = 0
    vectors.get(Region.DISTRIBUTION, [0])[0] = 32768
    assert {region: await host.read_all(window) for region, window in windows.items()} == vectors
    await reset(dut)
    assert await host.read(windows[Region.C]) == await host.read(reply) == 0


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def bad_weight_writes_are_refused(dut: Any) -> None:
    host, (first, *others) = await _start(dut), read_job()["words"]
    assert not await host.try_write(LOAD_DATA.offset, 0), "No load had begun"
    assert not await host.try_write(LOAD_START.offset, first ^ 1 << 31), "The image is another core's"
    await host.write(LOAD_START, first)
    assert await host.read(registers.STATUS) == registers.LOADING.mask
    assert not await host.try_write(LOAD_DATA.offset, 0, size=3), "That was not a whole word"
    for word in others:
        assert dut.engine_hold.value == 1
        await host.write(LOAD_DATA, word)
    assert not await host.try_write(LOAD_DATA.offset, 0), "The load was over"
    assert await host.read(registers.STATUS) == registers.LOADED.mask
    assert dut.engine_hold.value == 0


async def _request(dut: Any, delay: int) -> None:
    """The engine's side of `hold`, with a request that arrives after `delay` cycles and never ends."""
    ready = False
    for cycle in range(delay + 30):
        await RisingEdge(dut.clk)
        if ready and cycle >= delay:
            dut.engine_busy.value = 1
            return
        ready = not dut.engine_hold.value


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def a_load_and_a_request_never_both_begin(dut: Any) -> None:
    host, words = await _start(dut), read_job()["words"]
    outcomes = set()
    for delay in range(12):
        await host.load(words)
        request = cocotb.start_soon(_request(dut, delay))
        loading = await host.try_write(LOAD_START.offset, words[0])
        await request
        await wait(dut)
        assert loading != bool(dut.engine_busy.value), f"With the request {delay} cycles late"
        assert await host.status(registers.LOADED) != loading
        outcomes.add(loading)
        dut.engine_busy.value = 0
    assert outcomes == {False, True}
