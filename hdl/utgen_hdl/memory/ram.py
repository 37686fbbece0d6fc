"""The one kind of RAM in a core, and the images that fill it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from amaranth import ClockSignal, Instance, Shape, Signal
from amaranth.hdl import ShapeCastable
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import ArrayLike

from utgen_hdl.geometry import ceiling

# `verilog.convert` gives each instance of this type a module of its own, written by `ram_module`.
RAM_INSTANCE = "ram"

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


class Ram(wiring.Component):
    """A synchronous RAM with one read port and, if `writable`, one write port.

    `read_data` is the word at the previous cycle's `read_address`. It is undefined for a word that was never
    written or was being written in that cycle, so no target needs bypass logic. `write_enable` has a bit for
    each `granularity` bits of the word, or a single bit. With `image="weights"`, the initial contents are
    read from the file `NAME_weights.hex`; without, there are none.

    It is written as Verilog directly, and not as an Amaranth memory, so that megabits of weights never pass
    through the generator, and so that its ports are the same in every core for a macro to take its place.
    """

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


def ram_module(ram: Ram, module: str, name: str) -> str:
    """The Verilog of `ram`, as `module` in the core called `name`."""
    ports = ["input wire clk"] + [
        f"{'input wire' if member.flow == In else 'output reg'} "
        f"[{Shape.cast(member.shape).width - 1}:0] {port}"
        for port, member in ram.signature.members.items()
    ]
    lines = [
        f"// {ram.depth} words of {ram.width} bits. Reading takes one cycle.",
        *(["// A word that is read while it is written may have any value."] if ram.writable else []),
        f"module {module} (",
        ",\n".join(f"  {port}" for port in ports),
        ");",
        f"  (* no_rw_check *) reg [{ram.width - 1}:0] ram_words [0:{ram.depth - 1}];",
    ]
    if ram.image is not None:
        lines += ["", f'  initial $readmemh("{image_file(name, ram.image)}", ram_words);']
    lines += ["", "  always @(posedge clk) read_data <= ram_words[read_address];"]
    if ram.writable:
        lines.append("")
        for granule, low in enumerate(range(0, ram.width, ram.granularity)):
            bits = f"[{low + ram.granularity - 1}:{low}]"
            lines.append(
                f"  always @(posedge clk) if (write_enable[{granule}]) "
                f"ram_words[write_address]{bits} <= write_data{bits};"
            )
    return "\n".join([*lines, "endmodule", ""])


def declared_rams(files: Mapping[str, bytes]) -> dict[str, tuple[int, int]]:
    """The depth and width of each module among `files` that `ram_module` wrote."""
    return {
        name.removesuffix(".v"): (int(match[1]), int(match[2]))
        for name, text in files.items()
        if (match := re.match(rb"// (\d+) words of (\d+) bits", text))
    }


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
