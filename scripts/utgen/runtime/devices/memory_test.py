"""Tests a board's memory from the host, and then through the core's own port. A failure names its cause."""

import os
from collections.abc import Mapping

from utgen.runtime.devices.device import BLOCK_BYTES, Device
from utgen.runtime.driver import Driver
from utgen_golden.support.errors import CheckFailed
from utgen_hdl.memory_port import Window
from utgen_hdl.rtl.dma.prober import PROBE_SHIFT
from utgen_hdl.rtl.host import registers

_WORD = 4
_POLLS = 1000
_EVICTING_BYTES = 1 << 20
_BASE = "Check that the core's port reaches that memory, at that address, and has all its high address bits."


class MemoryTest:
    """It overwrites the window. The core writes only once it has read right, so never to another's memory."""

    def __init__(self, device: Device, driver: Driver, window: Window) -> None:
        self._device, self._driver, self._window = device, driver, window
        bits = range(window.port.bus_bytes.bit_length() - 1, (window.bytes - 1).bit_length())
        self._pairs = {bit: pair for bit in bits if max(pair := self._differing_in(bit)) < window.bytes}
        places = sorted({0, *(place for pair in self._pairs.values() for place in pair)})
        self._marks = {place: os.urandom(_WORD) for place in places}  # An earlier test's must not pass.

    def from_the_host(self) -> None:
        self._device.prepare_memory()
        self._device.forget_image()
        for place, mark in self._marks.items():
            self._device.store(place, mark)
        found = {place: self._device.fetch(place, _WORD) for place in self._marks}
        self._look_for_a_stuck_bit(found, "between the host and the memory")
        if found != self._marks:
            raise CheckFailed(
                "The host does not read back what it wrote. Check the DRAM's clock and calibration."
            )

    def reads(self) -> None:
        found = self._probe_marks()
        if found == self._marks:
            return
        self._look_for_a_stuck_bit(found, "of the core's port")
        self._evict()
        if self._count_right(self._probe_marks()) > self._count_right(found):
            raise CheckFailed(
                "The core sees what the host wrote only after many more writes: a cache is not flushed. "
                "Flush it after each write, or make the window uncached."
            )
        if self._count_right(found):
            raise CheckFailed(
                "The core reads only some of what the host wrote. Check its port's width and timing, and "
                "that the memory is as large as the window."
            )
        raise CheckFailed(
            f"The core finds none of the host's words at {self._device.base:#x}: the base is wrong. {_BASE}"
        )

    def writes(self) -> None:
        """A core writes single bytes of K and V, so the memory must leave the others alone."""
        size = self._window.port.bus_bytes
        last, ones = self._window.bytes - size, b"\xff" * size
        self._device.store(last, ones)
        self._order(last, registers.CLEARS.mask)
        wanted, seen = b"\0" + ones[1:], self._probe(last)
        if seen == ones[:_WORD]:
            raise CheckFailed("The core's write did not arrive. Check its port's write channels.")
        if seen != wanted[:_WORD] or self._device.fetch(last, size)[1:] != wanted[1:]:
            raise CheckFailed(
                "A write of one byte changed others: the byte strobes are lost. Connect m_axi_wstrb, and the "
                "DRAM's data masks."
            )

    def _differing_in(self, bit: int) -> tuple[int, int]:
        """The first two places whose addresses differ in that bit alone."""
        base, weight = self._device.base, 1 << bit
        low = weight - base % weight if base & weight else 0
        return low, low + weight

    def _look_for_a_stuck_bit(self, found: Mapping[int, bytes], where: str) -> None:
        for bit, (low, high) in self._pairs.items():
            if found[low] == found[high] and found[low] in (self._marks[low], self._marks[high]):
                raise CheckFailed(f"Address bit {bit} {where} is stuck, or not connected.")

    def _evict(self) -> None:
        filler = bytearray(min(self._window.bytes, _EVICTING_BYTES))
        for place, mark in self._marks.items():
            if place < len(filler):
                filler[place : place + _WORD] = mark
        for start in range(0, len(filler), BLOCK_BYTES):
            self._device.store(start, bytes(filler[start : start + BLOCK_BYTES]))

    def _count_right(self, found: Mapping[int, bytes]) -> int:
        return sum(found[place] == mark for place, mark in self._marks.items())

    def _probe_marks(self) -> dict[int, bytes]:
        return {place: self._probe(place) for place in self._marks}

    def _probe(self, place: int) -> bytes:
        self._order(place)
        return self._driver.read(registers.PROBED).to_bytes(_WORD, "little")

    def _order(self, place: int, flags: int = 0) -> None:
        driver, address = self._driver, self._device.base + place
        driver.write(registers.PROBE, place >> PROBE_SHIFT | flags)
        if all(registers.PROBING.of(driver.read(registers.ACTIVITY)) for _ in range(_POLLS)):
            raise CheckFailed(f"Nothing answers the core at {address:#x}. Check its port's clock and reset.")
        if driver.read(registers.FAULT):
            raise CheckFailed(f"The core gets a bus error at {address:#x}: the base is wrong. {_BASE}")
