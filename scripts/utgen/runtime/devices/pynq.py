"""A Zynq, from its own processor, through PYNQ."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from utgen.runtime.devices.device import Device
from utgen_golden.support.errors import InputError
from utgen_golden.support.large import PIECE_BYTES, Contents, blocks
from utgen_hdl.memory_port import PAGE_BYTES
from utgen_hdl.rtl.host.registers import ADDRESS_BITS


class Zynq(Device):
    """`buffer` is contiguous memory from `pynq.allocate`, or None for a core that needs none."""

    def __init__(self, mmio: Any, buffer: Any) -> None:
        self._mmio, self._buffer = mmio, buffer
        address = 0 if buffer is None else int(buffer.device_address)
        self._start = -address % PAGE_BYTES
        self.base = address + self._start

    def read(self, offset: int) -> int:
        return int(self._mmio.read(offset))

    def write(self, offset: int, word: int) -> None:
        self._mmio.write(offset, int(word))

    def fetch(self, offset: int, length: int) -> bytes:
        self._buffer.invalidate()
        return bytes(self._buffer[self._start + offset :][:length])

    def store(self, offset: int, data: bytes) -> None:
        self._put(offset, data)
        self._buffer.flush()

    def install(self, image: Contents) -> None:
        """A new buffer holds nothing of worth, and each flush is of all of it."""
        for start, block in blocks(image, PIECE_BYTES):
            self._put(start, block)
        self._buffer.flush()

    def _put(self, offset: int, data: bytes) -> None:
        self._buffer[self._start + offset :][: len(data)] = np.frombuffer(data, np.uint8)


@contextmanager
def zynq(address: int, window_bytes: int, bitstream: str | None) -> Iterator[Zynq]:
    """`address` is that of the core's registers."""
    try:
        pynq = import_module("pynq")
    except ImportError:
        raise InputError("A PYNQ device needs the package pynq: run utgen on the board, as root.") from None
    try:
        if bitstream:
            pynq.Overlay(bitstream)
        mmio = pynq.MMIO(address, 1 << ADDRESS_BITS)
        buffer = pynq.allocate((window_bytes + PAGE_BYTES,), dtype=np.uint8) if window_bytes else None
    except (RuntimeError, OSError, MemoryError) as error:
        raise InputError(
            f"PYNQ says: {error}. It needs root, a loaded bitstream, and {window_bytes >> 20:,} MiB of "
            "contiguous memory, which the kernel's argument cma= sets."
        ) from None
    try:
        yield Zynq(mmio, buffer)
    finally:
        if buffer is not None:
            buffer.freebuffer()
