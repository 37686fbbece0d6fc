"""What several units take in: the groups of a result, and the beats of an instruction."""

import random
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.codes import Watch
from utgen_hdl.isa.instructions import Work
from utgen_tb.units.ports import Inputs, bit_mask


def watch_flags(watch: Watch) -> dict[str, bool]:
    return {str(unit.name).lower(): unit in watch for unit in Watch}


def other_than(watch: Watch) -> Watch:
    """Any of the flags that ask other units to watch."""
    return Watch(random.getrandbits(len(Watch))) & ~watch


def groups(vector: Sequence[int], rows: int, watch: Watch, head: int = 0, heads: int = 1) -> Iterator[Inputs]:
    """A cycle for each group of one head as it leaves the vector stage, now and then after a gap."""
    for low in range(0, len(vector), rows):
        yield from [{}] * random.choice([0, 0, 0, 2])
        first, last = low == 0, low + rows >= len(vector)
        tag = {
            "watch": watch_flags(watch),
            "head": head,
            "first": first,
            "last": last,
            "begins": first and head == 0,
            "ends": last and head == heads - 1,
            "mask": bit_mask(len(vector) - low, rows),
        }
        values = [*vector[low : low + rows], *[0] * rows][:rows]
        yield {"group_valid": 1, "group_payload": {"tag": tag, "values": values}}


def with_first(cycles: Iterator[Inputs], **given: Any) -> Iterator[Inputs]:
    """Adds inputs to the cycle of a head's first group."""
    return (
        {**inputs, **given} if inputs and inputs["group_payload"]["tag"]["first"] else inputs
        for inputs in cycles
    )


def beats(address: int, work: Work, design: Design, keys: int) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """For each beat: its group of rows, its word of columns, and what the sequencer says of it."""
    geometry = design.geometry
    last_group, last_word = work.groups(geometry, keys) - 1, work.period(geometry, keys) - 1
    for head, group, word in product(range(work.heads), range(last_group + 1), range(last_word + 1)):
        beat = {
            "instruction": address,
            "head": head,
            "rows": (work.rows or keys) - group * geometry.rows,
            "columns": (work.columns or keys) - word * geometry.columns,
            "last_head": head == work.heads - 1,
            "fresh_cache": not work.shares or head % design.model.group_size == 0,
            "first_row": group == 0,
            "last_row": group == last_group,
            "first_column": word == 0,
            "last_column": word == last_word,
        }
        yield group, word, beat
