"""What a host needs of a board: the core's registers, and the window of memory that it works in."""

from abc import ABC, abstractmethod

from utgen_golden.support.large import Contents, blocks
from utgen_golden.support.progress import stage

BLOCK_BYTES = 1 << 16
_HEAD_BYTES = 4096  # An image begins with checksums, which depend on all of it.


class Device(ABC):
    """Offsets are in bytes, from the core's first register or from the start of its window."""

    base = 0  # of the window, as the core's own port sees it

    @abstractmethod
    def read(self, offset: int) -> int: ...

    @abstractmethod
    def write(self, offset: int, word: int) -> None: ...

    @abstractmethod
    def fetch(self, offset: int, length: int) -> bytes:
        """From the memory itself, and not from a cache."""

    @abstractmethod
    def store(self, offset: int, data: bytes) -> None:
        """And flush every cache on the way. Both `offset` and the length are multiples of 4."""

    def prepare_memory(self) -> None:
        """Make the memory usable. What it held may be lost."""
        return

    def install(self, image: Contents) -> None:
        """Its head goes last, so a head that is in place speaks for the rest."""
        head = bytes(image[:_HEAD_BYTES])
        if self.fetch(0, len(head)) == head:
            return
        self.forget_image()
        with stage("Sending the image", len(image)) as current:
            for start, block in blocks(image, BLOCK_BYTES, len(head)):
                self.store(start, block)
                current.done = start + len(block)
        self.store(0, head)

    def forget_image(self) -> None:
        """So that `install` sends it again."""
        self.store(0, bytes(64))
