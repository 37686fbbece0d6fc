"""The SoC that `utgen board` builds, through its serial port."""

from utgen.runtime.devices.device import Device
from utgen.system.link import Link
from utgen.system.plan import DRAM_BASE, MAILBOX_BYTES
from utgen_golden.support.errors import InputError
from utgen_golden.support.large import Contents
from utgen_hdl.rtl.host import registers


class SerialSoc(Device):
    base = DRAM_BASE + MAILBOX_BYTES

    def __init__(self, link: Link) -> None:
        self._link = link
        if link.peek(registers.IDENTITY.offset) != registers.IDENTITY_VALUE:
            raise InputError(
                "The board's firmware is an earlier release's, which does not pass on the core's registers. "
                "Decode with `utgen soc --port`, or make a new bitstream with `utgen board`."
            )

    def read(self, offset: int) -> int:
        return self._link.peek(offset)

    def write(self, offset: int, word: int) -> None:
        self._link.poke(offset, word)

    def fetch(self, offset: int, length: int) -> bytes:
        return self._link.read(MAILBOX_BYTES + offset, length)

    def store(self, offset: int, data: bytes) -> None:
        self._link.write(MAILBOX_BYTES + offset, data)

    def prepare_memory(self) -> None:
        self._link.prepare()

    def install(self, image: Contents) -> None:
        self._link.load(image)

    def forget_image(self) -> None:
        self._link.set_label([0, 0])
