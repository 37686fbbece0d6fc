"""Good requests and each kind of bad one, in any order and with gaps."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import CERTAIN, OPERAND_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.rtl.control.receiver import Receiver
from utgen_hdl.rtl.memory.ram import Ram
from utgen_hdl.rtl.ports import SETTINGS, Refusal
from utgen_tb.units.ports import Outputs, Ports, any_size
from utgen_tb.units.registry import start


def _requests(design: Design) -> list[tuple[list[int], Refusal]]:
    longest, width, symbols = design.request_length, design.model.width, design.model.source_vocabulary

    def vector() -> list[int]:
        exponent = random.choice([any_size(OPERAND_BITS), *random.sample(range(18), 3)])
        return [exponent] * design.model.formats.dynamic + [any_size(OPERAND_BITS) for _ in range(width)]

    def good(length: int) -> list[int]:
        if design.host_encoder:
            return [beat for _ in range(length) for beat in vector()]
        return [random.choice([0, symbols - 1, random.randrange(symbols)]) for _ in range(length)]

    requests = [(good(length), Refusal.NONE) for length in (1, 2, longest, longest)]
    requests += [(good(longest + extra), Refusal.TOO_LONG) for extra in (1, 4)]
    if design.host_encoder:
        return requests + [
            (request, Refusal.PARTIAL_VECTOR) for request in ([0], good(longest)[1:], [*good(1), 0])
        ]
    unknown = [symbols], [0, 0x8000, 0], [*good(longest - 1), 0xFFFF], [symbols, *good(longest)]
    return requests + [(request, Refusal.UNKNOWN_ID) for request in unknown]


async def _send(unit: Ports, request: list[int], settings: dict[str, int]) -> list[Outputs]:
    """The settings are there for the first beat alone. The trace ends with the verdict."""
    trace = []
    for index, element in enumerate(request):
        trace += await unit.play([], random.choice([0, 0, 3]))
        beat = {"request_valid": 1, "request_payload": {"data": element, "last": index == len(request) - 1}}
        while True:
            trace.append(await unit.cycle(**beat, settings=None if index else settings))
            if trace[-1].request_ready:
                break
    return trace + await unit.play([{"request_valid": 1}] * Receiver.latency)


async def _check_contents(unit: Ports, design: Design, request: list[int], trace: list[Outputs]) -> None:
    if not design.host_encoder:
        read = await unit.play([{"position": position} for position in range(len(request))], Ram.latency)
        assert ([outputs.symbol for outputs in read[Ram.latency :]], trace[-1].length) == (
            request,
            len(request),
        )
        return
    width, columns = design.model.width, design.geometry.columns
    vectors, expected = np.reshape(request, (-1, design.position_beats)).tolist(), []
    for position, vector in enumerate(vectors):
        exponent = min(vector[0] % (1 << OPERAND_BITS), design.model.formats.spare_bits)
        for feature, value in enumerate(vector[-width:]):
            word, column = divmod(position * design.geometry.words(width) * columns + feature, columns)
            expected.append(
                {"word": word, "column": column, "value": value << exponent, "exponent": exponent}
            )
    assert [outputs.element_payload for outputs in trace if outputs.element_valid] == expected
    assert trace[-1].length == len(vectors)


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def receiver_starts_or_refuses_each_request(dut: Any) -> None:
    unit, design = await start(dut, "receiver", hold=0, started=1, replied=0)
    requests = _requests(design) * 2
    for request, refusal in random.sample(requests, len(requests)):
        settings = {name: random.getrandbits(field.width) for name, field in SETTINGS}
        settings |= {"keep": 0, "conversation": random.getrandbits(1)}
        trace, good = await _send(unit, request, settings), refusal == Refusal.NONE
        verdicts = [(outputs.requested, outputs.refused) for outputs in trace]
        assert verdicts == [(0, 0)] * (len(trace) - 1) + [(good, not good)], request
        assert not any(outputs.request_ready for outputs in trace[-Receiver.latency :])

        unit.held["started"] = 0
        if good:
            await _check_contents(unit, design, request, trace)
        waiting = (await unit.play([{"request_valid": 1}] * 3))[-1]
        assert (waiting.busy, waiting.request_ready, waiting.requested, waiting.refused) == (1, 0, 0, 0)
        assert waiting.latched == settings | {"threshold": min(settings["threshold"], CERTAIN)}
        assert good or waiting.refusal == refusal.value
        unit.held["started"] = 1
        assert not (await unit.play([{"replied": 1}], 1))[-1].busy


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def receiver_keeps_only_what_is_held(dut: Any) -> None:
    unit, design = await start(dut, "receiver", hold=0, started=1, replied=0, held=2)
    keeps, nothing = design.config.traits.keeps, {name: 0 for name, _ in SETTINGS}
    for change, refusal in (
        ({"keep": 3}, Refusal.NOT_HELD),
        ({"conversation": 2}, Refusal.NO_CONVERSATION),
        ({"keep": 2}, Refusal.NONE if keeps else Refusal.NOT_HELD),
    ):
        *_, verdict = await _send(unit, [0] * design.position_beats, nothing | change)
        if refusal == Refusal.NONE:
            assert (verdict.requested, verdict.length) == (1, 3)
        else:
            assert (verdict.refused, verdict.refusal) == (1, refusal.value)
        await unit.play([{"replied": 1}], 1)


@cocotb.test()
async def receiver_takes_nothing_while_held(dut: Any) -> None:
    unit, _ = await start(dut, "receiver", hold=1, started=1, replied=0, request_valid=1)
    trace = await unit.play([{}] * 10 + [{"hold": 0}] * 2)
    assert [outputs.request_ready for outputs in trace] == [0] * 11 + [1]
