"""The SoC under Verilator, behind the same kind of port as a board."""

import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from utgen.store.folder import Core
from utgen.system.ecpix5 import soc_files
from utgen.system.link import BLOCK_BYTES
from utgen.system.plan import BAUD, CLOCK_HZ, MAILBOX_BYTES, TOP
from utgen_golden.support.errors import InputError
from utgen_hdl.isa.geometry import ceiling
from utgen_tb.tools import toolchain, verilator

_BANKS, _ROW_WORDS, _WORD_BYTES = 8, 128, 16  # Addresses run through a row of each bank in turn.
_ROW_BYTES = _BANKS * _ROW_WORDS * _WORD_BYTES
_CYCLES_A_BIT = CLOCK_HZ // BAUD
_MAIN = Path(__file__).with_name("serial_pins.cpp")


class SimulatedPort:
    """A read gives up after `timeout_cycles`."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests = requests
        self._answers = answers
        self._queued = b""
        self.timeout_cycles = 3 * BLOCK_BYTES * 10 * _CYCLES_A_BIT  # Escapes may double a block.

    def write(self, data: bytes) -> None:
        self._queued += data

    def read_until(self, expected: bytes) -> bytes:
        data = self._queued
        self._queued = b""
        self._requests.write(struct.pack("=3I", len(data), ord(expected), self.timeout_cycles) + data)
        self._requests.flush()
        if not (count := self._answers.read(4)):
            raise InputError("The SoC's simulator has stopped, perhaps for want of memory.")
        return self._answers.read(*struct.unpack("=I", count))


@contextmanager
def simulated_soc(core: Core, images: Mapping[int, bytes] = {}, room: int = 0) -> Iterator[SimulatedPort]:
    """The DRAM begins with the `images` at their offsets. The core must be of today's format.

    Only as much of the DRAM is simulated as the core's own model needs, or else `room` bytes.
    """
    assert core.manifest.memory
    room = max(room, MAILBOX_BYTES + core.manifest.memory.bytes)
    files = soc_files(core, ceiling(room, _ROW_BYTES)) | core.rtl()
    sources = {name: text for name, text in files.items() if name.endswith(".v")}
    main = f"const int CYCLES_A_BIT = {_CYCLES_A_BIT};\n{_MAIN.read_text()}"
    program = verilator.executable(sources, verilator.Build(TOP, optimization=2, main=main))
    with toolchain.scratch(files) as folder:
        if images:
            _fill_banks(folder, images)
        with subprocess.Popen(
            [program], cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as process:
            assert process.stdin and process.stdout
            try:
                yield SimulatedPort(process.stdin, process.stdout)
            finally:
                process.kill()


def _fill_banks(folder: Path, images: Mapping[int, bytes]) -> None:
    contents = bytearray()
    for offset, image in sorted(images.items()):
        contents += bytes(offset - len(contents)) + image
    contents += bytes(-len(contents) % _ROW_BYTES)
    words = np.frombuffer(contents, np.uint8).reshape(-1, _BANKS, _ROW_WORDS, _WORD_BYTES)
    for bank in range(_BANKS):
        # The model counts four columns to a word where this PHY has eight, so it uses every other word.
        text = words[:, bank, :, ::-1].tobytes().hex("\n", _WORD_BYTES).replace("\n", "\n0\n")
        (folder / f"{TOP}_bank_{bank}.init").write_text(f"{text}\n")
