"""Arrays that together are larger than memory. They lie in files, and only what is in use stays resident."""

import hashlib
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np
import psutil
from numpy.typing import NDArray

from utgen_golden.support.errors import InputError

LARGE_BYTES = 1 << 28  # Less than this is simply held in memory.
RESIDENT_BYTES = 1 << 30  # Past this, mapped pages are given back.
PIECE_BYTES = 1 << 24
_SLIGHT_BYTES = 1 << 20
_ALIGNMENT = 64

Bytes = NDArray[np.uint8]
Contents = bytes | Bytes

_maps = WeakSet[mmap.mmap]()


def map_file(file: IO[bytes], access: int = mmap.ACCESS_READ) -> Bytes:
    """It outlives the open file, and is read only as it is used."""
    _maps.add(mapped := mmap.mmap(file.fileno(), 0, access=access))
    return np.frombuffer(mapped, np.uint8)


def read_or_map(path: Path) -> Contents:
    with path.open("rb") as file:
        return map_file(file) if path.stat().st_size >= LARGE_BYTES else file.read()


def zeros(size: int) -> Bytes:
    """Large ones lie in a file with no name, which goes when they do."""
    if size < LARGE_BYTES:
        return np.zeros(size, np.uint8)
    folder = os.environ.get("TMPDIR") or "/var/tmp"  # /tmp is often memory itself.
    try:
        # A mapped file that finds the disk full would end the process, with no message.
        if (free := shutil.disk_usage(folder).free) < size:
            raise OSError(0, f"only {free:,} are free")
        with tempfile.TemporaryFile(dir=folder) as file:
            file.truncate(size)
            return map_file(file, mmap.ACCESS_WRITE)
    except OSError as error:
        raise InputError(
            f"cannot keep {size:,} bytes in {folder}: {error.strerror}. Set TMPDIR to a folder with room"
        ) from None


def make_room(size: int) -> None:
    """Before so many bytes are used. Pages that are given back keep their contents, and return when read."""
    if size >= _SLIGHT_BYTES and _maps and psutil.Process().memory_info().rss + size > RESIDENT_BYTES:
        for mapped in list(_maps):
            mapped.madvise(mmap.MADV_DONTNEED)


def pieces(contents: bytes | NDArray[Any]) -> Iterator[memoryview]:
    """Its bytes in order, so that they are never all resident."""
    whole = (
        contents
        if isinstance(contents, bytes)
        else np.ascontiguousarray(contents).ravel().view(np.uint8).data
    )
    for first in range(0, len(whole), PIECE_BYTES):
        piece = memoryview(whole)[first : first + PIECE_BYTES]
        make_room(len(piece))
        yield piece


def blocks(contents: Contents, size: int, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Likewise from `start` on, each with its offset. `size` is a power of two, and at most a piece's."""
    for number, piece in enumerate(pieces(contents[start:])):
        for first in range(0, len(piece), size):
            yield start + number * PIECE_BYTES + first, bytes(piece[first : first + size])


def sha256(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


class Store:
    """Holds arrays: in memory until they are large together, and the rest in a few files."""

    def __init__(self) -> None:
        self._held = 0
        self._room = np.zeros(0, np.uint8)

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        self._held += array.nbytes
        if self._held < LARGE_BYTES:
            return array
        if array.nbytes > len(self._room):
            self._room = zeros(max(array.nbytes, LARGE_BYTES))
        kept = self._room[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._room = self._room[array.nbytes + -array.nbytes % _ALIGNMENT :]
        make_room(array.nbytes)
        kept[...] = array
        return kept
