"""The host's side of the serial line: loading an image, and decoding. `firmware/main.c` is the other side."""

import re
import secrets
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Protocol

from utgen.integration.files import SATURATED, WRONG_IMAGE
from utgen.store.folder import Core
from utgen.system.plan import BAUD, MAILBOX_BYTES, Command
from utgen_golden.support.errors import CheckFailed, InputError
from utgen_golden.support.large import Contents, blocks, pieces, sha256
from utgen_golden.support.progress import stage
from utgen_hdl.rtl.host.registers import ADDRESS_BITS
from utgen_tb.tools.toolchain import tail

BLOCK_BYTES = 1 << 16
TIMEOUT_SECONDS = 3  # many times what a block takes, and ample for the DRAM's calibration
BOUNDARY = b"\xc0"
_ESCAPES = ((b"\xdb", b"\xdb\xdd"), (BOUNDARY, b"\xdb\xdc"))
_COMMAND, _ANSWER = struct.Struct("<4I"), struct.Struct("<5I")
_TRIES = 3
_POKE_NUMBERS = (1 << 32 - ADDRESS_BITS) - 1
_STRAY_FRAMES = 16  # that may come before an answer
_SLOWEST = 32  # times the core's usual cycles, before it is given up
_BYTES_A_CYCLE = 4  # that the DRAM surely gives

Beat = tuple[int, int, int]  # a token, its probability (65535 is 1) and its steps


class Port(Protocol):
    """As pyserial's: a read gives what has come so far once its time is up."""

    def write(self, data: bytes, /) -> object: ...

    def read_until(self, expected: bytes, /) -> bytes: ...


@contextmanager
def serial_port(device: str) -> Iterator[Port]:
    if not find_spec("serial"):
        raise InputError("A serial port needs pyserial: install utgen with its `soc` extra.")
    import serial

    timeouts = {"timeout": TIMEOUT_SECONDS, "write_timeout": TIMEOUT_SECONDS}
    try:
        with serial.Serial(device, BAUD, exclusive=True, **timeouts) as port:
            yield port
    except serial.SerialException as error:
        raise InputError(f"{device}: {error}. Check the cable, and that you may use this port.") from None


class Link:
    """A conversation with the SoC that holds `core`."""

    def __init__(self, port: Port, core: Core) -> None:
        self._port = port
        self._core = core
        self._log = b""  # whatever came that was no answer
        self._pokes = 0
        self._pass_cycles = 0  # through the image that was loaded
        fingerprint, self._id_bytes, *self._label = self._ask(Command.IDENTIFY)
        if fingerprint != core.design().config.machine.fingerprint:
            raise InputError(
                f"The board holds another core than {core.folder}. Give the `core` folder that "
                "`utgen board` wrote beside the board's bitstream."
            )

    def load(self, image: Contents | None = None, *, lies_at: int | None = None) -> None:
        """Send an image, by default the core's own, unless the board has this very one.

        A simulation may have put it in the DRAM already, and says where it `lies_at`.
        """
        image = self._core.image_for(self._core.design()) if image is None else image
        self._pass_cycles = len(image) // _BYTES_A_CYCLE
        label = list(struct.unpack_from("<2I", bytes.fromhex(sha256(pieces(image)))))
        if label == self._label:
            return
        self.prepare()
        self._ask(Command.MOVE, lies_at or MAILBOX_BYTES)
        if lies_at is None:
            with stage("Sending the image", len(image)) as current:
                for start, block in blocks(image, BLOCK_BYTES):
                    self.write(MAILBOX_BYTES + start, block)
                    current.done = start + len(block)
        self.set_label(label)

    def prepare(self) -> None:
        with stage("Preparing the DRAM"):
            self._ask(Command.PREPARE)
        self._label = [0, 0]

    def set_label(self, label: list[int]) -> None:
        self._ask(Command.LABEL, *label)
        self._label = label

    def peek(self, offset: int) -> int:
        """One of the core's registers."""
        return self._ask(Command.PEEK, offset)[0]

    def poke(self, offset: int, word: int) -> None:
        self._pokes = self._pokes % _POKE_NUMBERS + 1
        self._ask(Command.POKE, self._pokes << ADDRESS_BITS | offset, word)

    def read(self, offset: int, length: int) -> bytes:
        """Of the DRAM."""
        answers = (self._ask(Command.READ, start) for start in range(offset, offset + length, 16))
        return b"".join(struct.pack("<4I", *words) for words in answers)[:length]

    def decode(self, ids: Sequence[int], token_limit: int = 0) -> tuple[list[Beat], int]:
        """The reply, and the cycles that it took."""
        self.write(0, b"".join(int(id_).to_bytes(self._id_bytes, "little") for id_ in ids))
        self._ask(Command.BEGIN, len(ids), token_limit)
        count, cycles = self._wait(len(ids))
        return [self._fetch(index) for index in range(count)], cycles

    def _wait(self, length: int) -> tuple[int, int]:
        cycles = 0
        last_low_word = 0
        patience = _SLOWEST * max(self._core.manifest.cycles_per_token, self._pass_cycles)
        with stage("Decoding on the SoC") as current:
            while True:
                is_busy, result, count, low_word = self._ask(Command.POLL)
                cycles = self._count_cycles(cycles, low_word)
                current.note = f"{count} tokens in {cycles:,} cycles"
                if not is_busy:
                    _require_reply(result)
                    return count, cycles
                if low_word == last_low_word or cycles > patience * (length + count + 1):
                    raise CheckFailed(f"The SoC's core did not end its reply: it gave {current.note}.")
                last_low_word = low_word

    def _count_cycles(self, earlier: int, low_word: int) -> int:
        result, low, high, _ = self._ask(Command.COUNT)
        if result:  # A stored bitstream's core has only the low word, so its wraps are followed.
            return earlier + (low_word - earlier) % 2**32
        return high << 32 | low

    def _fetch(self, index: int) -> Beat:
        result, token, probability, steps = self._ask(Command.FETCH, index)
        _require_reply(result)
        return token, probability, steps

    def write(self, offset: int, data: bytes) -> None:
        for _ in range(_TRIES):
            is_whole, read_back, *_ = self._ask(Command.WRITE, offset, len(data), data=data)
            if is_whole and read_back == zlib.crc32(data):
                return
        raise InputError(
            f"What is sent to the board's DRAM at {offset:#x} does not read back the same, so the line or "
            f"the DRAM is faulty. Reset the board and try again.{self._last_words()}"
        )

    def _ask(self, command: Command, first: int = 0, second: int = 0, *, data: bytes = b"") -> list[int]:
        """An answer counts only if it has the tag of this very try."""
        for _ in range(_TRIES):
            tag = secrets.randbits(32)
            frame = _sealed(_COMMAND.pack(tag, command, first, second)) + data
            for byte, escaped in _ESCAPES:
                frame = frame.replace(byte, escaped)
            self._port.write(BOUNDARY + frame + BOUNDARY)
            if answer := self._answer(tag):
                return answer
        raise InputError(
            "The SoC does not answer. Check that the bitstream is loaded and that the port is the board's "
            f"serial port.{self._last_words()}"
        )

    def _answer(self, tag: int) -> list[int] | None:
        for _ in range(_STRAY_FRAMES):
            if not (frame := self._port.read_until(BOUNDARY)).endswith(BOUNDARY):
                self._log += frame
                break
            frame = frame.removesuffix(BOUNDARY)
            for byte, escaped in reversed(_ESCAPES):
                frame = frame.replace(escaped, byte)
            if frame != _sealed(frame[: _ANSWER.size]) or len(frame) < _ANSWER.size:
                self._log += frame
            elif (words := _ANSWER.unpack_from(frame))[0] == tag:
                return list(words[1:])
        return None

    def _last_words(self) -> str:
        text = re.sub(rb"[^ -~\n]", b"", self._log).decode()
        return f" Its last words were:\n{tail(text, 20)}" if text.strip() else ""


def _sealed(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4, "little")


def _require_reply(result: int) -> None:
    if result == WRONG_IMAGE:
        raise CheckFailed("The SoC says that the image in its DRAM is damaged. Run again, to send it afresh.")
    if result not in (0, SATURATED):
        raise CheckFailed(f"The SoC's driver gave no reply, but the result {result}. Its header names each.")
