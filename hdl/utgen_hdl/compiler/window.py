"""Lays the memories out in a window of external memory, and moves each instruction's addresses there."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from utgen_golden.numbers import Formats
from utgen_hdl.compiler.executable import Window
from utgen_hdl.compiler.images import SEAL_BYTES, external_word_bytes
from utgen_hdl.geometry import Geometry, ceiling
from utgen_hdl.isa.addresses import Address, Memory, Port
from utgen_hdl.isa.instructions import Instruction, Watch, Work
from utgen_hdl.memory_port import BUS_BITS, PAGE_BYTES, MemoryPort
from utgen_support.errors import InputError

_IMAGE = (Memory.CONSTANTS, Memory.SCALES, Memory.BIASES, Memory.BLOCK_SCALES, Memory.WEIGHTS)
_ROOM = (Memory.CACHE, Memory.CACHE_SCALES, Memory.SPILLS)


def lay_out(port: MemoryPort, depths: Mapping[Memory, int], geometry: Geometry, formats: Formats) -> Window:
    """The image is the same for every bus. A seal at either end shows that it is this core's, and whole."""
    sizes, starts = external_word_bytes(geometry, formats), {}
    line = max(*sizes.values(), BUS_BITS[-1] // 8)

    def place(memories: Sequence[Memory], end: int) -> int:
        for memory in filter(sizes.__contains__, memories):
            starts[memory] = ceiling(end, line) * line
            end = starts[memory] + depths.get(memory, 0) * sizes[memory]
        return end

    image_bytes = ceiling(place(_IMAGE, SEAL_BYTES) + SEAL_BYTES, line) * line
    return Window(port, starts, image_bytes, ceiling(place(_ROOM, image_bytes), PAGE_BYTES) * PAGE_BYTES)


def require_fit(window: Window, geometry: Geometry, formats: Formats) -> None:
    port, longest = window.port, max(external_word_bytes(geometry, formats).values())
    if longest > port.burst_bytes:
        raise InputError(
            f"{geometry.lanes} lanes take {longest} bytes at once, and a burst brings {port.burst_bytes}; "
            "give fewer --lanes, or more --bus-bits or --burst-beats"
        )
    if window.bytes > 1 << port.address_bits:
        needed = (window.bytes - 1).bit_length()
        raise InputError(
            f"the core needs {window.bytes:,} bytes of memory; give --address-bits {needed} or more"
        )


def relocate(
    instructions: Sequence[Instruction], window: Window, geometry: Geometry, formats: Formats
) -> list[Instruction]:
    sizes = external_word_bytes(geometry, formats)

    def moved(work: Work, port: Port, address: Address) -> Address:
        if Watch.SEAL in work.watch:  # Its base is 0 or -1.
            return Address(address.base % (window.image_bytes // SEAL_BYTES))
        if (memory := work.memory(port)) in window.starts:
            return replace(address, base=address.base + window.starts[memory] // sizes[memory])
        return address

    return [
        replace(each, addresses={port: moved(each, port, at) for port, at in each.addresses.items()})
        if isinstance(each, Work)
        else each
        for each in instructions
    ]
