"""Results of every size back to back, and a host's exponents between them, against `numbers.exponent`."""

import random
from typing import Any

import cocotb
import numpy as np

from utgen_golden import numbers
from utgen_hdl.isa.codes import Watch
from utgen_hdl.rtl.memory.ram import Ram
from utgen_tb.units.ports import Inputs, any_size, extremes, with_peak
from utgen_tb.units.registry import RAM_DEPTH, start
from utgen_tb.units.stimulus import groups, other_than

_BITS = numbers.DYNAMIC.activation_bits


def _result(vector: Any, rows: int, watch: Watch, word: int, is_operand: bool) -> list[Inputs]:
    """Only the first group's word counts."""
    cycles = [inputs for head, x in enumerate(vector) for inputs in groups(x, rows, watch, head, len(vector))]
    return [
        inputs
        and {
            **inputs,
            "is_operand": is_operand,
            "word": word if inputs["group_payload"]["tag"]["begins"] else None,
        }
        for inputs in cycles
    ]


@cocotb.test()
async def exponent_unit_finds_and_keeps_each_exponent(dut: Any) -> None:
    unit, design = await start(dut, "exponent_unit")
    rows, latency = design.geometry.rows, design.timing.exponent
    peaks = [peak for bits in range(12, _BITS + 1) for peak in (*extremes(bits), any_size(_BITS))] * 2
    cycles: list[Inputs] = []
    watched, kept = {}, {}  # by the cycle from which each can be used
    for peak in random.sample(peaks, len(peaks)):
        heads, size = random.randint(1, design.model.options.heads), random.randint(1, rows + 1)
        vector, word = np.reshape(with_peak(peak, heads * size), (heads, size)), random.randrange(RAM_DEPTH)
        watch, is_operand = other_than(Watch.NONE), random.random() < 0.6
        cycles += _result(vector, rows, watch, word, is_operand)
        exponent, due = numbers.exponent(vector).item(), len(cycles) - 1 + latency
        if Watch.EXPONENT in watch:
            watched[due] = exponent
        if is_operand:
            kept[due] = word, exponent
        if random.random() < 0.1:
            word, exponent = random.randrange(RAM_DEPTH), random.randint(0, numbers.DYNAMIC.spare_bits)
            cycles += [{}] * latency + [
                {"given_valid": 1, "given_payload": {"word": word, "exponent": exponent}}
            ]
            kept[len(cycles)] = word, exponent

    # A word is read as soon as it has been kept, and any word at other times.
    cycles += [{}] * latency
    reads = [kept[cycle][0] if cycle in kept else random.randrange(RAM_DEPTH) for cycle in range(len(cycles))]
    trace = await unit.play(
        [{**inputs, "read_address": read} for inputs, read in zip(cycles, reads, strict=True)], Ram.latency
    )
    held = None
    words: dict[int, int] = {}
    for cycle, read in enumerate(reads):
        held = watched.get(cycle, held)
        assert held is None or trace[cycle].watched == [held], f"cycle {cycle}"
        words.update([kept[cycle]] if cycle in kept else [])
        is_being_written = cycle + 1 in kept and kept[cycle + 1][0] == read
        if read in words and not is_being_written:
            assert trace[cycle + Ram.latency].stored == words[read], f"cycle {cycle}"
