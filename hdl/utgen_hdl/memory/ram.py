"""The one kind of RAM in a core, and the images that fill it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from amaranth import ClockSignal, Instance, Shape, Signal
from amaranth.hdl import ShapeCastable
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike

from utgen_hdl.geometry import ceiling

# The export points each instance of this type at a module that it writes for the RAM's form.
RAM_INSTANCE = "ram"

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


class Form(NamedTuple):
    """All that tells one RAM's module from another's. One that cannot be written has no `enables`."""

    depth: int
    width: int
    enables: int
    image: str | None


class Ram(wiring.Component):
    """A synchronous RAM with one read port and, if `writable`, one write port.

    `read_data` is the word at the previous cycle's `read_address`. It is undefined for a word that was never
    written or was being written in that cycle, so no target needs bypass logic. `write_enable` has a bit for
    each `granularity` bits of the word, or a single bit. With `image="weights"`, the initial contents are
    read from the file `NAME_weights.hex`; without, there are none.

    It is written as Verilog directly, and not as an Amaranth memory, so that megabits of weights never pass
    through the generator, and so that its ports are the same in every core for a macro to take its place.
    """

    latency = 1

    read_address: Signal
    read_data: Any
    write_address: Signal
    write_data: Any
    write_enable: Signal

    def __init__(
        self,
        shape: int | Shape | ShapeCastable,
        depth: int,
        *,
        granularity: int | None = None,
        writable: bool = True,
        image: str | None = None,
    ) -> None:
        self.width = Shape.cast(shape).width
        self.depth = depth
        self.granularity = granularity or self.width
        self.writable = writable
        self.image = image
        if self.width < 1 or depth < 1 or self.width % self.granularity:
            raise ValueError(f"No RAM has {depth} words of {self.width} bits in granules of {granularity}")
        if not writable and image is None:
            raise ValueError("A RAM that cannot be written needs an image")

        address = _address_width(depth)
        members = {"read_address": In(address), "read_data": Out(shape)}
        if writable:
            granules = self.width // self.granularity
            members |= {"write_address": In(address), "write_data": In(shape), "write_enable": In(granules)}
        super().__init__(members)

    @property
    def form(self) -> Form:
        return Form(
            self.depth, self.width, self.width // self.granularity if self.writable else 0, self.image
        )

    def elaborate(self, platform: object) -> Instance:
        ports = [
            ("i" if member.flow == In else "o", name, getattr(self, name))
            for name, member in self.signature.members.items()
        ]
        return Instance(RAM_INSTANCE, ("i", "clk", ClockSignal()), *ports, p_ram=self)


def _address_width(depth: int) -> int:
    return max(1, (depth - 1).bit_length())


def image_file(name: str, image: str) -> str:
    """The file from which the core called `name` reads `image`."""
    return f"{name}_{image}.hex"


def image_text(words: ArrayLike, bits: int | Sequence[int]) -> bytes:
    """The `$readmemh` text of an array with a row for each word and a column for each of its fields.

    `bits` is the width of every field, or of each. Field 0 takes the lowest bits, and a negative value is
    stored in two's complement. A field wider than 63 bits needs a list of Python's integers.
    """
    fields = np.asarray(words, None if isinstance(words, np.ndarray) else object)
    fields = fields.reshape(len(fields), -1)
    widths = np.broadcast_to(bits, fields.shape[1]).tolist()
    digits = ceiling(sum(widths), 4)
    planes = np.zeros((4 * digits, len(fields)), np.uint8)
    low = 0
    for column, width in zip(np.ascontiguousarray(fields.T), widths, strict=True):
        if not -(1 << width >> 1) <= int(column.min()) <= int(column.max()) < 1 << width:
            raise ValueError(f"Values from {column.min()} to {column.max()} do not fit {width} bits")
        values = column.astype(np.int64 if width < 64 else object)
        for bit in range(width):
            planes[low + bit] = (values >> bit) & 1
        low += width
    nibbles = planes[0::4] | planes[1::4] << 1 | planes[2::4] << 2 | planes[3::4] << 3
    text = np.full((len(fields), digits + 1), ord("\n"), np.uint8)
    text[:, :-1] = _HEX_DIGITS[nibbles[::-1].T]
    return text.tobytes()
