"""Requests of frames that are whole, partial, empty or too long, with gaps and a writer that fills up."""

import random
from typing import Any

import cocotb

from utgen_golden.model.options import FRAMES_A_POSITION
from utgen_golden.numbers import OPERAND_BITS
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import Memory
from utgen_tb.units.ports import Outputs, Ports, any_size
from utgen_tb.units.registry import BANDS, SPOOLED_POSITIONS, SPOOLED_WINDOW, start

_POSITION = FRAMES_A_POSITION * BANDS
_WAIT = 6  # cycles


async def _send(unit: Ports, beats: list[int], *, ends: bool) -> list[Outputs]:
    trace = []
    for count, data in enumerate(beats, 1):
        trace += await unit.play([], random.choice([0, 0, 2]))
        beat = {"data": data, "last": ends and count == len(beats)}
        while True:
            trace.append(
                await unit.cycle(request_valid=1, request_payload=beat, has_room=random.random() < 0.7)
            )
            if trace[-1].request_ready:
                break
    return trace


def _check_groups(design: Design, bands: list[int], trace: list[Outputs]) -> None:
    """Each frame begins a group, and none is stored past the last position."""
    rows, kept = design.geometry.rows, bands[: SPOOLED_POSITIONS * _POSITION]
    spans = [
        range(frame + low, frame + min(low + rows, BANDS))
        for frame in range(0, len(kept), BANDS)
        for low in range(0, BANDS, rows)
    ]
    wanted = [kept[span.start : span.stop] for span in spans if span.stop <= len(kept)]
    groups = [outputs.groups_payload for outputs in trace if outputs.groups_valid]
    first = SPOOLED_WINDOW.starts[Memory.SPILLS] // design.config.word_bytes[Memory.SPILLS]
    assert [group["address"] for group in groups] == [*range(first, first + len(wanted))]
    assert [group["values"][: len(values)] for group, values in zip(groups, wanted, strict=True)] == wanted


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def spooler_stores_frames_and_gives_a_beat_for_each_position(dut: Any) -> None:
    unit, design = await start(dut, "spooler", received_ready=1, known=1, replied=0, storing=1)
    longest = SPOOLED_POSITIONS * _POSITION
    for number, count in enumerate(
        (_POSITION, 0, longest, BANDS + 1, longest + _POSITION, 2 * _POSITION - 1)
    ):
        language = random.randrange(1, design.model.vocabulary)
        bands = [any_size(OPERAND_BITS) for _ in range(count)]
        trace = await _send(unit, [language], ends=not bands)
        if number:  # The last request's frames are still in use.
            trace += (waiting := await unit.play([{"request_valid": 1, "has_room": 1}] * _WAIT))
            assert not any(outputs.request_ready or outputs.flush for outputs in waiting)
            trace.append(await unit.cycle(replied=1))
        trace += await _send(unit, bands, ends=True)
        trace += await unit.play([], _WAIT)
        assert (trace[-1].flush, trace[-1].language) == (1, language)
        ids = [outputs.received_payload for outputs in trace if outputs.received_valid]
        assert (len(ids), ids[0]["data"]) == (max(-(-count // _POSITION), 1), language)
        assert not any(beat["last"] or beat["closes"] for beat in ids), (
            "It closed while the writer was storing"
        )
        _check_groups(design, bands, trace)

        closing = await unit.play([{"storing": 0}] * _WAIT)
        [last] = (outputs.received_payload for outputs in closing if outputs.received_valid)
        assert (last["last"], last["closes"], last["partial"]) == (1, 1, not count or count % _POSITION > 0)
