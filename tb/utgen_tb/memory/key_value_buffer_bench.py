"""Keys into rows and values into columns of the same few tiles, read while more are written."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import OPERAND_BITS, WEIGHT_BITS
from utgen_hdl.isa.timing import VECTOR_STAGE_LATENCY
from utgen_hdl.rtl.memory.key_value_buffer import KeyValueBuffer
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
        read = random.choice([tile for tile in range(RAM_DEPTH) if tile not in landing])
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
    unit, design = await start(dut, "key_value_buffer")
    scales, cycles, expected = np.full((RAM_DEPTH, design.geometry.rows), _UNWRITTEN), [], []
    for _ in range(200):
        (address, read), row = random.sample(range(RAM_DEPTH), 2), random.randrange(design.geometry.rows)
        valid, scale = random.random() < 0.7, random.getrandbits(OPERAND_BITS - 1)
        write = {"scale_write_valid": valid, "scale_write_payload": {"address": address, "row": row}}
        cycles.append(write | {"scale": scale, "scale_address": read})
        expected.append(scales[read].copy())
        if valid:
            scales[address, row] = scale

    trace = await unit.play(cycles, KeyValueBuffer.latency)
    for outputs, word in zip(trace[KeyValueBuffer.latency :], expected, strict=True):
        assert (np.array(outputs.scales) == word)[word != _UNWRITTEN].all()
    assert (scales != _UNWRITTEN).mean() > 0.8


@cocotb.test()
async def external_key_value_buffer_stores_a_heads_scale_with_its_last_group(dut: Any) -> None:
    unit, design = await start(dut, "external_key_value_buffer")
    rows, columns = design.geometry.rows, design.geometry.columns
    cycles: list[dict[str, Any]] = [
        {
            "write_valid": random.getrandbits(1),
            "write_payload": {
                "address": random.randrange(RAM_DEPTH),
                "values": [any_size(WEIGHT_BITS) for _ in range(rows)],
            },
            "scale_write_valid": random.getrandbits(1),
            "scale_write_payload": {"address": random.randrange(RAM_DEPTH), "last": random.getrandbits(1)},
            "scale": random.getrandbits(OPERAND_BITS),
            "fetched_tile": [[any_size(WEIGHT_BITS) for _ in range(columns)] for _ in range(rows)],
            "fetched_scales": [any_size(OPERAND_BITS) for _ in range(rows)],
        }
        for _ in range(60)
    ]
    trace = await unit.play(cycles)
    for cycle in range(VECTOR_STAGE_LATENCY, len(cycles)):
        now, entered, outputs = cycles[cycle], cycles[cycle - VECTOR_STAGE_LATENCY], trace[cycle]
        stored, place = outputs.stored_payload, entered["scale_write_payload"]
        assert outputs.stored_valid == now["write_valid"]
        assert stored["write"].items() >= now["write_payload"].items()
        assert stored["has_scale"] == entered["scale_write_valid"] & place["last"]
        assert (stored["scale"], stored["scale_address"]) == (entered["scale"], place["address"])
        assert (outputs.read_data, outputs.scales) == (now["fetched_tile"], now["fetched_scales"])
