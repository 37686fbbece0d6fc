"""The registers of a whole core, against the integer model. `check_registers` runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import FallingEdge, RisingEdge, with_timeout
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from utgen_golden.formats import integer_file
from utgen_golden.integer.model import IntegerModel
from utgen_golden.model.options import MAX_LENGTH, MAX_STEPS
from utgen_golden.model.settings import Settings
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.load_image import load_words
from utgen_hdl.compiler.pipeline import compile_for
from utgen_hdl.isa.geometry import Geometry
from utgen_hdl.perf.estimate import Workload, replay
from utgen_hdl.rtl.host import registers
from utgen_hdl.rtl.ports import Refusal
from utgen_tb.host.expected import expect_registers, expected_registers
from utgen_tb.host.processor import Host
from utgen_tb.host.unit import PERIOD_NS, reset, start, wait
from utgen_tb.tools.job import read_job
from utgen_tb.tools.simulator import Simulation, simulate

_DEFAULTS = Settings()
_MODEL_FILES = ("own.safetensors", "other.safetensors")


def check_registers(
    files: Mapping[str, str | bytes],
    top: str,
    design: Design,
    other: IntegerModel,
    inputs: Sequence[Sequence[int]],
    *,
    builtin: bool,
    **options: Any,
) -> Simulation:
    """`other` is a second model of the same shape, to load. `options` go to `simulate`."""
    models = dict(zip(_MODEL_FILES, map(integer_file.to_bytes, (design.model, other)), strict=True))
    geometry = [design.geometry.rows, design.geometry.columns]
    job = {"geometry": geometry, "host_encoder": design.host_encoder, "builtin": builtin, "inputs": inputs}
    return simulate({**files, **models}, top, __name__, job=job, **options)


class System:
    """A core with a host, a source of requests and a sink for replies. `design` has the weights it holds."""

    def __init__(self, dut: Any) -> None:
        job = read_job()
        self.dut, self.inputs, self.builtin = dut, job["inputs"], job["builtin"]
        own, other = (integer_file.from_bytes(Path(file).read_bytes()) for file in _MODEL_FILES)
        self.own = compile_for(own, Geometry(*job["geometry"]), job["host_encoder"])
        self.other = replace(self.own, model=other)
        self.design, self.config, self.options = self.own, self.own.config, self.own.model.options
        longest = Workload.uniform(self.own.model, length=MAX_LENGTH, tokens=MAX_LENGTH, steps=MAX_STEPS)
        self.patience_ns = PERIOD_NS * (2 * replay(self.own, longest).cycles + 1000)
        self.host = Host(dut)
        self.source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst, byte_lanes=1)
        self.sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst, byte_lanes=1)
        for stream in (self.source, self.sink):
            stream.log.setLevel("WARNING")

    def image(self, design: Design) -> list[int]:
        return list(load_words(design))

    async def load(self, design: Design) -> None:
        await self.host.load(self.image(design))
        self.design = design

    def beats(self, ids: Sequence[int], settings: Settings = _DEFAULTS) -> list[int]:
        model = self.design.model
        if self.design.host_encoder:
            return list(model.encode(ids, settings).view("uint16").ravel().tolist())
        start = self.options.decoder.start
        return [*ids] if self.options.encoder or start is None else [start, *ids]

    def send(self, ids: Sequence[int], settings: Settings = _DEFAULTS) -> None:
        self.source.send_nowait(self.beats(ids, settings))

    async def interrupt(self) -> None:
        await with_timeout(RisingEdge(self.dut.irq), self.patience_ns, "ns")
        await self.host.write(registers.INTERRUPT, 1)

    async def receive(self) -> tuple[list[int], list[int]]:
        frame = await with_timeout(self.sink.recv(compact=False), self.patience_ns, "ns")
        return list(frame.tdata), list(frame.tuser)

    def expected(self, ids: Sequence[int], settings: Settings = _DEFAULTS) -> dict[str, list[int]]:
        return expected_registers(self.design, ids, settings)

    async def expect_reply(self, ids: Sequence[int], settings: Settings = _DEFAULTS) -> None:
        expected = self.expected(ids, settings)
        assert await self.receive() == (expected["reply"], expected["reply_steps"]), (
            f"For {ids} and {settings}"
        )

    async def expect_registers(self, expected: Mapping[str, list[int]]) -> None:
        await expect_registers(self.host, self.config, expected)


async def _system(dut: Any) -> System:
    system = System(dut)
    await start(dut)
    return system


def _nothing(system: System) -> dict[str, list[int]]:
    return {name: [] for name in system.expected(system.inputs[0]) if name not in ("cycles", "saturations")}


@cocotb.test()
async def a_request_waits_for_weights(dut: Any) -> None:
    """This comes first, since weights outlast a test."""
    system = await _system(dut)
    await system.expect_registers(_nothing(system) | {"fingerprint": [system.config.fingerprint]})
    assert await system.host.status(registers.LOADED) == system.builtin
    system.send(system.inputs[0])
    if not system.builtin:
        await wait(dut, 100)
        assert await system.host.read(registers.REQUESTS) == 0
        await system.load(system.own)
    await system.expect_reply(system.inputs[0])


@cocotb.test()
async def the_registers_describe_the_latest_request(dut: Any) -> None:
    system = await _system(dut)
    for count, ids in enumerate(system.inputs, 1):
        system.send(ids)
        await system.expect_reply(ids)
        await system.expect_registers(system.expected(ids) | {"requests": [count]})

    vector = system.config.width if system.own.host_encoder else 1
    bad = {Refusal.TOO_LONG: [0] * (system.own.request_length + 1) * vector}
    bad |= {Refusal.PARTIAL_VECTOR: [0] * (vector + 1)} if vector > 1 else {Refusal.UNKNOWN_ID: [0xFFFF]}
    for cause, beats in bad.items():
        system.source.send_nowait(beats)
        assert await system.receive() == ([0], [0])
        assert await system.host.status(registers.REFUSAL) == cause.value
        await system.expect_registers(_nothing(system))


@cocotb.test()
async def a_request_keeps_the_settings_that_it_began_with(dut: Any) -> None:
    system = await _system(dut)
    ids, sampled = system.inputs[0], Settings.sampling(2.0, seed=0xC0FFEE01)
    series = [_DEFAULTS, Settings(token_limit=1), Settings(step_limit=1), Settings(threshold=9000), sampled]
    series += [replace(sampled, seed=7, threshold=0xFFFF), _DEFAULTS]
    for settings, following in zip(series, series[1:] + series[:1], strict=True):
        system.send(ids, settings)
        await RisingEdge(dut.s_axis_tvalid)
        await system.host.apply(following, system.options)
        await system.expect_reply(ids, settings)
        await system.expect_registers(system.expected(ids, settings))


@cocotb.test()
async def the_registers_can_stand_in_for_the_streams(dut: Any) -> None:
    system = await _system(dut)
    host, ids = system.host, system.inputs[0]
    await host.write(registers.INTERRUPT_ENABLE, 1)
    beats, expected = system.beats(ids), system.expected(ids)
    assert await system.host.try_write_request(beats), "The request was not taken"
    assert not await host.try_write(registers.REQUEST.offset, 0), "A request began while busy"
    await system.interrupt()
    del expected["cycles"]  # The beats came slowly.
    await system.expect_registers(expected | {"beats": [len(beats)], "interrupt": [0]})
    assert system.sink.empty() and dut.irq.value == 0

    # Whichever comes first, the other is refused or waits.
    outcomes = set()
    for delay in range(1, 7):
        writing = cocotb.start_soon(host.try_write(registers.REQUEST.offset, beats[0]))
        await wait(dut, delay)
        system.source.send_nowait([0] * (system.own.request_length + 1) * system.config.width)
        outcomes.add(began := await writing)
        if began:
            await host.write(registers.ABORT, registers.NOW.mask)
        assert await system.receive() == ([0], [0])
        assert await host.status(registers.REFUSAL) == Refusal.TOO_LONG.value
    assert outcomes == {False, True}


@cocotb.test()
async def other_weights_load_only_between_requests(dut: Any) -> None:
    system = await _system(dut)
    host, ids = system.host, system.inputs[0]
    first, *others = system.image(system.other)
    system.sink.pause = True
    system.send(ids)
    await with_timeout(RisingEdge(dut.m_axis_tvalid), system.patience_ns, "ns")
    assert await host.status(registers.BUSY)
    assert not await host.try_write(registers.LOAD_START.offset, first), "A load began while busy"
    assert not await host.try_write(registers.LOAD_DATA.offset, others[0]), "A weight was written while busy"
    assert await host.try_read(registers.STATUS.offset + 4) is None
    system.sink.pause = False
    await system.expect_reply(ids)

    await system.load(system.other)
    await FallingEdge(dut.clk)
    await reset(dut)
    for ids in system.inputs:
        system.send(ids)
        await system.expect_reply(ids)
