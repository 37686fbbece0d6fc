"""Checks each frame of the image against its checksum, as the words stream in."""

from amaranth import Array, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa import checksum
from utgen_hdl.isa.header import Trait
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import Stream, flow, register, valid_after


class Checker(wiring.Component):
    """Has a CRC for each FIFO, since their bursts come in any order. Each starts from `seed`, when `idle`.

    A word that `is_checksum` brings its FIFO's CRC to the digest of the whole image. The core cannot know
    that, so `damaged` pulses when a frame gives another than the frame before, unless it was `idle` since.
    """

    latency = 3

    words: Stream[data.View]
    idle: Signal
    damaged: Signal
    digest: Stream[Signal]

    def __init__(self, fifos: int, word_bits: int, seed: Trait) -> None:
        self._fifos, self._seed = fifos, seed
        word = data.StructLayout({"data": word_bits, "fifo": counter(fifos), "is_checksum": 1})
        super().__init__(
            {"words": In(flow(word)), "idle": In(1), "damaged": Out(1), "digest": Out(flow(checksum.BITS))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = self.words.payload
        valid = valid_after(m, self.words.valid, "valid")
        ending = valid_after(m, self.words.valid & word.is_checksum, "ending")
        folded = register(m, checksum.fold(m, word.data), "folded")
        fifo = register(m, word.fifo, "fifo")

        crcs = [Signal(checksum.BITS, name=f"crc_{index}", reset_less=True) for index in range(self._fifos)]
        crc = Signal(checksum.BITS)
        advanced = Signal(checksum.BITS)
        m.d.comb += [crc.eq(Array(crcs)[fifo]), advanced.eq(checksum.advance(crc, folded))]
        for index, own in enumerate(crcs):
            with m.If(self.idle | (ending & (fifo == index))):
                m.d.sync += own.eq(self._seed)
            with m.Elif(valid & (fifo == index)):
                m.d.sync += own.eq(advanced)

        residue = register(m, advanced, "residue")
        testing = valid_after(m, ending, "testing")
        digest = Signal(checksum.BITS, reset_less=True)
        has_digest = Signal()
        with m.If(testing):
            m.d.sync += [digest.eq(residue), has_digest.eq(1)]
        with m.If(self.idle):
            m.d.sync += has_digest.eq(0)
        m.d.comb += [self.digest.valid.eq(has_digest), self.digest.payload.eq(digest)]
        m.d.sync += self.damaged.eq(testing & has_digest)
        with m.If(residue == digest):  # A branch, so that unknown bits count as damage in simulation.
            m.d.sync += self.damaged.eq(0)
        return m
