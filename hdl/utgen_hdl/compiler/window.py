"""Lays the memories out in a window of external memory, and moves each instruction's addresses there."""

from collections.abc import Sequence
from dataclasses import replace

from utgen_golden.support.errors import InputError
from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.frames import checksum_indexing, mark_frames
from utgen_hdl.compiler.image_header import loaded_bytes
from utgen_hdl.compiler.images import SEAL_BYTES
from utgen_hdl.isa import checksum
from utgen_hdl.isa.addresses import Address, Memory, Port
from utgen_hdl.isa.codes import Watch
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.isa.header import LINE_BYTES, VARIANT_BITS
from utgen_hdl.isa.instructions import Instruction, Work
from utgen_hdl.memory_port import BUS_BITS, PAGE_BYTES, ChecksumTable, MemoryPort, Window

_HEADER_BYTES = 2 * SEAL_BYTES  # the first seal, and the file's tag
_IMAGE = (Memory.CONSTANTS, Memory.SCALES, Memory.BIASES, Memory.BLOCK_SCALES, Memory.WEIGHTS)
_ROOM = (Memory.CACHE, Memory.CACHE_SCALES, Memory.SPILLS)


def move_to_window(design: Design, port: MemoryPort) -> Design:
    """So far, each of its addresses counts from the start of its own memory."""
    design = mark_frames(design)
    window = _lay_out(design, port)
    _require_fit(design, window)
    instructions = tuple(_relocate(design, window))
    return replace(design, executable=replace(design.executable, instructions=instructions, window=window))


def _lay_out(design: Design, port: MemoryPort) -> Window:
    """The image is the same for every bus and any ports that a tile is as wide as. Each end has a seal."""
    sizes, depths, starts = design.config.word_bytes, design.executable.depths, {}
    line, indexing = max(*sizes.values(), BUS_BITS[-1] // 8, port.read_bytes), checksum_indexing(design)

    def place(memories: Sequence[Memory], end: int) -> int:
        for memory in filter(sizes.__contains__, memories):
            starts[memory] = ceiling(end, line) * line
            end = starts[memory] + depths.get(memory, 0) * sizes[memory]
        return end

    if design.capacity:
        indexing = {memory: (shift, VARIANT_BITS) for memory, (shift, _) in indexing.items()}
    spans, end = {}, (loaded_bytes(design) if design.capacity else _HEADER_BYTES) // checksum.BYTES
    for memory in filter(sizes.__contains__, _IMAGE):
        shift, variant_bits = indexing[memory]
        spans[memory] = range(end, end + (ceiling(depths[memory], 1 << shift) + 1 << variant_bits))
        end = spans[memory].stop
    image_bytes = ceiling(place(_IMAGE, end * checksum.BYTES) + SEAL_BYTES, line) * line
    tables = {}
    for memory, span in spans.items():
        shift, variant_bits = indexing[memory]
        skipped = starts[memory] // sizes[memory] >> shift << variant_bits
        tables[memory] = ChecksumTable(span.start - skipped, shift, variant_bits, span.stop)
    whole = ceiling(place(_ROOM, image_bytes), PAGE_BYTES) * PAGE_BYTES
    return Window(port, starts, image_bytes, whole, tables)


def _require_fit(design: Design, window: Window) -> None:
    port, longest = window.port, max(design.config.word_bytes.values())
    if longest > port.burst_bytes:
        raise InputError(
            f"{design.geometry.lanes} lanes take {longest} bytes at once, and a burst brings "
            f"{port.burst_bytes}; give fewer --lanes, or more --bus-bits or --burst-beats"
        )
    if design.capacity and port.read_bytes > LINE_BYTES:
        raise InputError(
            f"a general core's ports have at most {8 * LINE_BYTES} bits together; "
            "give fewer --ports or --bus-bits"
        )
    if window.bytes > 1 << port.address_bits:
        needed = (window.bytes - 1).bit_length()
        raise InputError(
            f"the core needs {window.bytes:,} bytes of memory; give --address-bits {needed} or more"
        )


def _relocate(design: Design, window: Window) -> list[Instruction]:
    def moved(work: Work, port: Port, address: Address) -> Address:
        if Watch.SEAL in work.watch:  # Its base is 0 or -1.
            return Address(address.base % (window.image_bytes // SEAL_BYTES))
        if (memory := work.memory(port)) in window.starts:
            return replace(
                address, base=address.base + window.starts[memory] // design.config.word_bytes[memory]
            )
        return address

    return [
        replace(item, addresses={port: moved(item, port, at) for port, at in item.addresses.items()})
        if isinstance(item, Work)
        else item
        for item in design.executable.instructions
    ]
