"""Any LiteX design, through `litex_server` and its serial, Ethernet, PCIe or JTAG bridge."""

import csv
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from utgen.runtime.devices.device import Device
from utgen_golden.support.errors import InputError
from utgen_hdl.memory_port import PAGE_BYTES

DEFAULT_PORT = 1234
_BURST_WORDS = 128  # A record of Etherbone holds at most 255.
TIMEOUT_SECONDS = 10


class Map(NamedTuple):
    """Addresses on the SoC's bus."""

    registers: int
    window: int
    dram: int
    cache_bytes: int


def read_map(path: Path, name: str, window_bytes: int, base: int | None) -> Map:
    """Without a `base`, the window takes the end of the DRAM, away from any program."""
    try:
        rows = [row for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) if len(row) > 3]
        regions = {row[1]: (int(row[2], 0), int(row[3], 0)) for row in rows if row[0] == "memory_region"}
        cache = next((int(row[2], 0) for row in rows if row[:2] == ["constant", "config_l2_size"]), 0)
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}. Give the csr.csv of the SoC's build, as ?csr=FILE") from None
    for region in (name, "main_ram") if window_bytes else (name,):
        if region not in regions:
            raise InputError(f"{path} has no memory region {region}. Give that of the SoC with this core.")
    dram, size = regions.get("main_ram", (0, 0))
    window = dram + (size - window_bytes) // PAGE_BYTES * PAGE_BYTES if base is None else base
    if window_bytes and not dram <= window <= dram + size - window_bytes:
        raise InputError(
            f"The core needs {window_bytes:,} bytes of main_ram, which has {size:,} from {dram:#x}. Give "
            "another base, or a core with a shorter --context."
        )
    return Map(regions[name][0], window, dram, cache)


class LitexSoc(Device):
    def __init__(self, client: Any, addresses: Map) -> None:
        self._client, self._map = client, addresses
        self.base = addresses.window

    def read(self, offset: int) -> int:
        return self._words(self._map.registers + offset, 1)[0]

    def write(self, offset: int, word: int) -> None:
        self._client.write(self._map.registers + offset, word)

    def fetch(self, offset: int, length: int) -> bytes:
        self._flush()
        return np.array(self._words(self._map.window + offset, -(-length // 4)), "<u4").tobytes()[:length]

    def store(self, offset: int, data: bytes) -> None:
        words = np.frombuffer(data, "<u4").tolist()
        for first in range(0, len(words), _BURST_WORDS):
            self._client.write(self._map.window + offset + 4 * first, words[first : first + _BURST_WORDS])
            self.read(0)  # A write has no answer, so without this they would pile up past any timeout.
        self._flush()

    def _flush(self) -> None:
        """The L2 cache has no control, but reading twice its size puts every line out."""
        self._words(self._map.dram, 2 * self._map.cache_bytes // 4)

    def _words(self, address: int, count: int) -> list[int]:
        words: list[int] = []
        while len(words) < count:
            words += self._client.read(address + 4 * len(words), min(count - len(words), _BURST_WORDS))
        return words


@contextmanager
def litex_soc(host: str, port: int, csr: Path, addresses: Map) -> Iterator[LitexSoc]:
    if not find_spec("litex"):
        raise InputError("A LiteX device needs LiteX: install utgen with its `soc` extra.")
    from litex.tools.litex_client import RemoteClient

    class Client(RemoteClient):
        def receive_packet(self, *arguments: object) -> bytes:
            """LiteX's own would give zeros for a read that is never answered."""
            if not (packet := super().receive_packet(*arguments)):
                raise InputError(
                    f"litex_server at {host}:{port} does not answer. Check its way to the board."
                )
            return bytes(packet)

    client = Client(host, port, csr_csv=str(csr))
    try:
        client.open()
    except OSError as error:
        raise InputError(f"litex_server at {host}:{port}: {error}. Start it, or give its address.") from None
    with closing(client):
        client.socket.settimeout(TIMEOUT_SECONDS)
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield LitexSoc(client, addresses)
