"""Checks each frame of the image against its checksum, as the words stream in."""

from amaranth import Array, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.isa import checksum
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.pipeline import flow, register, valid_after
from utgen_hdl.rtl.ports import Ports


class Checker(wiring.Component):
    """Has a CRC for each ring, since their bursts come in any order. Each starts from `seed`.

    A word that `is_checksum` brings its ring's CRC to the digest of the whole image. The core cannot know
    that, so `damaged` pulses when a frame gives another than the frame before, unless it was `idle` since.
    """

    latency = 3

    words: Ports
    idle: Signal
    damaged: Signal

    def __init__(self, rings: int, word_bits: int, seed: int) -> None:
        self._rings, self._seed = rings, seed
        word = data.StructLayout({"data": word_bits, "ring": counter(rings), "is_checksum": 1})
        super().__init__({"words": In(flow(word)), "idle": In(1), "damaged": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        word = self.words.payload
        valid = valid_after(m, self.words.valid, "valid")
        ending = valid_after(m, self.words.valid & word.is_checksum, "ending")
        folded, ring = register(m, checksum.fold(word.data), "folded"), register(m, word.ring, "ring")

        crcs = [Signal(checksum.BITS, init=self._seed, name=f"crc_{index}") for index in range(self._rings)]
        crc, advanced = Signal(checksum.BITS), Signal(checksum.BITS)
        m.d.comb += [crc.eq(Array(crcs)[ring]), advanced.eq(checksum.advance(crc, folded))]
        for index, own in enumerate(crcs):
            with m.If(ending & (ring == index)):
                m.d.sync += own.eq(self._seed)
            with m.Elif(valid & (ring == index)):
                m.d.sync += own.eq(advanced)

        residue, testing = register(m, advanced, "residue"), valid_after(m, ending, "testing")
        digest = Signal(checksum.BITS, reset_less=True)
        has_digest = Signal()
        with m.If(testing):
            m.d.sync += [digest.eq(residue), has_digest.eq(1)]
        with m.If(self.idle):
            m.d.sync += has_digest.eq(0)
        m.d.sync += self.damaged.eq(testing & has_digest)
        with m.If(residue == digest):  # A branch, so that unknown bits count as damage in simulation.
            m.d.sync += self.damaged.eq(0)
        return m
