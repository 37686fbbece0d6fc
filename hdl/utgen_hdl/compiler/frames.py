"""Divides what a program reads from its image into frames, each of which has a checksum.

A frame is a sequence of words that one port reads, and that is known when the image is made. It is as long as
can be: all the tables between two branches, or one row of a table that is looked up. Where the order depends
on the request, each word is a frame. A core finds the checksum from the address of the frame's last word.
"""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, zip_longest

import numpy as np

from utgen_hdl.compiler.design import Design
from utgen_hdl.isa.addresses import RINGS, Address, Counter, Memory, Port
from utgen_hdl.isa.codes import Framing, Watch
from utgen_hdl.isa.effects import ends_run, layer_counts
from utgen_hdl.isa.instructions import Control, Instruction, Work
from utgen_hdl.perf.traffic import Addresses, Traffic


@dataclass(frozen=True, eq=False)
class Frames:
    """Those that instruction `closer` ends. Each has these `words`, moved on by one of the `offsets`."""

    port: Port
    closer: int
    words: Addresses
    offsets: Addresses  # [layers, rows]

    @property
    def ends(self) -> Addresses:
        return self.words[-1] + self.offsets


def mark_frames(design: Design) -> Design:
    """Give every read of the image its `framing`, and then its `variant`."""
    instructions = list(design.instructions)

    def mark(index: int, port: Port, framing: Framing, variant: int = 0) -> None:
        work = instructions[index]
        assert isinstance(work, Work)
        address = replace(work.addresses[port], framing=framing, variant=variant)
        instructions[index] = replace(work, addresses=work.addresses | {port: address})

    def marked() -> Design:
        return replace(design, executable=replace(design.executable, instructions=tuple(instructions)))

    for run in _runs(design.instructions):
        for port in RINGS:
            reads = [(index, work) for index, work in run if _reads_image(work, port)]
            for (index, work), following in zip_longest(reads, [work for _, work in reads[1:]]):
                mark(index, port, _framing(design, port, work, following))

    # Other frames may end at the same word, as a tied head does with its last row. All such end at a table's
    # last word, if anywhere.
    taken: dict[tuple[Port, int, int], bytes] = {}
    for found in all_frames(framed := marked()):
        lasts = dict.fromkeys(found.ends[:, -1].tolist(), (found.words - found.words[-1]).tobytes())
        variant = next(
            variant
            for variant in count()
            if all(taken.get((found.port, end, variant), words) == words for end, words in lasts.items())
        )
        taken |= {(found.port, end, variant): words for end, words in lasts.items()}
        mark(found.closer, found.port, closing_address(framed, found).framing, variant)
    return marked()


def all_frames(design: Design) -> Iterator[Frames]:
    """Of a program that has been marked."""
    instructions, layers = design.instructions, layer_counts(design.instructions)
    for port, memory in design.config.rings.items():
        bounds, begun = _table_bounds(design, memory), []
        for index, work in enumerate(instructions):
            address = work.addresses.get(port) if isinstance(work, Work) else None
            if not isinstance(work, Work) or address is None or address.framing is Framing.NONE:
                continue
            table = bisect(bounds, address.base)
            if address.framing is Framing.EACH_WORD:
                words, rows = np.array([bounds[table - 1]]), np.arange(bounds[table] - bounds[table - 1])
            else:
                traffic = Traffic(design.config, work, keys=0)
                begun.append(traffic.addresses(port, traffic.groups))
                if address.framing is Framing.CONTINUES:
                    continue
                words, rows, begun = np.concatenate(begun), np.array([0]), []
                if stride := _row_stride(address):
                    rows = np.arange(0, bounds[table] - words[-1], stride)
            stride = address.stride(Counter.LAYER)
            yield Frames(
                port, index, words, np.arange(layers[index] if stride else 1)[:, None] * stride + rows
            )


def closing_address(design: Design, frames: Frames) -> Address:
    work = design.instructions[frames.closer]
    assert isinstance(work, Work)
    return work.addresses[frames.port]


def checksum_indexing(design: Design) -> dict[Memory, tuple[int, int]]:
    """For each memory, the low address bits that no two frames' ends need, and the bits of a variant."""
    ends: dict[Memory, list[Addresses]] = {
        memory: [np.array([-1])] for memory in design.config.rings.values()
    }
    variants = defaultdict[Memory, int](int)
    for frames in all_frames(design):
        memory = RINGS[frames.port]
        ends[memory].append(frames.ends.ravel())
        variants[memory] = max(variants[memory], closing_address(design, frames).variant)
    indexing = {}
    for memory, found in ends.items():
        gap = np.diff(np.unique(np.concatenate(found))).min(initial=design.executable.depths[memory])
        indexing[memory] = int(gap).bit_length() - 1, variants[memory].bit_length()
    return indexing


def _runs(instructions: tuple[Instruction, ...]) -> Iterator[list[tuple[int, Work]]]:
    """Runs that nothing jumps into. No frame may be open when a token leaves."""
    targets = {control.target for control in instructions if isinstance(control, Control)}
    run: list[tuple[int, Work]] = []
    for index, instruction in enumerate(instructions):
        if isinstance(instruction, Work):
            run.append((index, instruction))
        if ends_run(instruction) or index + 1 in targets:
            yield run
            run = []


def _reads_image(work: Work, port: Port) -> bool:
    return port in work.addresses and work.memory(port) is RINGS[port] and Watch.SEAL not in work.watch


def _framing(design: Design, port: Port, work: Work, following: Work | None) -> Framing:
    """`following` is the next to read the image through this port, if it surely will."""
    address = work.addresses[port]
    follows_keys = port is not Port.CONSTANTS and work.rows == 0
    if follows_keys or (work.together and not work.serves_all(port)):
        return Framing.EACH_WORD
    if following is None or following.addresses[port].terms != address.terms or _row_stride(address):
        return Framing.ENDS
    are_read_once = not design.slots.several or (work.serves_all(port) and following.serves_all(port))
    return Framing.CONTINUES if are_read_once else Framing.ENDS


def _row_stride(address: Address) -> int:
    """0, unless it looks a row up."""
    strides = [term.stride for term in address.terms if term.counter is not Counter.LAYER]
    assert len(strides) <= 1, "A table has one index"
    return sum(strides)


def _table_bounds(design: Design, memory: Memory) -> list[int]:
    executable = design.executable
    first = design.window.starts[memory] // design.config.word_bytes[memory] if design.window else 0
    starts = {table.address for table in executable.tables if table.memory is memory}
    return sorted(first + bound for bound in {0, *starts, executable.depths[memory]})
