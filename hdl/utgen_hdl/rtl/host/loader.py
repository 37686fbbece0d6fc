"""The unit that takes apart the image that a host loads."""

from collections.abc import Iterable

from amaranth import Cat, Module, ResetSignal, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from utgen_hdl.config import Config
from utgen_hdl.isa import checksum
from utgen_hdl.isa.geometry import ceiling
from utgen_hdl.rtl.ports import LoadPort, load_signature


def _parts(width: int) -> int:
    return ceiling(width, 32)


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
    rams: LoadPort

    def __init__(self, config: Config, builtin: bool) -> None:
        self._config = config
        self._builtin = builtin
        super().__init__(
            {
                "start": In(1),
                "push": In(1),
                "word": In(32),
                "loading": Out(1),
                "loaded": Out(1),
                "sealed": Out(1),
                "rams": Out(load_signature(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        staging = Signal(len(self.rams.data), reset_less=True)
        crc = Signal(checksum.BITS, reset_less=True)
        with m.If(self.push):
            m.d.sync += [staging.eq(Cat(self.word, staging)), crc.eq(checksum.advance(crc, self.word))]
        with m.If(self.start):
            m.d.sync += crc.eq(checksum.load_seed(self._config.fingerprint))
        m.d.comb += self.rams.data.eq(staging)
        self._count_words(m)
        self._check_seal(m, crc)
        return m

    def _count_words(self, m: Module) -> None:
        images = self._config.image_sizes.values()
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
        with m.Elif(seal == self._config.fingerprint):
            m.d.sync += self.sealed.eq(1)
        whole: Value = self.sealed
        if self._builtin:  # Those weights are initial values, so what says that they stand can be one too.
            overwritten = Signal(reset_less=True)
            with m.If(self.start & ~ResetSignal()):
                m.d.sync += overwritten.eq(1)
            whole |= ~overwritten
        m.d.comb += self.loaded.eq(whole & ~self.loading)
