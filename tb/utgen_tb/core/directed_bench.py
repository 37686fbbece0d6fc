"""The cocotb tests that sign-off adds: they steer a core into its corners, whatever its own weights do."""

from collections.abc import Sequence
from dataclasses import replace

import cocotb
import numpy as np
from cocotb.triggers import FallingEdge, RisingEdge, Timer, gather
from pydantic import TypeAdapter

from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.settings import LEAST_PENALTY, MOST_PENALTY, Settings, penalty_setting
from utgen_golden.numbers import CERTAIN, EPSILON_BITS, LOGIT_FRACTION
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.executable import Executable
from utgen_hdl.compiler.flat_image import flat_image
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.isa.geometry import Geometry, ceiling
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.host.registers import LOAD_DATA, LOAD_START, STATUS
from utgen_tb.core import bins, hard_weights
from utgen_tb.core.driver import JOB, MODEL, Bench, Request
from utgen_tb.host.expected import cycle_registers, expect_registers, expected_registers, registers_after
from utgen_tb.host.unit import PERIOD_NS, stalls, wait
from utgen_tb.tools.dut import Dut

SCRAMBLES = 8
ODDS = 6
RESETS = 12
LIMITS = MODEL.options.decoder
LENGTHS = bins.input_lengths(MODEL.options)


class Steered(Bench):
    """A bench that changes the core's weights, and reads the registers after a request."""

    def __init__(self, dut: Dut) -> None:
        super().__init__(dut)
        executable = TypeAdapter(Executable).validate_json(JOB["executable"])
        self.design = Design(MODEL, Geometry(JOB["rows"], JOB["columns"]), JOB["host_encoder"], executable)
        self.config = self.design.config
        absent = [] if executable.has_interrupt else [*registers.PROCESSOR_REGISTERS]
        if not executable.has_cycles_high:
            absent.append(registers.CYCLES_HIGH)
        described = registers.register_map(self.config)
        self.registers = [register for register in described if register not in absent]

    async def use(self, model: IntegerModel) -> None:
        if self.design.window is None and Bench.missing_words is None:
            Bench.missing_words = load_words(self.design)
        self.design = replace(self.design, model=model)
        if self.design.window is None:
            await self.load(model, load_words(self.design))
        else:
            await self.fill_memory(flat_image(self.design).tobytes())
            self.model = model

    async def run(self, ids: Sequence[int], settings: Settings) -> None:
        await self.apply(settings)
        self.dut.coast_limit.value = JOB["patience"]
        await self.exchange(request := self.request(ids))
        self.dut.coast_limit.value = 0
        expectation = request.expectation
        assert expectation is not None
        expected = registers_after(self.design, settings, expectation.reply, expectation.records)
        if self.design.window is not None or not self.design.executable.is_exact:
            # They can only be estimated, so the harness's count stands in.
            expected |= cycle_registers(self.cycles)
        if registers.CYCLES_HIGH not in self.registers:
            del expected["cycles_high"]
        if JOB["has_irq"]:
            expected["beats"] = [len(request.beats)]
        [most] = expected.pop("saturations")
        found = await self.host.read(registers.SATURATIONS)
        await expect_registers(self.host, self.config, expected)
        droppable = expectation.saturations_in_tails() if self.design.slots.several else 0
        # A guess that has halted goes on through its tail, which the model leaves out for a reply's last.
        has_last_tail = self.config.guesses and self.config.halting
        assert most - droppable <= found and (found <= most or has_last_tail), "saturations differs"
        if registers.CYCLES_HIGH in self.registers:  # The two came together.
            flagged = registers.SATURATED.of(await self.host.read(registers.ACTIVITY))
            assert found or not flagged, "activity.saturated is set, and nothing saturated"
            if not self.design.host_encoder:  # The model's count includes the encoder's.
                assert flagged or expectation.reply.saturations <= droppable, "activity.saturated is not set"
        if found:
            self.hit(bins.SATURATION)
        if self.config.guesses:
            counts = {each.name: await self.host.read(each) for each in registers.DRAFT_REGISTERS}
            kept = counts["guesses_kept"]
            cases = {bins.RIGHT_GUESS: kept, bins.WRONG_GUESS: counts["guesses"] > kept}
            self.hit(*(name for name, hit in cases.items() if hit))

    async def expect_reset_values(self) -> None:
        values = registers.reset_values(self.config) | {"status": registers.LOADED.mask}
        if self.design.window is not None:
            values["base_high"], values["base_low"] = divmod(JOB["memory"]["base"], 1 << 32)
        readable = (
            register.name
            for register in self.registers
            if "read" in register.access and register is not registers.ACTIVITY
        )
        await expect_registers(self.host, self.config, {name: [values.get(name, 0)] for name in readable})


def _favouring(token: int, logit: int = 32767, others: int = -32768) -> IntegerModel:
    return hard_weights.with_logits(MODEL, np.where(np.arange(MODEL.vocabulary) == token, logit, others))


def _just_past_each_bit(most: int, bits: int) -> list[int]:
    """Limits above `most`, each of which would be 1 if its high bit were lost."""
    return [1 << bit | 1 for bit in range(most.bit_length(), bits)]


def _endless() -> IntegerModel:
    return _favouring(max(set(range(MODEL.vocabulary)) - set(LIMITS.ends), default=0))


@cocotb.test()
async def corners(dut: Dut) -> None:
    """Numbers and settings from their whole range."""
    bench = await Steered.begin(dut, Settings())
    draw = bench.random
    for scramble in range(SCRAMBLES):
        await bench.use(hard_weights.scrambled(MODEL, SCRAMBLES * JOB["seed"] + scramble))
        await bench.run(bench.draw_input(LENGTHS[-1] if scramble % 2 else draw.choice(LENGTHS)), Settings())
        sizes = {"token_limit": 16, "step_limit": 8, "threshold": 16, "inverse_temperature": 16}
        if JOB["has_conversations"] and scramble % 3:
            sizes |= {"top_k": 4, "top_p": 16, "min_p": 16}
        anything = {name: draw.getrandbits(draw.randint(1, bits)) for name, bits in sizes.items()}
        if bench.config.penalty:
            anything["repetition_penalty"] = penalty_setting(draw.uniform(LEAST_PENALTY, MOST_PENALTY))
        await bench.run(bench.draw_input(LENGTHS[0]), Settings(**anything, seed=draw.getrandbits(32)))


@cocotb.test()
async def depths(dut: Dut) -> None:
    """Every depth and ties among the logits, and then a deep token after a shallow one."""
    bench = await Steered.begin(dut, Settings())
    draw, shortest = bench.random, bench.draw_input(LENGTHS[0])
    tied = np.full(MODEL.vocabulary, -32768)
    tied[draw.sample(range(MODEL.vocabulary), max(2, MODEL.vocabulary // 2))] = -5
    await _every_depth(bench, hard_weights.with_logits(MODEL, tied))
    for _ in range(3):
        await bench.run(shortest, replace(Settings.sampling(1, draw.getrandbits(32)), step_limit=1))
    await _deep_after_shallow(bench)


@cocotb.test()
async def endings(dut: Dut) -> None:
    """Logits that differ in a single bit, an id that is likely but not certain, each end id, and limits."""
    bench = await Steered.begin(dut, Settings())
    await _walking_logits(bench)
    for _ in range(ODDS):
        lead = round((np.log2(MODEL.vocabulary) + bench.random.uniform(0, 3)) * 2**LOGIT_FRACTION)
        await bench.use(_favouring(bench.random.randrange(MODEL.vocabulary), 0, -lead))
        await bench.run(bench.draw_input(LENGTHS[0]), Settings(1, step_limit=1))
    await bench.use(_endless())
    for limit in _just_past_each_bit(LIMITS.max_length, 16):
        await bench.run(bench.draw_input(LENGTHS[0]), Settings(limit, step_limit=1))
    for end in LIMITS.ends:
        await bench.use(_favouring(end))
        await bench.run(bench.draw_input(LENGTHS[0]), Settings())


@cocotb.test()
async def variances(dut: Dut) -> None:
    """Ever fainter results, and then epsilons that make the spread little more than a single bit."""
    bench = await Steered.begin(dut, Settings())
    for halvings in range(3, MODEL.formats.activation_bits - 5, 2):
        squared_bits = 2 * (MODEL.formats.activation_bits - 4 - halvings)
        for epsilon in (0, bench.random.getrandbits(min(squared_bits, EPSILON_BITS))):
            await bench.use(hard_weights.faint(MODEL, halvings, epsilon))
            await bench.run(bench.draw_input(LENGTHS[-1]), Settings(1))
    await bench.use(hard_weights.faint(MODEL, 63, 0))  # so that shifts pass their limit
    await bench.run(bench.draw_input(LENGTHS[0]), Settings(1))
    factor = MODEL.width if MODEL.options.norm == "layer" else 1
    for bit in range(6, EPSILON_BITS):
        epsilon = ceiling(1 << bit, factor)
        await bench.use(hard_weights.faint(MODEL, MODEL.formats.activation_bits - 5, epsilon))
        await bench.run(bench.draw_input(LENGTHS[0]), Settings(1, step_limit=1))


async def _walking_logits(bench: Steered) -> None:
    """In each row, a logit that is a single bit below the greatest, for each bit. Chance never gives it."""
    gaps = [0, *(1 << bit for bit in range(MODEL.formats.activation_bits - 1))]
    for first in range(1, len(gaps), max(1, MODEL.vocabulary // JOB["rows"] - 1)):
        groups = np.resize([0, *gaps[first:]], MODEL.vocabulary)
        await bench.use(hard_weights.with_logits(MODEL, -groups.repeat(JOB["rows"])[: MODEL.vocabulary]))
        await bench.run(bench.draw_input(LENGTHS[0]), Settings(1, step_limit=1))


async def _every_depth(bench: Steered, model: IntegerModel) -> None:
    """A total that equals the threshold goes on, and one a unit above it stops, in any slot and request."""
    shortest = bench.draw_input(LENGTHS[0])
    # Where only the last step counts, nothing but a threshold can show that a probability is a little off.
    for _ in range(ODDS if model.options.halting else 0):
        even, (total, *_) = hard_weights.with_even_halting(model, 2 ** bench.random.uniform(-4, 4))
        await bench.use(even)
        for threshold in (total - 1, total):
            await bench.run(shortest, Settings(1, 2, threshold))

    even, totals = hard_weights.with_even_halting(model, 1 / (LIMITS.max_steps + 1))
    await bench.use(even)
    crowded = bench.draw_input(min(LENGTHS[0] + JOB["slots"] - 1, LENGTHS[-1]))
    for total in totals:
        for threshold in (total - 1, total):
            for _ in range(JOB["requests"]):
                await bench.run(crowded, Settings(1, threshold=threshold))
    for depth in (*range(1, LIMITS.max_steps + 1), *_just_past_each_bit(LIMITS.max_steps, 8)):
        await bench.run(shortest, Settings(1, depth, CERTAIN))


async def _deep_after_shallow(bench: Steered) -> None:
    """The integer model finds weights, a threshold and an input for it, so the search needs no simulation."""
    inputs = [bench.draw_input(length) for length in LENGTHS[:2] for _ in range(16)]
    for seed in range(200 if bins.DEEP_AFTER_SHALLOW in bins.possible(bench.design) else 0):
        model = hard_weights.scrambled(MODEL, seed // 2) if seed % 2 else MODEL
        settings = Settings(threshold=bench.random.randrange(CERTAIN))
        for ids, reply in zip(inputs, model.decode(inputs, settings), strict=True):
            if bins.DEEP_AFTER_SHALLOW in bins.of_reply(model.options, len(ids), settings, reply):
                await bench.use(model)
                await bench.run(ids, settings)
                return


@cocotb.test()
async def phases(dut: Dut) -> None:
    """A stall on every beat in and out, and resets all through a request, on replies that never end early."""
    bench = await Steered.begin(dut, Settings())
    await bench.use(_endless())
    await bench.run(bench.draw_input(LENGTHS[0]), Settings(step_limit=1))

    await bench.apply(Settings(3, step_limit=1))
    too_long = Request(bench.blank_beats(bench.design.request_length + 4))
    bench.source.set_pause_generator(stalls())
    reluctance = cocotb.start_soon(_stall_every_beat(bench))
    await bench.exchange(too_long, *(bench.request(bench.draw_input(LENGTHS[end])) for end in (0, -1)))
    reluctance.cancel()
    bench.source.clear_pause_generator()
    bench.source.pause = bench.sink.pause = False

    ids = bench.draw_input(LENGTHS[0])
    [cycles] = expected_registers(bench.design, ids, Settings(1))["cycles"]
    during_work = [bench.random.randrange(cycles) for _ in range(RESETS)]
    moments = [(too_long, len(too_long.beats) + late) for late in (-2, 1, 2, 3, 4, 9)]
    moments += [(bench.request(ids), cycle) for cycle in (*during_work, cycles - 2, cycles + 9)]
    for count, (request, cycle) in enumerate(moments):
        await bench.apply(Settings())
        bench.sink.pause = True
        bench.source.send_nowait(request.beats)
        await Timer((cycle + 1) * PERIOD_NS, "ns")
        await bench.reset()
        bench.sink.pause = False
        if count % 5 == 0:
            await bench.expect_reset_values()
        await bench.apply(Settings(1, step_limit=1))
        await bench.exchange(bench.request(ids))


async def _stall_every_beat(bench: Bench) -> None:
    while True:
        bench.sink.pause = True
        await RisingEdge(bench.dut.m_axis_tvalid)
        await Timer(bench.random.choice([3, JOB["brief_cycles"]]) * PERIOD_NS, "ns")
        bench.sink.pause = False
        await FallingEdge(bench.dut.m_axis_tvalid)


@cocotb.test()
async def bus(dut: Dut) -> None:
    """Only the described addresses answer, settings take single bytes, and a bad load is never taken."""
    bench = await Steered.begin(dut, Settings())
    await bench.expect_reset_values()
    await _addresses_answer_as_described(bench)
    for channel in bench.host.channels:
        channel.set_pause_generator(stalls())
    await _settings_take_single_bytes(bench)
    for channel in bench.host.channels:
        channel.clear_pause_generator()
        channel.pause = False
    await bench.reset()
    await bench.expect_reset_values()
    if bench.design.window is None:
        await _bad_loads_are_refused(bench)
    else:
        await bench.use(MODEL)
        await bench.exchange(bench.short_request())
    await _a_request_is_not_disturbed(bench)


async def _addresses_answer_as_described(bench: Steered) -> None:
    """Each register's ends and their neighbours, and every address that is one bit away from its first."""
    described = bench.registers
    access = {known.offset + 4 * word: known.access for known in described for word in range(known.words)}
    for register in described:
        nearby = {register.offset ^ 1 << bit for bit in range(2, registers.ADDRESS_BITS)}
        for offset in sorted({register.offset + 4 * register.words, register.offset, *nearby}):
            allowed = access.get(offset, "")
            if "read" in register.access or offset == register.offset:
                answered = await bench.host.try_read(offset) is not None
                assert answered == ("read" in allowed), f"Reading {offset:#x}"
            if ("write" in register.access or offset == register.offset) and "write" not in allowed:
                assert not await bench.host.try_write(offset, bench.config.fingerprint), (
                    f"Writing {offset:#x}"
                )


async def _settings_take_single_bytes(bench: Steered) -> None:
    """The settings are written at once, so that transfers queue behind each other."""

    async def scribble(register: registers.Register) -> None:
        word = await bench.host.read(register)
        for byte in bench.random.sample(range(4), 4):
            first = bench.random.getrandbits(8)
            for new in (first, first ^ 0xFF):
                assert await bench.host.try_write(register.offset + byte, new, size=1)
                word = register.fields[0].of(word & ~(0xFF << 8 * byte) | new << 8 * byte)
                assert await bench.host.read(register) == word, f"{register.name} differs"

    await gather(*map(scribble, registers.setting_registers(has_conversations=JOB["has_conversations"])))


async def _bad_loads_are_refused(bench: Steered) -> None:
    host = bench.host
    fingerprint = bench.config.fingerprint
    words = load_words(bench.design).tolist()
    assert not await host.try_write(LOAD_DATA.offset, 0), "No load had begun"
    for bit in range(32):
        assert not await host.try_write(LOAD_START.offset, fingerprint ^ 1 << bit), "That is another core's"

    await host.write(LOAD_START, fingerprint)
    assert await host.read(STATUS) == registers.LOADING.mask
    for offset, size in ((0, 3), (1, 3)):
        assert not await host.try_write(LOAD_DATA.offset + offset, 0, size), "That was not a whole word"
    for word in words[1:-1]:
        await host.write(LOAD_DATA, word)
    assert await host.read(STATUS) == registers.LOADING.mask, "A load ended before its seal"
    for bit in range(32):
        await bench.send_image([*words[:-1], fingerprint ^ 1 << bit])
        assert await host.read(STATUS) == 0, "An image with a broken seal was taken as whole"

    request = bench.short_request()
    bench.source.send_nowait(request.beats)
    await wait(bench.dut, 20)
    assert await host.read(STATUS) == 0, "A request began without weights"
    await bench.load(MODEL, words)
    await bench.check(request)
    assert not await host.try_write(LOAD_DATA.offset, 0), "The load was over"


async def _a_request_is_not_disturbed(bench: Steered) -> None:
    host = bench.host
    request = bench.short_request()
    assert await host.read(registers.REQUESTS) == 1, "One request has come since the reset"
    bench.sink.pause = True
    exchange = cocotb.start_soon(bench.exchange(request))
    await wait(bench.dut, 3)
    await bench.apply(Settings(1, 1, 0, 100, 1))
    assert not await host.try_write(LOAD_START.offset, bench.config.fingerprint), "A load began while busy"
    assert await host.read(STATUS) == registers.LOADED.mask | registers.BUSY.mask
    assert await host.read(registers.REQUESTS) == 2
    bench.sink.pause = False
    await exchange
