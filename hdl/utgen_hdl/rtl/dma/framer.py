"""Ends a run at each frame's last word, and asks for the frame's checksum next."""

from typing import NamedTuple

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.dma.coalescer import Coalescer, run_layout
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, handshake, record, register, shift_right


class Role(enum.Enum, shape=2):
    """What a word that is read has to do with a frame. A run has the role of its last word."""

    NONE = 0  # a seal, or what the core wrote itself
    INSIDE = 1
    LAST = 2
    CHECKSUM = 3


class Checksums(NamedTuple):
    """A `ChecksumTable`, whose base counts modulo 2 to the 32nd."""

    base: Trait
    shift: Trait
    variant_bits: int
    end: int


def read_layout(words: int, table: Checksums) -> data.StructLayout:
    return data.StructLayout({"address": counter(words), "role": Role, "variant": max(table.variant_bits, 1)})


class Framer(wiring.Component):
    """A coalescer, whose `runs` each have a `role`. After a frame's last comes a run in `checksums`.

    That is of one 32-bit word of the `table`. No read is taken until it has left.
    """

    latency = Coalescer.latency

    reads: Stream[data.View]
    flush: Signal
    runs: Stream[data.View]
    role: Signal
    checksums: Stream[data.View]

    def __init__(self, words: int, longest: int, table: Checksums) -> None:
        self._coalescer = Coalescer(words, longest)
        self._table = table
        super().__init__(
            {
                "reads": In(handshake(read_layout(words, table))),
                "flush": In(1),
                "runs": self._coalescer.signature.members["runs"],
                "role": Out(Role),
                "checksums": Out(handshake(run_layout(table.end, 1))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.coalescer = coalescer = self._coalescer
        reads, checksums, table = self.reads, self.checksums, self._table
        newest = record(reads.payload.shape(), "newest")
        closing = Signal()
        wiring.connect(m, coalescer.runs, wiring.flipped(self.runs))
        m.d.comb += [
            reads.ready.eq(coalescer.addresses.ready & ~closing),
            coalescer.addresses.valid.eq(reads.valid & ~closing),
            coalescer.addresses.payload.eq(reads.payload.address),
            coalescer.flush.eq(self.flush | closing),
        ]
        with m.If(reads.valid & reads.ready):
            m.d.sync += [newest.eq(reads.payload), closing.eq(reads.payload.role == Role.LAST)]
        with m.If(~self.runs.valid):
            m.d.sync += self.role.eq(newest.role)

        bits = len(checksums.payload.first)
        index = Cat(newest.variant[: table.variant_bits], shift_right(newest.address, table.shift))[:bits]
        word = register(m, (index + Value.cast(table.base)[:bits])[:bits], "checksum_word")
        m.d.comb += checksums.payload.first.eq(word)
        with m.If(self.runs.valid & self.runs.ready & (self.role == Role.LAST)):
            m.d.sync += checksums.valid.eq(1)
        with m.If(checksums.valid & checksums.ready):
            m.d.sync += [checksums.valid.eq(0), closing.eq(0)]
        return m
