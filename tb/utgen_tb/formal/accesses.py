"""Which K or V each instruction writes or reads."""

from collections.abc import Iterator
from typing import NamedTuple

from utgen_golden.ir.fused import Feed
from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.instructions import Work


class Access(NamedTuple):
    """An instruction, at one turn of its loop over layers, and the K or V that it writes or reads there."""

    instruction: int
    layer: int
    heads: int
    shares: bool
    turns: int  # heads that take them at each tile
    accumulates: bool
    tensor: int
    is_value: bool
    causal: bool  # or else it is the source's
    by_step: bool  # whether the tensor is kept for each step
    in_coda: bool
    length: int  # in positions


def accesses(design: Design, *, reads: bool) -> Iterator[Access]:
    """What each tensor is comes from the model's program, and never from the addresses that are on trial."""
    program = design.model.program
    operations = {operation.label: operation for operation in program}
    values = {operation.cache for operation in program if operation.feed is Feed.VALUES}
    tensors = {
        operation.result: (
            side.causal,
            side.causal and region is side.step,
            region is side.after,
            side.max_length,
        )
        for side in program.sides
        for region in side.regions.values()
        for operation in region
        if operation.is_cached
    }
    labels, turns = design.tensors, design.turns
    for address, work in enumerate(design.executable.instructions):
        if isinstance(work, Work) and (work.reads_cache if reads else work.is_cached):
            # An accumulation is for the tensor that the next instruction makes.
            for layer, label in enumerate(labels[address + work.accumulates]):
                tensor = operations[label].cache or operations[label].result
                number = list(tensors).index(tensor)
                order = work.heads, work.shares, turns[address], work.accumulates
                yield Access(address, layer, *order, number, tensor in values, *tensors[tensor])
