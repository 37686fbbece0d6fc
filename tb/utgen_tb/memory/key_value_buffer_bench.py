"""Keys into rows and values into columns of the same few tiles, read while more are written."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_hdl.rtl.memory.key_value_buffer import KeyValueBuffer, KeyValueScales
from utgen_tb.units.ports import any_size
from utgen_tb.units.registry import RAM_DEPTH, start

_UNWRITTEN = 1 << OPERAND_BITS


@cocotb.test()
async def key_value_buffer_changes_only_the_bytes_written(dut: Any) -> None:
    unit, design = await start(dut, "key_value_buffer")
    geometry, rows, write_latency = design.geometry, design.geometry.rows, design.timing.cache
    states = [np.full((RAM_DEPTH, rows, geometry.columns), _UNWRITTEN)]  # before each cycle's write
    cycles: list[dict[str, Any]] = []
    targets: list[int] = []
    for _ in range(200):
        tiles, address, valid = states[-1].copy(), random.randrange(RAM_DEPTH), random.random() < 0.7
        values = [any_size(WEIGHT_BITS) for _ in range(rows)]
        row, bank, column = map(random.randrange, (rows, geometry.banks, geometry.columns))
        if random.getrandbits(1):
            tiles[address, :, column] = values
            write = {"is_value": 1, "column": column}
        else:
            tiles[address, row, bank * rows : (bank + 1) * rows] = values
            write = {"is_value": 0, "row": row, "bank": bank}
        landing = targets[1 - write_latency :]  # A tile cannot be read while it is written.
        read = random.choice([each for each in range(RAM_DEPTH) if each not in landing])
        payload = write | {"address": address, "values": values}
        cycles.append({"write_valid": valid, "write_payload": payload, "read_address": read})
        states.append(tiles if valid else states[-1])
        targets.append(address)

    trace = await unit.play(cycles, KeyValueBuffer.latency)
    for cycle in range(write_latency, len(cycles)):
        expected = states[cycle + 1 - write_latency][cycles[cycle]["read_address"]]
        written = expected != _UNWRITTEN
        assert (
            np.array(trace[cycle + KeyValueBuffer.latency].read_data)[written] == expected[written]
        ).all(), f"cycle {cycle}"
    assert (states[-1] != _UNWRITTEN).mean() > 0.8


@cocotb.test()
async def key_value_scales_change_one_position_at_a_time(dut: Any) -> None:
    unit, design = await start(dut, "key_value_scales")
    scales, cycles, expected = np.full((RAM_DEPTH, design.geometry.rows), _UNWRITTEN), [], []
    for _ in range(200):
        (address, read), row = random.sample(range(RAM_DEPTH), 2), random.randrange(design.geometry.rows)
        valid, scale = random.random() < 0.7, random.getrandbits(OPERAND_BITS - 1)
        payload = {"address": address, "row": row, "scale": scale}
        cycles.append({"write_valid": valid, "write_payload": payload, "read_address": read})
        expected.append(scales[read].copy())
        if valid:
            scales[address, row] = scale

    trace = await unit.play(cycles, KeyValueScales.latency)
    for outputs, word in zip(trace[KeyValueScales.latency :], expected, strict=True):
        assert (np.array(outputs.read_data) == word)[word != _UNWRITTEN].all()
    assert (scales != _UNWRITTEN).mean() > 0.8
