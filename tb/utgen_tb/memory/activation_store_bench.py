"""Groups, banks and a host's elements written at random, with all three read ports busy."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_hdl.rtl.memory.activation_store import ActivationStore
from utgen_tb.units.ports import any_size
from utgen_tb.units.registry import RAM_DEPTH, start

_UNWRITTEN = 1 << 40


@cocotb.test()
async def activation_store_returns_what_was_written(dut: Any) -> None:
    unit, design = await start(dut, "activation_store")
    geometry, rows, bits = design.geometry, design.geometry.rows, design.model.formats.activation_bits
    vectors, words = (np.full((RAM_DEPTH, size), _UNWRITTEN) for size in (rows, geometry.columns))
    cycles, expected = [], []
    for _ in range(200):
        # What is being written cannot be read.
        (group, *other_groups), (word, *other_words) = (
            random.sample(range(RAM_DEPTH), RAM_DEPTH) for _ in range(2)
        )
        source, residual, operand = *random.choices(other_groups, k=2), other_words[0]
        expected.append(
            {
                "source": vectors[source].copy(),
                "residual": vectors[residual].copy(),
                "operands": words[operand].copy(),
            }
        )

        values = [any_size(bits) for _ in range(rows)]
        inputs = {
            "values": values,
            "source_address": source,
            "residual_address": residual,
            "operand_address": operand,
        }
        if design.host_encoder and random.random() < 0.3:
            column = random.randrange(geometry.columns)
            words[word, column] = value = any_size(bits)
            inputs |= {
                "element_valid": 1,
                "element_payload": {"word": word, "column": column, "value": value},
            }
        else:
            if random.getrandbits(1):
                vectors[group] = values
                inputs |= {"vector_write_valid": 1, "vector_write_payload": group}
            if random.getrandbits(1):
                bank = random.randrange(geometry.banks)
                words[word, bank * rows : (bank + 1) * rows] = values
                inputs |= {"operand_write_valid": 1, "operand_write_payload": {"word": word, "bank": bank}}
        cycles.append(inputs)

    trace = await unit.play(cycles, ActivationStore.latency)
    for outputs, ports in zip(trace[ActivationStore.latency :], expected, strict=True):
        for port, word_read in ports.items():
            written = word_read != _UNWRITTEN
            assert (np.array(getattr(outputs, port))[written] == word_read[written]).all(), port
    assert _UNWRITTEN not in vectors and _UNWRITTEN not in words
