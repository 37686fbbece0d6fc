"""Keys into rows and values into columns of the same few tiles, read while more are written."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden.numbers import WEIGHT_BITS
from utgen_hdl.compiler.timing import RAM_LATENCY
from utgen_tb.units.ports import any_size
from utgen_tb.units.rack import RAM_DEPTH, start

_WRITE_LATENCY = 2  # until it can be read
_UNWRITTEN = 1 << WEIGHT_BITS


@cocotb.test()
async def key_value_buffer_changes_only_the_bytes_written(dut: Any) -> None:
    unit, design = await start(dut, "key_value_buffer")
    geometry, rows = design.geometry, design.geometry.rows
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
        landing = targets[1 - _WRITE_LATENCY :]  # A tile cannot be read while it is written.
        read = random.choice([each for each in range(RAM_DEPTH) if each not in landing])
        payload = write | {"address": address, "values": values}
        cycles.append({"write_valid": valid, "write_payload": payload, "read_address": read})
        states.append(tiles if valid else states[-1])
        targets.append(address)

    trace = await unit.play(cycles, RAM_LATENCY)
    for cycle in range(_WRITE_LATENCY, len(cycles)):
        expected = states[cycle + 1 - _WRITE_LATENCY][cycles[cycle]["read_address"]]
        written = expected != _UNWRITTEN
        assert (np.array(trace[cycle + RAM_LATENCY].read_data)[written] == expected[written]).all(), (
            f"cycle {cycle}"
        )
    assert (states[-1] != _UNWRITTEN).mean() > 0.8
