"""The image that a host loads, and the unit that takes it apart again."""

from collections.abc import Iterable, Sequence

import numpy as np
from amaranth import Cat, Module, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from numpy.typing import NDArray

from utgen_hdl.compiler.design import Design
from utgen_hdl.compiler.images import Image
from utgen_hdl.isa import checksum
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.rtl.host.profile import Profile
from utgen_hdl.rtl.layouts import counter
from utgen_hdl.rtl.memory.ram import image_bytes
from utgen_hdl.rtl.ports import Ports


def _parts(width: int) -> int:
    return ceiling(width, 32)


def load_words(design: Design) -> NDArray[np.uint32]:
    executable = design.executable
    return sealed(ram_words(design.images), executable.fingerprint, has_checksum=executable.has_checksums)


def ram_words(images: Sequence[Image]) -> NDArray[np.uint32]:
    """Every RAM word in 32-bit parts, highest first."""
    words, at = np.empty(sum(image.depth * _parts(image.width) for image in images), np.uint32), 0
    for image in images:
        for block in image_bytes(image.words, image.bits):
            parts = np.pad(block, [(0, 0), (-block.shape[1] % 4, 0)]).view(">u4").ravel()
            words[at : at + len(parts)] = parts
            at += len(parts)
    return words


def sealed(words: NDArray[np.uint32], fingerprint: int, *, has_checksum: bool = True) -> NDArray[np.uint32]:
    """The fingerprint, the words, their checksum, and the fingerprint again."""
    seal = np.array([fingerprint], np.uint32)
    checksums = checksum.checksums(words[None], load_seed(fingerprint)) if has_checksum else words[:0]
    return np.concatenate([seal, words, checksums, seal])


def load_seed(fingerprint: int) -> int:
    """Anything but the fingerprint, or a load that has only just begun would seem sealed."""
    return fingerprint ^ 1


def load_signature(profile: Profile) -> wiring.Signature:
    """The write ports of the RAMs, which share their address and data."""
    widths, depths = zip(*profile.images, strict=True)
    address = counter(max(depths))
    return wiring.Signature({"enable": Out(len(widths)), "address": Out(address), "data": Out(max(widths))})


class Loader(wiring.Component):
    """Writes the words that follow an image's first into the RAMs. Pulses are at least 3 cycles apart.

    Whether the weights are whole must outlast a reset, yet a loadable core has no initial values. So the
    load's CRC, which no reset touches, is the seal: the checksum brings it to 0, and the last word then to
    the fingerprint. A load that is damaged or cut short leaves something else there, and so does power-up,
    but for a chance of 2**-32.
    """

    latency = 1

    start: Signal
    push: Signal
    word: Signal
    loading: Signal
    loaded: Signal
    sealed: Signal
    rams: Ports

    def __init__(self, profile: Profile, builtin: bool) -> None:
        self._profile = profile
        self._builtin = builtin
        super().__init__(
            {
                "start": In(1),
                "push": In(1),
                "word": In(32),
                "loading": Out(1),
                "loaded": Out(1),
                "sealed": Out(1),
                "rams": Out(load_signature(profile)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        staging = Signal(len(self.rams.data), reset_less=True)
        crc = Signal(checksum.BITS, reset_less=True)
        with m.If(self.push):
            m.d.sync += [staging.eq(Cat(self.word, staging)), crc.eq(checksum.advance(crc, self.word))]
        with m.If(self.start):
            m.d.sync += crc.eq(load_seed(self._profile.fingerprint))
        m.d.comb += self.rams.data.eq(staging)
        self._count_words(m)
        self._check_seal(m, crc)
        return m

    def _count_words(self, m: Module) -> None:
        images = self._profile.images
        section = Signal(len(images) + 2)  # a bit for each image, then the checksum and the seal
        part = Signal(range(max(_parts(width) for width, _ in images) + 1))
        last_part = Signal()
        last_word = Signal()
        advance = Signal()
        writing = Signal(len(images))
        address = self.rams.address

        def in_this_image(conditions: Iterable[Value]) -> Value:
            return (section[:-2] & Cat(conditions)).any()

        m.d.sync += [
            last_part.eq(in_this_image(part == _parts(width) - 1 for width, _ in images)),
            last_word.eq(in_this_image(address == depth - 1 for _, depth in images)),
            advance.eq(self.push & last_part),
            writing.eq(0),
        ]
        with m.If(self.push):
            m.d.sync += part.eq(part + 1)
            with m.If(last_part):
                m.d.sync += writing.eq(section)
            with m.If(section[-2]):
                m.d.sync += section.eq(section << 1)
            with m.If(section[-1]):
                m.d.sync += self.loading.eq(0)
        with m.If(advance):
            m.d.sync += [part.eq(0), address.eq(address + 1)]
            with m.If(last_word):
                m.d.sync += [address.eq(0), section.eq(section << 1)]
        with m.If(self.start):
            m.d.sync += [self.loading.eq(1), section.eq(1), part.eq(0), address.eq(0)]

        # Until the first edge of a reset, `writing` is whatever power-up left.
        with m.If(~ResetSignal()):
            m.d.comb += self.rams.enable.eq(writing)

    def _check_seal(self, m: Module, seal: Value) -> None:
        # A branch, unlike a comparison, gives a known result for an unknown seal in simulation.
        with m.If(self.loading):
            m.d.sync += self.sealed.eq(0)
        with m.Elif(seal == self._profile.fingerprint):
            m.d.sync += self.sealed.eq(1)
        whole: Value = self.sealed
        if self._builtin:  # Those weights are initial values, so what says that they stand can be one too.
            untouched = Signal(init=1, reset_less=True)
            with m.If(self.start):
                m.d.sync += untouched.eq(0)
            whole |= untouched
        m.d.comb += self.loaded.eq(whole & ~self.loading)
